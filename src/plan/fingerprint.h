// A plan serialized to bytes, to tell whether two plans compute the same bits from the same tensors. The disk cache
// checks its entries against it. The fingerprint has several parts, so that a log can say which one differs.
#pragma once

#include <string>

#include "plan/plan.h"

namespace samovar {

struct Fingerprint {
  std::string structure;  // ops, weights and the shapes of KV caches
  std::string cache_types;
  std::string cache_scales;
  std::string ropes;
};

Fingerprint fingerprint_of(const Plan& plan, size_t context);

}  // namespace samovar
