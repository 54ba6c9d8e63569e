// What a family describes itself to: it finds tensors by their GGUF names in either format, checks their shapes and
// types, and hands them to the plan.
#pragma once

#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "models/model_settings.h"
#include "plan/plan_builder.h"

namespace samovar {

class ModelBuilder;

// Where names are looked up: in one layer, or outside all layers.
struct Scope {
  ModelBuilder& model;
  std::optional<size_t> layer;
  std::optional<size_t> expert;  // of that layer. GGUF stacks all experts' matrices in one tensor.
};

// Which rows of a tensor a projection uses.
struct RowChoice {
  size_t count;
  size_t first = 0;
  size_t of = count;       // the tensor's rows
  size_t rotary_head = 0;  // the head size, if RoPE turns the result
};

class ModelBuilder {
 public:
  // With `quantize`, float matrices are computed with in that type.
  ModelBuilder(const Checkpoint& checkpoint, const Family& family, std::optional<BlockType> quantize);

  const ModelSettings& settings() const { return settings_; }
  const Family& family() const { return family_; }
  PlanBuilder& ops() { return ops_; }

  Scope top() { return {*this, std::nullopt}; }
  std::vector<Scope> layers();

  Value embed_tokens(size_t width);
  Value embed_positions(size_t width);

  // Ends the description with the output matrix, which is the token embedding where the checkpoint has no other.
  void logits(Value x);

  bool has(Scope scope, std::string_view name) { return find(scope, name, "weight") != nullptr; }

  // NAME.weight, with its scales and its bias if they are there.
  Projection projection(Scope scope, std::string_view name, size_t columns, const RowChoice& rows);
  // The same, with weights that stay floats, and so take inputs that are not rounded.
  Projection float_projection(Scope scope, std::string_view name, size_t columns, const RowChoice& rows);
  ops::Norm norm(Scope scope, std::string_view name, size_t size, ops::Norm::Kind kind, float epsilon);

  // The values of a small tensor that describes the model. Empty if it is absent or only the header is at hand.
  std::vector<float> constants(Scope scope, std::string_view name, std::string_view suffix, size_t size);

  // Throws if a tensor went unused: it would have changed the model's results.
  Plan finish();

 private:
  std::string stored_name(Scope scope, std::string_view name, std::string_view suffix) const;
  const Tensor* find(Scope scope, std::string_view name, std::string_view suffix);
  const Tensor& require(Scope scope, std::string_view name);
  size_t interleaved_head(const RowChoice& rows) const;
  std::optional<TileScales> scales(Scope scope, std::string_view name, const Tensor& matrix);
  Weight matrix(Scope scope, std::string_view name, size_t columns, const RowChoice& rows);
  Weight vector(const Tensor& tensor, const RowChoice& rows) const;

  const Checkpoint& checkpoint_;
  const Family& family_;
  std::optional<BlockType> quantize_;
  ModelSettings settings_;
  PlanBuilder ops_;
  std::optional<WeightId> token_table_;
  std::set<const Tensor*> used_;
};

}  // namespace samovar
