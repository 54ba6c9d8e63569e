// The user's choices that shape a model's plan.
#pragma once

#include <optional>

#include "models/pooling.h"

namespace samovar {

struct DescribeOptions {
  std::optional<BlockType> quantize;  // float matrices are computed with in this type
  Purpose purpose;
  bool ignores_unknown = false;  // settings and tensors that the family has no use for are noted, and not refused
};

}  // namespace samovar
