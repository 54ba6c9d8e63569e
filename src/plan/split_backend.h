// One back end made of two that take turns. A page's bytes are the first one's, and then the second one's.
#pragma once

#include <memory>

#include "plan/share.h"

namespace samovar {

struct Partner {
  Share share;
  std::unique_ptr<TurnTaker> backend;
};

size_t baton_bytes(const Share& share, const BackendLimits& limits);

std::unique_ptr<Backend> make_split_backend(Partner one, Partner other, const BackendLimits& limits);

}  // namespace samovar
