// The back end that defines what each op means: plain scalar code in double precision. It quantizes neither activations
// nor the KV cache, whatever type the plan asks for. It is slow, and the other back ends are tested against it.
#pragma once

#include <memory>

#include "plan/backend.h"
#include "plan/plan.h"

namespace samovar {

Footprint reference_footprint(const Plan& plan, const BackendLimits& limits);

// The plan and its checkpoint must outlive the back end.
std::unique_ptr<Backend> make_reference_backend(const Plan& plan, const BackendLimits& limits = {},
                                                size_t thread_count = 1);

}  // namespace samovar
