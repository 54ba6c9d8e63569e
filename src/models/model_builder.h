// ModelBuilder is what a family's describe function works with: it gives the checkpoint's settings, and adds weights to
// the plan by their GGUF names, whichever format holds them. It checks each tensor's shape and type, and finish()
// refuses a model with a setting or a tensor that nothing read.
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

// Where a tensor's name is looked up: in one layer ("blk.N."), or outside all layers.
struct Scope {
  ModelBuilder& model;
  std::optional<size_t> layer;
  std::optional<size_t> expert;  // index among that layer's experts
};

// The rows (output features) of a tensor that a projection uses.
struct RowSlice {
  size_t count;
  size_t first = 0;
  size_t total = count;       // rows in the whole tensor
  size_t rope_head_size = 0;  // the head size if RoPE is applied to the output, otherwise 0
  // How a Hugging Face checkpoint orders the rows and the columns, where that differs from GGUF.
  Reordering hugging_face_order;
  Reordering hugging_face_column_order;
  Reordering stored_order;  // how both formats order the rows, where that differs from the plan
};

class ModelBuilder {
 public:
  // If `view` is given, each tensor that the family uses is also added to it.
  ModelBuilder(const Checkpoint& checkpoint, const Family& family, const DescribeOptions& options,
               GgufView* view = nullptr);
  // For a checkpoint that holds only a prediction block, which is added to its model's plan.
  ModelBuilder(const Checkpoint& checkpoint, const Family& family, const DescribeOptions& options, Plan plan);

  const Checkpoint& checkpoint() const { return checkpoint_; }
  ModelSettings& settings() { return settings_; }
  const Family& family() const { return family_; }
  std::optional<Pooling> pooling() const { return pooling_; }
  bool with_media() const { return options_.with_media; }
  PlanBuilder& ops() { return ops_; }

  // The scope of the tensors outside all layers, such as the embedding and the final norm.
  Scope top() { return {*this, std::nullopt}; }
  std::vector<Scope> layers();
  // The scope of a multi-token prediction block, which GGUF numbers as the layer after the last.
  Scope prediction_layer() { return {*this, layer_count_}; }

  // The token embedding. A description must begin with this.
  Value embed_tokens(size_t width);
  // A lookup in another embedding table. Without `rows`, it has one row for each token of the vocabulary.
  Value embed(std::string_view name, ops::Embed::By by, size_t width, std::optional<size_t> rows = {});
  // A table with a row for each token, which is read row by row and so is not quantized at load.
  WeightId token_table(Scope scope, std::string_view name, size_t width);

  // Ends the description with the LM head, which is tied to the token embedding if the checkpoint has no output matrix.
  // A model that pools gets no LM head and outputs `x`, which must then be the last op's result.
  void logits(Value x, std::optional<double> soft_cap = {});

  bool has(Scope scope, std::string_view name, std::string_view suffix = "weight") const;
  const std::vector<uint64_t>& shape_of(Scope scope, std::string_view name);
  // The row count of a matrix outside the layers, for sizes that no setting states.
  size_t rows_of(std::string_view name);
  // Marks NAME's weight, bias and scales as deliberately unused, so that finish() does not refuse them.
  void skip(Scope scope, std::string_view name);

  // The matrix NAME.weight, with its scales and its bias if the checkpoint has them. `columns` is the input width.
  Projection projection(Scope scope, std::string_view name, size_t columns, const RowSlice& rows);
  // Like projection(), but the weights are always floats, so the activations are not quantized either.
  Projection float_projection(Scope scope, std::string_view name, size_t columns, const RowSlice& rows);
  // The transpose of the selected rows, in floats: it maps `rows.count` inputs to `columns` outputs.
  Projection transposed_projection(Scope scope, std::string_view name, size_t columns, const RowSlice& rows);

  // A tensor outside the layers that may have more than two dimensions, such as a convolution's kernel. It is added
  // neither to the plan nor to the GGUF view, and is not quantized at load.
  Weight flat_matrix(std::string_view name, std::string_view suffix, size_t rows, size_t columns);

  // A small float tensor, such as a norm's gain or a bias. `shape` is its shape in GGUF files.
  WeightId vector(Scope scope, std::string_view name, std::string_view suffix, const std::vector<uint64_t>& shape,
                  const Reordering& hugging_face_order = {}, const Reordering& stored_order = {});

  // Reads a small tensor whose values shape the plan, such as RoPE's factors. Empty if the tensor is absent, or if only
  // the file's header is available, as before a download.
  std::vector<float> constants(Scope scope, std::string_view name, std::string_view suffix, size_t size);
  // Reads the single value of NAME.weight. Unlike with constants(), the tensor must exist, and is added to the GGUF
  // view. Empty if only the header is available.
  std::optional<float> scalar(Scope scope, std::string_view name);
  // Reads NAME, which lists each token once, as 32-bit or 64-bit integers. Empty if only the header is available.
  std::vector<TokenId> token_order(std::string_view name);
  // Adds a tensor to the GGUF view that is computed from config.json's settings, such as rope_freqs.
  void derive_tensor(std::string_view name, const std::vector<float>& values);

  // Throws if a setting or a tensor went unused that could have changed the model's results.
  Plan finish();
  // The same for a file with only a prediction block. Its settings can change only drafts, so they are not checked.
  Plan finish_prediction_file();
  // The same for a vision tower, whose plans have been taken out of ops(). Returns the notes for the log.
  std::vector<std::string> finish_tower();

 private:
  void check_overrides();
  void check_unknown(std::string_view kind, const std::vector<std::string>& names);
  std::pair<TensorName, RowSlice> locate_in_fused(const TensorName& name, RowSlice rows);
  ExpertIndex expert_of(Scope scope) const;
  std::optional<TileScales> scales(Scope scope, std::string_view name, const FoundTensor& found, size_t columns);
  Weight matrix(Scope scope, std::string_view name, size_t columns, const RowSlice& wanted, GgufTensor::Use use);
  Weight vector_part(const TensorName& name, const RowSlice& rows, const std::vector<uint64_t>& shape);
  Weight select_rows(const TensorName& name, Weight whole, const RowSlice& rows, GgufTensor view_tensor);
  Projection with_bias(Scope scope, std::string_view name, const Weight& weight, const RowSlice& rows);

  const Checkpoint& checkpoint_;
  const Family& family_;
  DescribeOptions options_;
  std::optional<Pooling> pooling_;
  GgufView* view_;
  ModelSettings settings_;
  size_t layer_count_;  // of this checkpoint, without prediction blocks that follow the layers
  TensorFinder finder_;
  FusedTensors fused_{finder_};
  PlanBuilder ops_;
  std::optional<WeightId> token_table_;  // the token embedding
  // Tensors in use as vectors; never taken for a matrix's scales, whatever their names.
  std::set<const Tensor*> vectors_;
};

}  // namespace samovar
