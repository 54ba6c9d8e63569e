#include "models/model_builder.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "base/strings.h"
#include "models/tile_scales.h"

namespace samovar {
namespace {

constexpr size_t kMostLayers = 4096;

// Old checkpoints hold buffers that transformers computes for itself.
constexpr std::array<std::string_view, 3> kDerivedTensors{".rotary_emb.inv_freq", ".attn.bias", ".attn.masked_bias"};

void check_shape(const Tensor& tensor, const std::vector<uint64_t>& expected) {
  if (tensor.shape == expected) return;
  fail("{}: tensor {} has the shape [{}], but the model's settings call for [{}]. The model is damaged.", tensor.file,
       tensor.name, fmt::join(tensor.shape, ", "), fmt::join(expected, ", "));
}

BlockType supported_type(const Tensor& tensor) {
  if (tensor.type) return *tensor.type;
  std::vector<std::string_view> names;
  for (const BlockFormat& format : block_formats()) names.push_back(format.name);
  fail("{}: tensor {} has the type {}, which samovar cannot run. Use a version of the model in {}.", tensor.file,
       tensor.name, tensor.type_name, fmt::join(names, ", "));
}

BlockType float_type(const Tensor& tensor) {
  if (format_of(supported_type(tensor)).weights == 1) return *tensor.type;
  fail("{}: tensor {} has the type {}, and should hold floats.", tensor.file, tensor.name, tensor.type_name);
}

}  // namespace

ModelBuilder::ModelBuilder(const Checkpoint& checkpoint, const Family& family, std::optional<BlockType> quantize)
    : checkpoint_(checkpoint), family_(family), quantize_(quantize), settings_(checkpoint, family) {}

std::vector<Scope> ModelBuilder::layers() {
  const size_t count = settings_.size("block_count");
  if (count > kMostLayers)
    settings_.refuse("block_count", fmt::format("is {}, over the limit of {}", count, kMostLayers));
  std::vector<Scope> scopes;
  for (size_t layer = 0; layer < count; ++layer) scopes.push_back({*this, layer});
  return scopes;
}

Value ModelBuilder::embed_tokens(size_t width) {
  const Tensor& tensor = require(top(), "token_embd");
  const size_t vocabulary = tensor.shape.empty() ? 1 : std::max<size_t>(tensor.shape.front(), 1);
  token_table_ = ops_.add(matrix(top(), "token_embd", width, {vocabulary}));
  return ops_.embed({*token_table_, ops::Embed::By::token});
}

Value ModelBuilder::embed_positions(size_t width) {
  Weight table = matrix(top(), "position_embd", width, {settings_.size("context_length")});
  table.type = table.tensor->type.value();  // nothing multiplies with it, so quantizing would only cost accuracy
  return ops_.embed({ops_.add(table), ops::Embed::By::position});
}

void ModelBuilder::logits(Value x) {
  Weight& table = ops_.plan().weights[index_of(token_table_.value())];
  if (find(top(), "output", "weight") == nullptr && settings_.flag("tie_word_embeddings").value_or(true)) {
    ops_.linear(x, {.projection = {*token_table_}});
    return;
  }
  table.type = table.tensor->type.value();
  ops_.linear(x, {.projection = projection(top(), "output", x.width, {table.rows})});
}

Projection ModelBuilder::projection(Scope scope, std::string_view name, size_t columns, const RowChoice& rows) {
  Projection result{ops_.add(matrix(scope, name, columns, rows))};
  if (const Tensor* bias = find(scope, name, "bias")) result.bias = ops_.add(vector(*bias, rows));
  return result;
}

Projection ModelBuilder::float_projection(Scope scope, std::string_view name, size_t columns, const RowChoice& rows) {
  const Projection result = projection(scope, name, columns, rows);
  Weight& weight = ops_.plan().weights[index_of(result.matrix)];
  if (format_of(weight.type).weights > 1) weight.type = BlockType::f32;
  return result;
}

ops::Norm ModelBuilder::norm(Scope scope, std::string_view name, size_t size, ops::Norm::Kind kind, float epsilon) {
  ops::Norm result{.kind = kind, .gain = ops_.add(vector(require(scope, name), {size})), .epsilon = epsilon};
  if (const Tensor* bias = find(scope, name, "bias")) result.bias = ops_.add(vector(*bias, {size}));
  return result;
}

std::vector<float> ModelBuilder::constants(Scope scope, std::string_view name, std::string_view suffix, size_t size) {
  const Tensor* tensor = find(scope, name, suffix);
  if (tensor == nullptr) return {};
  const Weight weight = vector(*tensor, {size});
  return tensor->data.empty() ? std::vector<float>() : WeightReader().vector(weight);
}

Plan ModelBuilder::finish() {
  for (const auto& entry : checkpoint_.tensors()) {
    const Tensor& tensor = entry.second;
    const auto ends_name = [&](std::string_view ending) { return tensor.name.ends_with(ending); };
    if (used_.contains(&tensor) || std::ranges::any_of(kDerivedTensors, ends_name)) continue;
    fail("{} has the tensor {}, which samovar's {} family has no use for. This variant of the model is not supported.",
         tensor.file, tensor.name, family_.architecture);
  }
  ops_.plan().trained_context = settings_.size("context_length");
  return std::move(ops_.plan());
}

std::string ModelBuilder::stored_name(Scope scope, std::string_view name, std::string_view suffix) const {
  const std::string pattern = fmt::format("{}{}", scope.layer ? "blk.#." : "", name);
  const auto complete = [&](std::string_view stem) {
    std::string full = fmt::format("{}.{}", stem, suffix);
    if (scope.layer) full.replace(full.find('#'), 1, std::to_string(*scope.layer));
    if (contains(full, "@")) full.replace(full.find('@'), 1, std::to_string(scope.expert.value()));
    return full;
  };
  if (settings_.from_gguf()) return complete(pattern);

  std::optional<std::string> usual;
  for (const Alias& alias : family_.tensors) {
    if (alias.gguf != pattern) continue;
    std::string full = complete(alias.hugging_face);
    if (checkpoint_.find(full) != nullptr) return full;
    std::string bare = full.starts_with(family_.body) ? full.substr(family_.body.size()) : full;
    if (checkpoint_.find(bare) != nullptr) return bare;
    if (!usual) usual = full;
  }
  return usual.value_or(complete(pattern));
}

const Tensor* ModelBuilder::find(Scope scope, std::string_view name, std::string_view suffix) {
  const Tensor* tensor = checkpoint_.find(stored_name(scope, name, suffix));
  if (tensor != nullptr) used_.insert(tensor);
  return tensor;
}

const Tensor& ModelBuilder::require(Scope scope, std::string_view name) {
  if (const Tensor* tensor = find(scope, name, "weight")) return *tensor;
  const std::string& source = checkpoint_.settings().source();
  if (checkpoint_.tensors().empty()) fail("{} holds no weights. Only 'samovar tokenize' can use it.", source);
  if (scope.expert == 0 && !settings_.from_gguf()) {
    fail("{} lacks the tensor {}. Experts that are fused into one tensor are not supported; use a GGUF version.",
         source, stored_name(scope, name, "weight"));
  }
  fail("{} describes a model with the tensor {}, which is not there. The model is incomplete; download it again.",
       source, stored_name(scope, name, "weight"));
}

size_t ModelBuilder::interleaved_head(const RowChoice& rows) const {
  return settings_.from_gguf() && family_.gguf_interleaves_rotary_rows ? rows.rotary_head : 0;
}

std::optional<TileScales> ModelBuilder::scales(Scope scope, std::string_view name, const Tensor& matrix) {
  // These are for engines that round inputs more coarsely than this one does.
  for (const char* suffix : {"input_scale", "activation_scale"}) find(scope, name, suffix);
  for (const char* suffix : {"scale", "weight_scale", "weight_scale_inv"}) {
    if (const Tensor* tensor = find(scope, name, suffix)) return tile_scales(*tensor, matrix, checkpoint_.settings());
  }
  if (matrix.type == BlockType::f8_e4m3 && checkpoint_.settings().has("quantization_config.quant_method")) {
    fail("{}: the FP8 tensor {} has no scale. The model is incomplete; download it again.", matrix.file, matrix.name);
  }
  return {};
}

Weight ModelBuilder::matrix(Scope scope, std::string_view name, size_t columns, const RowChoice& rows) {
  const Tensor& tensor = require(scope, name);
  const bool transposed = !settings_.from_gguf() && family_.hugging_face_transposes_layers && scope.layer;
  const bool stacked = settings_.from_gguf() && scope.expert;
  BlockType type = transposed ? float_type(tensor) : supported_type(tensor);
  std::vector<uint64_t> shape{rows.of, columns};
  if (transposed) std::ranges::reverse(shape);
  if (stacked) shape.insert(shape.begin(), settings_.size("expert_count"));
  check_shape(tensor, shape);
  if (quantize_ && format_of(type).weights == 1 && columns % format_of(*quantize_).weights == 0) type = *quantize_;
  return {.tensor = &tensor,
          .rows = rows.count,
          .columns = columns,
          .type = type,
          .first_row = rows.first + (stacked ? *scope.expert * rows.of : 0),
          .transposed = transposed,
          .interleaved_head = interleaved_head(rows),
          .scales = transposed ? std::nullopt : scales(scope, name, tensor)};
}

Weight ModelBuilder::vector(const Tensor& tensor, const RowChoice& rows) const {
  const BlockType type = float_type(tensor);
  if (!tensor.shape.empty() || rows.of != 1) check_shape(tensor, {rows.of});
  return {.tensor = &tensor,
          .rows = rows.count,
          .type = type,
          .first_row = rows.first,
          .interleaved_head = interleaved_head(rows)};
}

}  // namespace samovar
