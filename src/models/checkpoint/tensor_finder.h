// Finds a checkpoint's tensors by their GGUF names in either format, and knows which ones nobody asked for.
#pragma once

#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "formats/checkpoint.h"
#include "models/family.h"

namespace samovar {

struct TensorName {
  std::optional<size_t> layer;
  std::optional<size_t> expert;  // of that layer
  std::string_view stem;
  std::string_view suffix;  // may be empty

  std::string in_gguf() const;
};

struct FoundTensor {
  const Tensor* tensor;
  std::string stem;  // its name without the suffix
  Storage storage;
  bool is_stacked = false;  // it holds all of a layer's experts
};

struct UnusedTensors {
  std::vector<std::string> unknown;  // the names of those that could have changed the model's results
  std::set<std::string> notes;       // a sentence for each kind of the others
};

class TensorFinder {
 public:
  TensorFinder(const Checkpoint& checkpoint, const Family& family);

  bool has(const TensorName& name) const;

  // What these return counts as used.
  std::optional<FoundTensor> find(const TensorName& name);
  FoundTensor require(const TensorName& name);
  // The tensor with this stem and suffix, however the checkpoint joins them. Null if there is none.
  const Tensor* take(const std::string& stem, std::string_view suffix);

  // `extra_layers` follow the model's own in a GGUF file, and predict further tokens.
  UnusedTensors unused(size_t layer_count, size_t extra_layers) const;

 private:
  std::vector<FoundTensor> candidates(const TensorName& name) const;
  const Tensor* look_up(const std::string& stem, std::string_view suffix) const;
  bool from_gguf() const { return checkpoint_.format() == CheckpointFormat::gguf; }

  const Checkpoint& checkpoint_;
  const Family& family_;
  std::string_view body_;  // what the checkpoint has for the family's
  std::set<const Tensor*> used_;
};

}  // namespace samovar
