#include "convert/gguf_source.h"

#include <algorithm>
#include <charconv>
#include <numeric>
#include <set>

#include "base/strings.h"
#include "models/tile_scales.h"

namespace samovar {
namespace {

// Tensors that stay F32 although they have two dimensions: they are small, too sensitive, or not used in a matmul.
constexpr std::string_view kStayFloats[]{"norm.", "ffn_gate_inp", "position_embd", "token_types", "conv1d", "cls."};

GgufTensor::Use use_of(const Tensor& tensor) {
  const auto in_name = [&](std::string_view part) { return contains(tensor.name, part); };
  const bool is_matrix = tensor.name.ends_with(".weight") && tensor.shape.size() >= 2 && tensor.shape.front() > 1;
  if (!is_matrix || std::ranges::any_of(kStayFloats, in_name)) return GgufTensor::Use::floats;
  return in_name("token_embd") ? GgufTensor::Use::table : GgufTensor::Use::matrix;
}

std::optional<size_t> layer_of(std::string_view name) {
  constexpr std::string_view kPrefix = "blk.";
  uint16_t layer = 0;
  if (!name.starts_with(kPrefix)) return {};
  const auto result = std::from_chars(name.data() + kPrefix.size(), name.data() + name.size(), layer);
  return result.ec == std::errc() ? std::optional<size_t>(layer) : std::nullopt;
}

bool is_cache_scale(std::string_view name) {
  return name.ends_with(".k_scale") || name.ends_with(".v_scale") || name.ends_with(".kv_scale");
}

// A 3-D tensor of stacked MoE experts gets one part for each expert.
GgufTensor to_gguf_tensor(const Checkpoint& checkpoint, const Tensor& tensor) {
  if (!tensor.type || tensor.size == 0) {
    fail("{}: tensor {} is empty or has the type {}, which samovar cannot read. Convert another version of the model.",
         tensor.file, tensor.name, tensor.type_name);
  }
  GgufTensor result{tensor.name, tensor.shape, use_of(tensor), layer_of(tensor.name)};
  Weight part{.tensor = &tensor, .columns = tensor.shape.empty() ? 1 : tensor.shape.back(), .type = *tensor.type};
  const size_t count = tensor.shape.size() == 3 ? tensor.shape.front() : 1;
  part.rows = tensor.size / part.row_bytes() / count;
  const Tensor* scales = result.use != GgufTensor::Use::floats ? checkpoint.find(scale_name_of(tensor.name)) : nullptr;
  if (scales != nullptr) part.scales = tile_scales(*scales, tensor, checkpoint.settings());
  for (size_t i = 0; i < count; ++i, part.first_row += part.rows) result.parts.push_back(part);
  return result;
}

}  // namespace

std::string scale_name_of(const std::string& matrix_name) {
  return matrix_name.substr(0, matrix_name.rfind('.')) + ".scale";
}

std::vector<GgufTensor> tensors_of_gguf(const Checkpoint& checkpoint) {
  std::vector<GgufTensor> tensors;
  std::set<const Tensor*> scale_tensors;
  for (const auto& [name, tensor] : checkpoint.tensors()) {
    if (is_cache_scale(name)) continue;
    const Weight& part = tensors.emplace_back(to_gguf_tensor(checkpoint, tensor)).parts.front();
    if (part.scales) scale_tensors.insert(part.scales->tensor);
  }
  std::erase_if(tensors, [&](const GgufTensor& tensor) { return scale_tensors.contains(tensor.parts.front().tensor); });
  std::ranges::stable_sort(tensors, {}, &GgufTensor::layer);
  return tensors;
}

}  // namespace samovar
