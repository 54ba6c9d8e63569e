#include "models/model_builder.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "base/remedy.h"
#include "models/tile_scales.h"
#include "text/tokenizer/gguf_keys.h"

namespace samovar {
namespace {

using Use = GgufTensor::Use;

constexpr size_t kMaxNamesShown = 6;

TensorName name_in(Scope scope, std::string_view name, std::string_view suffix = "weight") {
  return {scope.layer, scope.expert, name, suffix};
}

// Exempts a weight from quantization at load. This is for lookup tables, which no matmul reads, and for sensitive
// matrices such as routers: there, quantizing would only cost accuracy.
Weight unquantized(Weight weight) {
  weight.type = weight.stored_type();
  weight.is_quantizable = false;
  return weight;
}

// Also dequantizes a weight that the checkpoint stores in blocks.
Weight as_float_weight(const Weight& weight) {
  Weight result = unquantized(weight);
  if (format_of(result.type).weights > 1) result.type = BlockType::f32;
  return result;
}

// An assistant's GGUF file counts all of its layers as prediction layers too.
size_t read_layer_count(const ModelSettings& settings, const Family& family) {
  if (family.is_tower() && settings.count("block_count") == 0) return 0;
  const size_t count = settings.block_count();
  if (!family.assists.empty()) return count;
  if (settings.count("nextn_predict_layers") >= count) settings.refuse("nextn_predict_layers", "leaves no layer");
  return count - settings.count("nextn_predict_layers");
}

}  // namespace

ModelBuilder::ModelBuilder(const Checkpoint& checkpoint, const Family& family, const DescribeOptions& options,
                           Plan plan)
    : ModelBuilder(checkpoint, family, options) {
  ops_ = PlanBuilder(std::move(plan));
}

ModelBuilder::ModelBuilder(const Checkpoint& checkpoint, const Family& family, const DescribeOptions& options,
                           GgufView* view)
    : checkpoint_(checkpoint),
      family_(family),
      options_(options),
      view_(view),
      settings_(checkpoint, family),
      layer_count_(read_layer_count(settings_, family)),
      finder_(checkpoint, family, layer_count_) {
  ops_.plan().layer_count = layer_count_;
  if (family.is_tower()) return;
  PoolingChoice choice = choose_pooling(checkpoint, family, options.purpose);
  pooling_ = choice.pooling;
  ops_.plan().notes = std::move(choice.notes);
  if (!family.is_encoder) {
    if (settings_.flag("attention.causal") == false)
      settings_.refuse("attention.causal", "must be true in this family");
    if (settings_.config().flag("is_causal") == false) settings_.refuse("is_causal", "must be true in this family");
  }
  if (pooling_) settings_.derive_size("pooling_type", static_cast<size_t>(*pooling_));
}

std::vector<Scope> ModelBuilder::layers() {
  std::vector<Scope> scopes;
  for (size_t layer = 0; layer < layer_count_; ++layer) scopes.push_back({*this, layer});
  return scopes;
}

Value ModelBuilder::embed_tokens(size_t width) {
  settings_.accept("embedding_length_out", static_cast<int64_t>(width));
  token_table_ = ops_.add(unquantized(matrix(top(), "token_embd", width, {rows_of("token_embd")}, Use::table)));
  return ops_.embed({*token_table_, ops::Embed::By::token});
}

Value ModelBuilder::embed(std::string_view name, ops::Embed::By by, size_t width, std::optional<size_t> rows) {
  const Use use = by == ops::Embed::By::token ? Use::table : Use::floats;
  const Weight table = matrix(top(), name, width, {rows.value_or(ops_.plan().vocabulary_size())}, use);
  return ops_.embed({ops_.add(unquantized(table)), by});
}

WeightId ModelBuilder::token_table(Scope scope, std::string_view name, size_t width) {
  return ops_.add(unquantized(matrix(scope, name, width, {ops_.plan().vocabulary_size()}, Use::table)));
}

void ModelBuilder::logits(Value x, std::optional<double> soft_cap) {
  // A model that pools needs no LM head. Conversion still keeps an untied one, so that the file can generate too.
  if (pooling_ && (view_ == nullptr || !has(top(), "output"))) {
    skip(top(), "output");
    return;
  }
  const RowSlice rows{ops_.plan().vocabulary_size()};
  ops::Linear output{.activation = soft_cap ? Activation::soft_cap : Activation::none,
                     .limit = static_cast<float>(soft_cap.value_or(1))};
  if (!has(top(), "output") && settings_.config().flag("tie_word_embeddings").value_or(true)) {
    // Tied embeddings: the table now feeds a matmul as well, so it may be quantized after all.
    output.projection = {token_table_.value()};
    ops_.plan().weights[index_of(*token_table_)] = matrix(top(), "token_embd", x.width, rows, Use::table);
  } else {
    output.projection = projection(top(), "output", x.width, rows);
  }
  ops_.linear(x, output);
}

bool ModelBuilder::has(Scope scope, std::string_view name, std::string_view suffix) const {
  return fused_.has(name_in(scope, name, suffix));
}

const std::vector<uint64_t>& ModelBuilder::shape_of(Scope scope, std::string_view name) {
  return finder_.require(name_in(scope, name)).tensor->shape;
}

size_t ModelBuilder::rows_of(std::string_view name) {
  const std::vector<uint64_t>& shape = shape_of(top(), name);
  return shape.size() < 2 ? 1 : std::max<size_t>(shape.front(), 1);
}

void ModelBuilder::skip(Scope scope, std::string_view name) {
  for (const char* suffix :
       {"weight", "bias", "scale", "weight_scale", "weight_scale_inv", "input_scale", "k_scale", "v_scale"}) {
    finder_.find(name_in(scope, name, suffix));
    fused_.skip(name_in(scope, name, suffix));
  }
}

Projection ModelBuilder::projection(Scope scope, std::string_view name, size_t columns, const RowSlice& rows) {
  return with_bias(scope, name, matrix(scope, name, columns, rows, Use::matrix), rows);
}

Projection ModelBuilder::float_projection(Scope scope, std::string_view name, size_t columns, const RowSlice& rows) {
  return with_bias(scope, name, as_float_weight(matrix(scope, name, columns, rows, Use::floats)), rows);
}

Projection ModelBuilder::transposed_projection(Scope scope, std::string_view name, size_t columns,
                                               const RowSlice& rows) {
  Weight weight = as_float_weight(matrix(scope, name, columns, rows, Use::matrix));
  if (weight.scales) weight.type = BlockType::f32;
  weight.transposed_from = std::exchange(weight.first_row, 0);
  std::swap(weight.rows, weight.columns);
  return {ops_.add(weight)};
}

Weight ModelBuilder::flat_matrix(std::string_view name, std::string_view suffix, size_t rows, size_t columns) {
  return unquantized(stored_flat_matrix(finder_.require(name_in(top(), name, suffix)), rows, columns));
}

WeightId ModelBuilder::vector(Scope scope, std::string_view name, std::string_view suffix,
                              const std::vector<uint64_t>& shape, const Reordering& hugging_face_order,
                              const Reordering& stored_order) {
  const RowSlice rows{
      .count = element_count(shape), .hugging_face_order = hugging_face_order, .stored_order = stored_order};
  return ops_.add(vector_part(name_in(scope, name, suffix), rows, shape));
}

std::vector<float> ModelBuilder::constants(Scope scope, std::string_view name, std::string_view suffix, size_t size) {
  std::optional<FoundTensor> found = finder_.find(name_in(scope, name, suffix));
  if (!found) return {};
  found->is_stacked = false;
  const Weight weight = stored_vector(*found, size, {});
  return found->tensor->data.empty() ? std::vector<float>() : WeightReader().vector(weight);
}

std::optional<float> ModelBuilder::scalar(Scope scope, std::string_view name) {
  const Weight weight = vector_part(name_in(scope, name), {1}, {1});
  return weight.tensor->data.empty() ? std::nullopt : std::optional(WeightReader().vector(weight).front());
}

std::vector<TokenId> ModelBuilder::token_order(std::string_view name) {
  const Tensor& tensor = *finder_.require(name_in(top(), name)).tensor;
  const size_t count = ops_.plan().vocabulary_size();
  const size_t size = tensor.type_name == "I64" ? sizeof(int64_t) : sizeof(int32_t);
  const auto refuse = [&] {
    fail(
        "{}: tensor {} does not list each of the model's {} tokens once, as integers. Use the file that was made for "
        "this model.",
        tensor.file, tensor.name, count);
  };
  if ((tensor.type_name != "I64" && tensor.type_name != "I32") || tensor.size != count * size) refuse();
  std::vector<TokenId> tokens;
  std::vector<bool> is_listed(count);
  for (size_t offset = 0; offset < tensor.data.size(); offset += size) {
    uint64_t token = 0;
    std::memcpy(&token, &tensor.data[offset], size);
    if (token >= count || is_listed[token]) refuse();
    is_listed[token] = true;
    tokens.push_back(id_at<TokenId>(token));
  }
  return tokens;
}

void ModelBuilder::derive_tensor(std::string_view name, const std::vector<float>& values) {
  if (view_ == nullptr) return;
  view_->tensors.push_back(
      {.name = name_in(top(), name).in_gguf(family_), .shape = {values.size()}, .computed = values});
}

Plan ModelBuilder::finish() {
  Plan& plan = ops_.plan();
  fused_.check_sizes();
  const UnusedTensors tensors = finder_.unused(settings_.count("nextn_predict_layers"));
  if (tensors.has_prediction_block && !plan.draft_pass && options_.with_prediction)
    plan.notes.emplace_back("The model's multi-token prediction block is skipped.");
  if (plan.media_width == 0 && (tensors.has_vision || tensors.has_sound)) {
    plan.notes.emplace_back("Only the text model is loaded. The parts for images and sound are skipped.");
  } else if (tensors.has_sound) {
    plan.notes.emplace_back("The model's parts for sound are skipped.");
  }
  plan.notes.insert(plan.notes.end(), tensors.notes.begin(), tensors.notes.end());
  plan.trained_context = std::max(plan.trained_context, settings_.size("context_length"));
  check_overrides();
  check_unknown("setting", settings_.unread_keys());
  check_unknown("setting", unknown_tokenizer_keys(checkpoint_.settings()));
  check_unknown("tensor", tensors.unknown);
  return std::move(plan);
}

Plan ModelBuilder::finish_prediction_file() {
  if (!ops_.plan().draft_pass) settings_.refuse("nextn_predict_layers", "does not match the file's tensors");
  fused_.check_sizes();
  check_unknown("tensor", finder_.unused(settings_.count("nextn_predict_layers")).unknown);
  return std::move(ops_.plan());
}

std::vector<std::string> ModelBuilder::finish_tower() {
  fused_.check_sizes();
  check_unknown("setting", settings_.unread_keys());
  check_unknown("tensor", finder_.unused(0).unknown);
  return std::move(ops_.plan().notes);
}

// An unread override under the model's own architecture is refused, since it might change llama.cpp's results. Other
// overrides only get a note: a key of another architecture changes nothing in llama.cpp either, and neither does a RoPE
// flag that the model's scaling does not use.
void ModelBuilder::check_overrides() {
  for (const std::string& key : settings_.unread_overrides()) {
    if (key.starts_with(fmt::format("{}.", family_.architecture)) && !options_.ignores_unknown) {
      fail("samovar's {} family has no use for {}. Leave it out of --override-kv, or add --ignore-unknown.",
           family_.architecture, key);
    }
    const size_t start = key.starts_with(kAnyArchitecture) ? kAnyArchitecture.size() : 0;
    ops_.plan().notes.push_back(fmt::format("This {} model does not read {}, so setting it has no effect.",
                                            family_.architecture, key.substr(start)));
  }
}

void ModelBuilder::check_unknown(std::string_view kind, const std::vector<std::string>& names) {
  if (names.empty()) return;
  const size_t shown = std::min(names.size(), kMaxNamesShown);
  const std::string list = fmt::format("the {}{} {:.100}{}", kind, names.size() > 1 ? "s" : "",
                                       fmt::join(std::span(names).first(shown), ", "),
                                       shown < names.size() ? fmt::format(" and {} more", names.size() - shown) : "");
  if (!options_.ignores_unknown) {
    fail(
        "{} has {}, which samovar's {} family has no use for, so its results could be wrong. Use another version of "
        "the model, or run this one anyway with {}.",
        checkpoint_.settings().source(), list, family_.architecture, remedy("--ignore-unknown", "'ignore_unknown'"));
  }
  ops_.plan().notes.push_back(fmt::format("Ignoring {}, as asked. The results may be wrong.", list));
}

std::pair<TensorName, RowSlice> ModelBuilder::locate_in_fused(const TensorName& name, RowSlice rows) {
  const RowsInTensor place = fused_.locate(name, rows.total);
  rows.first += place.first;
  rows.total = place.total;
  return {place.name, rows};
}

ExpertIndex ModelBuilder::expert_of(Scope scope) const {
  return scope.expert ? ExpertIndex{*scope.expert, settings_.size("expert_count")} : ExpertIndex{};
}

std::optional<TileScales> ModelBuilder::scales(Scope scope, std::string_view name, const FoundTensor& found,
                                               size_t columns) {
  const Tensor& matrix = *found.tensor;
  std::optional<TileScales> result;
  // Activation scales are for engines that quantize activations more coarsely than this one. Mark them as used.
  for (const char* suffix : {"input_scale", "activation_scale"}) finder_.take(found.stem, suffix);
  // In a Hugging Face folder, only FP8 matrices are scaled. A scale beside wider floats belongs to a quantization that
  // has not been applied yet, and must not multiply them.
  const bool is_scaled = settings_.from_gguf() || matrix.type == BlockType::f8_e4m3;
  for (const char* suffix : {"scale", "scale_inv", "weight_scale", "weight_scale_inv"}) {
    const Tensor* tensor = result || !is_scaled ? nullptr : finder_.take(found.stem, suffix);
    if (tensor != nullptr && !vectors_.contains(tensor)) result = tile_scales(*tensor, matrix, checkpoint_.settings());
  }
  if (!result && matrix.type == BlockType::f8_e4m3 && checkpoint_.settings().has("quantization_config.quant_method")) {
    fail("{}: the FP8 tensor {} has no scale. The model is incomplete; download it again.", matrix.file, matrix.name);
  }
  // A factor for each expert (Gemma 4's per_expert_scale) is part of the matrix's scales in a GGUF file, but a separate
  // tensor in a Hugging Face checkpoint.
  if (scope.expert && !settings_.from_gguf()) {
    const auto factors = constants({*this, scope.layer}, fmt::format("{}_factors", name), "", expert_of(scope).total);
    if (!factors.empty() && !result) result = {nullptr, 1, columns};
    if (!factors.empty()) result->factor = factors[*scope.expert];
  }
  return result;
}

Weight ModelBuilder::matrix(Scope scope, std::string_view name, size_t columns, const RowSlice& wanted, Use use) {
  const auto [stored_name, rows] = locate_in_fused(name_in(scope, name), wanted);
  FoundTensor found = finder_.require(stored_name);
  if (found.layout.may_be_transposed && !found.tensor->shape.empty())
    found.layout.is_transposed = found.tensor->shape.back() != columns;
  const Tensor* exponents = found.tensor->name.ends_with("_blocks") ? finder_.take(found.stem, "scales") : nullptr;
  Weight whole = exponents != nullptr ? stored_mxfp4_matrix(found, *exponents, rows.total, columns, expert_of(scope))
                                      : stored_matrix(found, rows.total, columns, expert_of(scope));
  if (!found.layout.is_transposed) whole.scales = scales(scope, name, found, columns);
  if (!settings_.from_gguf()) whole.column_order = rows.hugging_face_column_order;
  const size_t tile = whole.scales ? whole.scales->tile_columns : columns;
  if (!whole.column_order.is_none() && tile < columns && whole.column_order.unit % tile != 0) {
    fail("{}: the scales of tensor {} span heads. This quantization is not supported.", found.tensor->file,
         found.tensor->name);
  }

  Weight weight = select_rows(stored_name, whole, rows, {.shape = {rows.total, columns}, .use = use});
  const bool holds_floats = format_of(weight.type).weights == 1;
  const std::optional<BlockType> quantize = options_.quantize;
  if (quantize && holds_floats && columns % format_of(*quantize).weights == 0) weight.type = *quantize;
  return weight;
}

Weight ModelBuilder::vector_part(const TensorName& name, const RowSlice& rows, const std::vector<uint64_t>& shape) {
  const FoundTensor found = finder_.require(name);
  vectors_.insert(found.tensor);
  Weight whole = stored_vector(found, rows.total, expert_of({*this, name.layer, name.expert}));
  whole.is_quantizable = false;
  return select_rows(name, whole, rows, {.shape = shape});
}

// Puts the rows of `whole` in the plan's order, adds the tensor to the GGUF view if there is one, and narrows it to
// `rows`. The plan orders rows as GGUF does, except for RoPE: it pairs dimension i with i + rope_dim / 2, as
// transformers' rotate_half does, where some families' GGUF files interleave the pairs.
Weight ModelBuilder::select_rows(const TensorName& name, Weight whole, const RowSlice& rows, GgufTensor view_tensor) {
  ops_.enter_layer(name.layer);
  const bool interleaves = family_.gguf_interleaves_rope_rows && rows.rope_head_size > 0;
  const Reordering gguf_order = interleaves ? Reordering{2, rows.rope_head_size / 2} : Reordering{};
  const Reordering& order = settings_.from_gguf() ? gguf_order : rows.hugging_face_order;
  if (!order.is_none()) whole.row_order = order;
  if (view_ != nullptr) {
    view_tensor.name = name.in_gguf(family_);
    view_tensor.layer = name.layer;
    if (name.expert) view_tensor.shape.insert(view_tensor.shape.begin(), settings_.size("expert_count"));
    Weight part = whole;
    if (interleaves) part.row_order = gguf_order.inverse();
    view_->add(std::move(view_tensor), name.expert.value_or(0), part);
  }
  if (!rows.stored_order.is_none()) whole.row_order = rows.stored_order;
  whole.first_row += rows.first;
  whole.rows = rows.count;
  return whole;
}

Projection ModelBuilder::with_bias(Scope scope, std::string_view name, const Weight& weight, const RowSlice& rows) {
  Projection result{ops_.add(weight)};
  if (has(scope, name, "bias")) {
    const auto [stored_name, part] = locate_in_fused(name_in(scope, name, "bias"), rows);
    result.bias = ops_.add(vector_part(stored_name, part, {part.total}));
  }
  return result;
}

}  // namespace samovar
