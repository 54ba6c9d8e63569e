// What a family describes itself to. It hands weights to the plan by their GGUF names, whichever format holds them.
#pragma once

#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "models/checkpoint/fused_tensors.h"
#include "models/checkpoint/model_settings.h"
#include "models/checkpoint/stored_weights.h"
#include "models/describe_options.h"
#include "models/gguf_view.h"
#include "plan/plan_builder.h"

namespace samovar {

// Where names are looked up: in one layer, or outside all layers.
struct Scope {
  ModelBuilder& model;
  std::optional<size_t> layer;
  std::optional<size_t> expert;  // of that layer
};

// Which rows of a tensor a projection uses.
struct RowChoice {
  size_t count;
  size_t first = 0;
  size_t of = count;       // the tensor's rows
  size_t rotary_head = 0;  // the head size, if RoPE turns the result
  Reordering hugging_face_order;
  Reordering hugging_face_column_order;
};

class ModelBuilder {
 public:
  // A `view` is told of each tensor that is used.
  ModelBuilder(const Checkpoint& checkpoint, const Family& family, const DescribeOptions& options,
               GgufView* view = nullptr);

  const Checkpoint& checkpoint() const { return checkpoint_; }
  ModelSettings& settings() { return settings_; }
  const Family& family() const { return family_; }
  std::optional<Pooling> pooling() const { return pooling_; }
  PlanBuilder& ops() { return ops_; }

  Scope top() { return {*this, std::nullopt}; }
  std::vector<Scope> layers();

  // Begins the description.
  Value embed_tokens(size_t width);
  // From a further table. One that is looked up by token has as many rows as the first.
  Value embed(std::string_view name, ops::Embed::By by, size_t width, std::optional<size_t> rows = {});

  // Ends the description with the output matrix, which is the token embedding where the checkpoint has no other.
  // A model that pools ends with `x`, which must be the last value.
  void logits(Value x, std::optional<double> soft_cap = {});

  bool has(Scope scope, std::string_view name, std::string_view suffix = "weight") const;
  // Of a matrix outside the layers, where no setting gives them.
  size_t rows_of(std::string_view name);
  // The checkpoint may have NAME.weight, and the model does not use it.
  void skip(Scope scope, std::string_view name);

  // NAME.weight, with its scales and its bias if they are there.
  Projection projection(Scope scope, std::string_view name, size_t columns, const RowChoice& rows);
  // The same, with weights that stay floats, and so take inputs that are not rounded.
  Projection float_projection(Scope scope, std::string_view name, size_t columns, const RowChoice& rows);
  // In floats too, and from the chosen rows back to the columns.
  Projection transposed_projection(Scope scope, std::string_view name, size_t columns, const RowChoice& rows);

  // `shape` is the one in GGUF files.
  WeightId vector(Scope scope, std::string_view name, std::string_view suffix, const std::vector<uint64_t>& shape,
                  const Reordering& hugging_face_order = {});

  // The values of a small tensor that describes the model. Empty if it is absent or only the header is at hand.
  std::vector<float> constants(Scope scope, std::string_view name, std::string_view suffix, size_t size);
  // The same for NAME.weight, which must be there, and which a GGUF file of the model needs too.
  std::optional<float> scalar(Scope scope, std::string_view name);
  // A tensor that only GGUF files have, where config.json has settings for it.
  void derive_tensor(std::string_view name, const std::vector<float>& values);

  // Throws if a setting or a tensor went unused that could have changed the model's results.
  Plan finish();

 private:
  void check_overrides();
  void check_unknown(std::string_view kind, const std::vector<std::string>& names);
  std::pair<TensorName, RowChoice> within_merged(const TensorName& name, RowChoice rows);
  ExpertChoice expert_of(Scope scope) const;
  std::optional<TileScales> scales(Scope scope, std::string_view name, const FoundTensor& found, size_t columns);
  Weight matrix(Scope scope, std::string_view name, size_t columns, const RowChoice& wanted, GgufTensor::Use use);
  Weight vector_part(const TensorName& name, const RowChoice& rows, const std::vector<uint64_t>& shape);
  Weight chosen(const TensorName& name, Weight whole, const RowChoice& rows, GgufTensor in_view);
  Projection with_bias(Scope scope, std::string_view name, const Weight& weight, const RowChoice& rows);

  const Checkpoint& checkpoint_;
  const Family& family_;
  DescribeOptions options_;
  std::optional<Pooling> pooling_;
  GgufView* view_;
  ModelSettings settings_;
  TensorFinder finder_;
  MergedTensors merged_{finder_};
  PlanBuilder ops_;
  std::optional<WeightId> token_table_;
  std::set<const Tensor*> vectors_;  // none of these scales a matrix, whatever its name
};

}  // namespace samovar
