// Fits a plan, or one rank's piece of it, into the memory of one process. The GPUs' memory is spent in this order:
//   1. as many layers as fit, with the context that was asked for, or else a minimum;
//   2. the vision tower, and then the draft model, which goes first only if the user says where it is to be;
//   3. without -c, a longer context, which 4 and 5 together may shorten by an eighth;
//   4. larger steps, which a large GPU needs to be kept busy;
//   5. the embedding tables.
// It also decides whether the CPU repacks its weights.
#pragma once

#include "runtime/placement/model_footprints.h"

namespace samovar {

// How many times the usual tokens a step may have when the whole model is on discrete GPUs.
constexpr size_t kGpuStepFactor = 4;
bool is_wholly_on_discrete_gpus(const Offload& offload);

// `program` is the memory that the process holds apart from the model, in bytes. The result may still exceed the
// budget; require_fit() reports that. Each GPU of the result has passed its check. Throws if a GPU is named and cannot
// be used.
MemoryPlan fit_to_memory(const Plan& plan, const ModelOptions& options, const MemoryOptions& wanted, uint64_t program,
                         const Extras& extras);

}  // namespace samovar
