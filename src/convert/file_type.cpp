#include "convert/file_type.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <numeric>
#include <set>

#include "base/log.h"
#include "base/progress.h"
#include "base/strings.h"

namespace samovar {
namespace {

using enum BlockType;

constexpr auto kFileTypes = std::to_array<FileType>({
    {"f32", 0, f32, f32},
    {"f16", 1, f16, f16},
    {"bf16", 32, bf16, bf16},
    {"f8_e4m3", 42, f8_e4m3, q8_0},
    {"q8_0", 7, q8_0, q8_0},
    {"q6_k", 18, q6_k, q6_k},
    {"q5_k_m", 17, q5_k, q6_k, q6_k, 4},
    {"q4_k_m", 15, q4_k, q6_k, q6_k, 4},
    {"q4_0", 2, q4_0, q6_k},
    {"iq4_xs", 30, iq4_xs, q6_k, q5_k, 1},
});

// The type to use when a row is not a multiple of this type's block size. It has smaller blocks and at least as many
// bits per weight.
BlockType fallback_type(BlockType type) {
  switch (type) {
    case q4_k:
      return q5_0;
    case q5_k:
      return q5_1;
    case q6_k:
      return q8_0;
    case iq4_xs:
      return iq4_nl;
    default:
      return f16;
  }
}

BlockType fitting_type(const GgufTensor& tensor, BlockType type) {
  size_t columns = tensor.shape.empty() ? 1 : tensor.shape.back();
  for (const Weight& part : tensor.parts) columns = std::gcd(columns, part.columns);
  while (columns % format_of(type).weights != 0) type = fallback_type(type);
  return type;
}

bool has_part_in(const GgufTensor& tensor, bool (*is_wanted)(BlockType)) {
  return std::ranges::any_of(tensor.parts, [&](const Weight& part) { return is_wanted(part.type); });
}

bool is_quantized(BlockType type) { return format_of(type).weights > 1; }
bool is_fp8(BlockType type) { return type == f8_e4m3; }

// Quantization error in the V projection or the FFN's down projection goes straight into the residual stream.
bool is_sensitive(const GgufTensor& tensor) {
  const auto in_name = [&](std::string_view role) { return contains(tensor.name, role); };
  return tensor.layer && tensor.use == GgufTensor::Use::matrix && !is_stored_as(tensor, mxfp4) &&
         std::ranges::any_of(std::array{".attn_v.", ".attn_qkv.", ".attn_kv_b.", ".ffn_down"}, in_name);
}

// The largest magnitude divided by the RMS of the weights. The few matrices that produce a model's massive activations
// have such outliers, and quantizing one of them can cost more accuracy than all the others together.
double outlier_ratio(const GgufTensor& tensor, TensorReader& reader) {
  TensorReader::RowStats whole{0, 0};
  for (const TensorReader::RowStats& row : reader.measure(tensor)) {
    whole = {std::max(whole.largest, row.largest), whole.squares + row.squares};
  }
  return whole.squares > 0 ? whole.largest / std::sqrt(whole.squares / static_cast<double>(element_count(tensor.shape)))
                           : 0;
}

// Chooses the sensitive matrices that get the upgraded type. For each role, such as ffn_down, the layers are ranked by
// outlier ratio. Matrices that the source already stores in the upgraded type rank first.
std::set<std::string> matrices_to_upgrade(std::span<const GgufTensor> tensors, const FileType& file_type,
                                          TensorReader& reader) {
  if (file_type.upgraded_eighths == 0) return {};
  Progress progress("Looking for outliers", std::ranges::count_if(tensors, is_sensitive), Progress::Unit::count);
  uint64_t done = 0;
  std::map<std::string, std::multimap<double, std::string, std::greater<>>> rankings;
  for (const GgufTensor& tensor : tensors) {
    if (!is_sensitive(tensor)) continue;
    const bool is_upgraded = is_stored_as(tensor, fitting_type(tensor, file_type.upgraded));
    const std::string role = tensor.name.substr(tensor.name.find('.', std::string_view("blk.").size()));
    rankings[role].emplace(is_upgraded ? INFINITY : outlier_ratio(tensor, reader), tensor.name);
    progress.update(++done);
  }
  std::set<std::string> names;
  for (const auto& [role, ranking] : rankings) {
    auto entry = ranking.begin();
    for (size_t i = 0; i < ranking.size() * file_type.upgraded_eighths / 8; ++i) names.insert(entry++->second);
  }
  return names;
}

class TypeChooser {
 public:
  TypeChooser(std::span<const GgufTensor> tensors, const FileType& file_type, TensorReader& reader)
      : file_type_(file_type), upgraded_(matrices_to_upgrade(tensors, file_type, reader)) {
    for (const GgufTensor& tensor : tensors) {
      if (tensor.name == "output.weight") output_name_ = "output.weight";
      from_fp8_ = from_fp8_ || has_part_in(tensor, is_fp8);
    }
  }

