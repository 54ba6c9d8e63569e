// Rank 0's part in spreading a model: it plans for all ranks, has them load their pieces, and gets one back end.
#pragma once

#include "backends/cpu/cpu_backend.h"
#include "formats/checkpoint.h"
#include "runtime/placement/fitting.h"

namespace samovar {

MemoryPlan fit_on_ranks(const Plan& plan, const ModelOptions& options, const MemoryOptions& wanted, uint64_t program,
                        const Extras& extras);

// Throws if another rank has a different model. The checkpoint must outlive the back end.
std::unique_ptr<Backend> start_on_ranks(const Plan& plan, const Checkpoint& checkpoint, const MemoryPlan& memory,
                                        const RankOptions& ranks, const CpuOptions& cpu);

}  // namespace samovar
