// One process's choices for a plan or for its piece of one: what goes to its GPU, and whether it repacks.
#pragma once

#include "runtime/model_options.h"

namespace samovar {

// What the process holds for the model besides the back ends' own, such as a draft model.
using Extras = std::function<Footprint(const BackendLimits&)>;

MemoryPlan fit(const Plan& plan, const ModelOptions& options, const MemoryOptions& wanted, uint64_t program,
               const Extras& extras = {});

// For a process without other ranks. Only larger steps keep a large GPU busy, so one that has the whole model takes
// them where they cost no context.
MemoryPlan fit_alone(const Plan& plan, const ModelOptions& options, const MemoryOptions& wanted, uint64_t program,
                     const Extras& extras);

// With the choices that `fitted` has made, under other limits.
Footprints footprints_as(const MemoryPlan& fitted, const Plan& plan, const ModelOptions& options,
                         const BackendLimits& limits, const Extras& extras = {});

}  // namespace samovar
