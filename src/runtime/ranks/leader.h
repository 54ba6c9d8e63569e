// Rank 0's side of tensor and pipeline parallelism: it plans the memory of all ranks, tells each to load its piece of
// the model, and presents them to the engine as one back end.
#pragma once

#include "backends/cpu/cpu_backend.h"
#include "formats/checkpoint.h"
#include "runtime/placement/memory_fit.h"

namespace samovar {

// Like fit_to_memory(), for all ranks together. Each chooses its own offload, and all get the same context and page
// count.
MemoryPlan fit_on_ranks(const Plan& plan, const ModelOptions& options, const MemoryOptions& wanted, uint64_t program,
                        const Extras& extras);

// Throws if another rank has a different model. The checkpoint must outlive the back end.
std::unique_ptr<Backend> start_on_ranks(const Plan& plan, const Checkpoint& checkpoint, const MemoryPlan& memory,
                                        const RankOptions& ranks, const CpuOptions& cpu);

}  // namespace samovar
