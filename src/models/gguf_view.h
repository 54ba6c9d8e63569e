// A Hugging Face checkpoint as the GGUF file that means the same. The loader reads models through the same names and
// conventions, so a file written from this view gives the checkpoint's logits.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "formats/checkpoint.h"
#include "plan/weight.h"

namespace samovar {

struct GgufTensor {
  enum class Use {
    matrix,  // is multiplied with, and may be quantized
    table,   // is looked up by token, and may be quantized; a tied output matrix too
    floats,  // stays F32: gains, biases, routers, positions and so on
  };

  std::string name;
  std::vector<uint64_t> shape;  // outermost first
  Use use = Use::floats;
  std::optional<size_t> layer;
  std::vector<Weight> parts;    // their rows, one after another, are the tensor: one part, or one for each expert
  std::vector<float> computed;  // instead of parts, where the checkpoint has settings for it
};

struct GgufView {
  Settings settings;  // general.architecture, and the keys under that name; nothing from the tokenizer's files
  std::vector<GgufTensor> tensors;

  // Adds the tensor and its part with this number, where they are new. Parts come in order.
  void add(GgufTensor tensor, size_t part_index, const Weight& part);
};

}  // namespace samovar