  BlockType wanted(const GgufTensor& tensor) const {
    if (tensor.use == GgufTensor::Use::floats || tensor.parts.empty()) return f32;
    if (is_stored_as(tensor, mxfp4)) return mxfp4;  // such models were trained in MXFP4
    if (file_type_.base == f8_e4m3) return wanted_in_fp8_file(tensor);
    if (tensor.name == output_name_) return file_type_.output;
    return upgraded_.contains(tensor.name) ? file_type_.upgraded : file_type_.base;
  }

 private:
  // Tensors that an FP8 checkpoint left unquantized keep their type. Embedding tables are not quantized to FP8, since
  // readers apply no scale to them.
  BlockType wanted_in_fp8_file(const GgufTensor& tensor) const {
    if (has_part_in(tensor, is_fp8)) return f8_e4m3;
    if (const BlockType own = tensor.parts.front().type; from_fp8_) return is_stored_as(tensor, own) ? own : f32;
    return tensor.use == GgufTensor::Use::table || tensor.name == output_name_ ? file_type_.output : f8_e4m3;
  }

  const FileType& file_type_;
  std::set<std::string> upgraded_;
  std::string_view output_name_ = "token_embd.weight";
  bool from_fp8_ = false;
};

// Whether this conversion quantizes weights that are already quantized, which deserves a warning. FP8 to a block type
// does not count, since that is the usual reason to convert an FP8 checkpoint.
bool is_requantized(const GgufTensor& tensor, BlockType type) {
  if (is_stored_as(tensor, type)) return false;
  return is_fp8(type) ? has_part_in(tensor, is_quantized) || has_part_in(tensor, is_fp8)
                      : has_part_in(tensor, is_quantized) && is_quantized(type);
}

}  // namespace

std::span<const FileType> file_types() { return kFileTypes; }

bool is_stored_as(const GgufTensor& tensor, BlockType type) {
  const auto matches = [&](const Weight& part) { return part.type == type && part.scale_count() <= 1; };
  return !tensor.parts.empty() && std::ranges::all_of(tensor.parts, matches);
}

std::vector<BlockType> choose_types(std::span<const GgufTensor> tensors, const FileType& file_type,
                                    TensorReader& reader) {
  const TypeChooser chooser(tensors, file_type, reader);
  std::vector<BlockType> types;
  std::set<std::string> fallbacks;
  size_t fallback_count = 0;
  size_t requantized = 0;
  for (const GgufTensor& tensor : tensors) {
    const BlockType wanted = chooser.wanted(tensor);
    const BlockType type = fitting_type(tensor, wanted);
    if (type != wanted) {
      ++fallback_count;
      fallbacks.insert(fmt::format("{} for {}", format_of(type).name, format_of(wanted).name));
    }
    requantized += is_requantized(tensor, type) ? 1 : 0;
    types.push_back(type);
  }
  if (fallback_count > 0) {
    log_info("The rows of {} matrices are no whole number of blocks, so they get {}.", fallback_count,
             fmt::join(fallbacks, ", "));
  }
  if (requantized > 0) {
    log_warning(
        "{} matrices are quantized already, and rounding them again adds to their error. If the model exists in "
        "16 bits, convert that.",
        requantized);
  }
  return types;
}

}  // namespace samovar
