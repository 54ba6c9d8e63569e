// Fused tensors: some checkpoints concatenate matrices that take the same input, such as attn_q, attn_k and attn_v into
// attn_qkv. A family asks for each matrix by its own name, and FusedTensors finds its rows in whichever tensor holds
// them.
#pragma once

#include <array>
#include <map>

#include "models/checkpoint/tensor_finder.h"

namespace samovar {

struct RowsInTensor {
  TensorName name;
  size_t first;
  size_t total;  // rows in the whole tensor; for stacked experts, in one expert
};

class FusedTensors {
 public:
  explicit FusedTensors(TensorFinder& finder) : finder_(finder) {}

  // Whether the checkpoint has the tensor, by itself or within another.
  bool has(const TensorName& name) const;

  // Where the `rows` rows of `name` are. A tensor that is not fused, or is missing, is returned as itself.
  RowsInTensor locate(const TensorName& name, size_t rows);

  // Declares that the model does not use this part, which exempts its fused tensor from check_sizes().
  void skip(const TensorName& name);

  // Throws unless the located parts of each fused tensor add up to its row count.
  void check_sizes() const;

 private:
  struct Parts {
    size_t total = 0;
    std::array<size_t, 3> rows{};
    bool has_skipped = false;
  };

  TensorFinder& finder_;
  std::map<const Tensor*, Parts> located_;
};

}  // namespace samovar
