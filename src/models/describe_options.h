// The user's choices that shape a model's plan.
#pragma once

#include <optional>

#include "models/pooling.h"

namespace samovar {

struct DescribeOptions {
  std::optional<BlockType> quantize;  // quantize float matrices to this type while loading
  Purpose purpose;
  // Log the settings and tensors that the family does not read, instead of refusing the model.
  bool ignores_unknown = false;
  bool with_prediction = false;  // add the checkpoint's own multi-token prediction block, if it has one
  bool with_media = false;       // the decoder also takes the rows of pictures
};

}  // namespace samovar
