// A plan as text, to tell whether two plans compute the same bits from the same tensors. It comes in parts, so that a
// difference can be named.
#pragma once

#include <string>

#include "plan/plan.h"

namespace samovar {

struct Fingerprint {
  std::string structure;  // ops, weights and the shapes of stores
  std::string cache_types;
  std::string cache_scales;
  std::string ropes;
};

Fingerprint fingerprint_of(const Plan& plan, size_t context);

}  // namespace samovar
