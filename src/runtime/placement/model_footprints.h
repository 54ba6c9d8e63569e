// Adds up what a process holds for one model, in each memory: its back ends, its draft model, its vision tower, and
// buffers for logits.
#pragma once

#include "runtime/model_options.h"

namespace samovar {

// What a process holds for a model besides its back ends.
struct Extras {
  const Plan* draft_model = nullptr;
  size_t bytes_per_output = 0;  // of host memory, for each row of logits in a step
  size_t rank_count = 1;        // the ranks whose rows a GPU may have to gather
  const VisionModel* vision = nullptr;
};

// Adds what another part of the same process takes.
void add_footprints(const Footprints& more, Footprints& all);

// `draft_offload` counts only if there is a draft model.
Footprints footprints_with(const Offload& offload, const Offload& draft_offload, bool repacks, const Plan& plan,
                           const ModelOptions& options, const BackendLimits& limits, const Extras& extras);

// The memory that `plan` would take under other limits, with the offloads and the repacking that `fitted` chose.
Footprints footprints_of_fitted(const MemoryPlan& fitted, const Plan& plan, const ModelOptions& options,
                                const BackendLimits& limits, const Extras& extras);

// The limits of a draft model's back end, for a target model with these limits that runs `parallel` requests at once.
BackendLimits draft_limits(const Plan& draft_model, const BackendLimits& limits, size_t parallel);

// The memory of a plan whose cache is no part of the pool, so that everything but its weights counts as scratch.
Footprints footprints_without_pool(const Plan& plan, const BackendLimits& limits, const Offload& offload,
                                   const ModelOptions& options);
Footprints draft_footprints(const Plan& draft, const BackendLimits& limits, const Offload& offload,
                            const ModelOptions& options);

}  // namespace samovar
