// Finds a checkpoint's tensors by their GGUF names in either format, and tracks which ones were never used.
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
  std::optional<size_t> expert;  // index among that layer's experts
  std::string_view stem;         // such as "attn_q"
  std::string_view suffix;       // such as "weight"; may be empty

  std::string in_gguf(const Family& family) const;
};

struct FoundTensor {
  const Tensor* tensor;
  std::string stem;  // its name in the checkpoint, without the suffix
  TensorLayout layout;
  bool is_stacked = false;  // holds all of a layer's experts: [expert][rows][columns]
};

struct UnusedTensors {
  std::vector<std::string> unknown;  // names of unused tensors that could change the results
  bool has_prediction_block = false;
  bool has_vision = false;  // of a text model's: tensors outside it that are not for sound
  bool has_sound = false;
  std::set<std::string> notes;  // a log line for each kind that is safe to skip
};

class TensorFinder {
 public:
  // A name in the layer `layer_count`, which follows the model's own, is one of the multi-token prediction (MTP) block.
  TensorFinder(const Checkpoint& checkpoint, const Family& family, size_t layer_count);

  bool has(const TensorName& name) const;

  // These three mark the tensor that they return as used.
  std::optional<FoundTensor> find(const TensorName& name);
  FoundTensor require(const TensorName& name);
  // The tensor with this stem and suffix, however the checkpoint joins them. Null if there is none.
  const Tensor* take(const std::string& stem, std::string_view suffix);

  // In a GGUF file, `mtp_layers` layers of prediction blocks follow the model's own.
  UnusedTensors unused(size_t mtp_layers) const;

 private:
  std::vector<FoundTensor> candidates(const TensorName& name) const;
  const Tensor* look_up(const std::string& stem, std::string_view suffix) const;
  bool is_outside_tower(std::string_view name) const;
  bool from_gguf() const { return checkpoint_.format() == CheckpointFormat::gguf; }

  const Checkpoint& checkpoint_;
  const Family& family_;
  size_t layer_count_;
  std::string_view prefix_;  // this checkpoint's replacement for Family::base_model_prefix
  std::set<const Tensor*> used_;
};

}  // namespace samovar
