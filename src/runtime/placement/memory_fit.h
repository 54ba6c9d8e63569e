// Fits a plan, or one rank's piece of it, into the memory of one process. It chooses the layers to offload (offload.h),
// whether to repack the weights, and the context and the size of the page pool (memory_plan.h).
#pragma once

#include "runtime/model_options.h"

namespace samovar {

// The memory that a model needs outside its back ends under given limits, such as for a draft model.
using ExtraFootprint = std::function<Footprint(const BackendLimits&)>;

// `program` is the memory that the process holds apart from the model, in bytes. The result may still exceed the
// budget; require_fit() reports that.
MemoryPlan fit_to_memory(const Plan& plan, const ModelOptions& options, const MemoryOptions& wanted, uint64_t program,
                         const ExtraFootprint& extras = {});

// Like fit_to_memory(), for a process with no other ranks. A large GPU is kept busy only by large batches. So if the
// whole model is on a GPU with its own memory, this raises the tokens per step, unless that would shorten the context.
MemoryPlan fit_single_process(const Plan& plan, const ModelOptions& options, const MemoryOptions& wanted,
                              uint64_t program, const ExtraFootprint& extras);

// The memory that `plan` would take under other limits, with the offload and the repacking that `fitted` chose.
Footprints footprints_of_fitted(const MemoryPlan& fitted, const Plan& plan, const ModelOptions& options,
                                const BackendLimits& limits, const ExtraFootprint& extras = {});

}  // namespace samovar
