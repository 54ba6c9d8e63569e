// A Hugging Face checkpoint seen as the equivalent GGUF file, which is what `samovar convert` writes. The view is
// collected by the code that loads models, so a file written from it gives the checkpoint's logits.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "formats/checkpoint.h"
#include "plan/weight.h"

namespace samovar {

struct GgufTensor {
  enum class Use {
    matrix,  // used in a matmul; may be quantized
    table,   // an embedding table that is indexed by token, tied or not; may be quantized
    floats,  // stays F32: gains, biases, routers, positions and so on
  };

  std::string name;
  std::vector<uint64_t> shape;  // outermost first
  Use use = Use::floats;
  std::optional<size_t> layer;
  std::vector<Weight> parts;    // concatenated by rows: one part, or one for each expert
  std::vector<float> computed;  // instead of parts: values computed from config.json
};

struct GgufView {
  Settings settings;  // general.architecture, and the keys under that name; nothing from the tokenizer's files
  std::vector<GgufTensor> tensors;

  // Adds the tensor, and its part number `part_index`, unless the view has them already. Parts must come in order.
  void add(GgufTensor tensor, size_t part_index, const Weight& part);
};

}  // namespace samovar
