// Converters join matrices that take the same input, such as attn_q, attn_k and attn_v into attn_qkv. A family asks for
// each by its own name, and this finds its rows in whichever tensor holds them.
#pragma once

#include <array>
#include <map>

#include "models/checkpoint/tensor_finder.h"

namespace samovar {

struct RowsInTensor {
  TensorName name;
  size_t first;
  size_t of;  // the tensor's rows; for experts, those of one
};

class MergedTensors {
 public:
  explicit MergedTensors(TensorFinder& finder) : finder_(finder) {}

  // Whether the checkpoint has the tensor, by itself or within another.
  bool has(const TensorName& name) const;

  // A tensor that is not merged, or is missing, is said to hold itself.
  RowsInTensor locate(const TensorName& name, size_t rows);

  // The model does not use this tensor's rows.
  void skip(const TensorName& name);

  // Throws unless the parts that were located add up to their tensors.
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
