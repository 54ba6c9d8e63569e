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

// The type for rows that are no whole number of this one's blocks. It is at least as fine.
BlockType with_shorter_blocks(BlockType type) {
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
  while (columns % format_of(type).weights != 0) type = with_shorter_blocks(type);
  return type;
}

bool has_part_in(const GgufTensor& tensor, bool (*is_wanted)(BlockType)) {
  return std::ranges::any_of(tensor.parts, [&](const Weight& part) { return is_wanted(part.type); });
}

bool is_quantized(BlockType type) { return format_of(type).weights > 1; }
bool is_fp8(BlockType type) { return type == f8_e4m3; }

// An error in the values or in a down projection goes straight into the residual stream.
bool is_sensitive(const GgufTensor& tensor) {
  const auto in_name = [&](std::string_view role) { return contains(tensor.name, role); };
  return tensor.layer && tensor.use == GgufTensor::Use::matrix && !is_stored_as(tensor, mxfp4) &&
         std::ranges::any_of(std::array{".attn_v.", ".attn_qkv.", ".attn_kv_b.", ".ffn_down"}, in_name);
}

// How far the largest weight stands out. The few matrices that make a model's huge activations have such weights, and
// rounding one of them can cost more than all the others together.
double prominence_of(const GgufTensor& tensor, TensorReader& reader) {
  TensorReader::RowSize whole{0, 0};
  for (const TensorReader::RowSize& row : reader.measure(tensor)) {
    whole = {std::max(whole.largest, row.largest), whole.squares + row.squares};
  }
  return whole.squares > 0 ? whole.largest / std::sqrt(whole.squares / static_cast<double>(element_count(tensor.shape)))
                           : 0;
}

// Of each role's sensitive matrices, the most prominent. Those that have the finer type already come first.
std::set<std::string> finer_matrices(std::span<const GgufTensor> tensors, const FileType& file_type,
                                     TensorReader& reader) {
  if (file_type.finer_eighths == 0) return {};
  Progress progress("Looking for outliers", std::ranges::count_if(tensors, is_sensitive), Progress::Unit::count);
  uint64_t done = 0;
  std::map<std::string, std::multimap<double, std::string, std::greater<>>> rankings;
  for (const GgufTensor& tensor : tensors) {
    if (!is_sensitive(tensor)) continue;
    const bool is_finer = is_stored_as(tensor, fitting_type(tensor, file_type.finer));
    const std::string role = tensor.name.substr(tensor.name.find('.', std::string_view("blk.").size()));
    rankings[role].emplace(is_finer ? INFINITY : prominence_of(tensor, reader), tensor.name);
    progress.update(++done);
  }
  std::set<std::string> names;
  for (const auto& [role, ranking] : rankings) {
    auto entry = ranking.begin();
    for (size_t i = 0; i < ranking.size() * file_type.finer_eighths / 8; ++i) names.insert(entry++->second);
  }
  return names;
}

class TypeChooser {
 public:
  TypeChooser(std::span<const GgufTensor> tensors, const FileType& file_type, TensorReader& reader)
      : file_type_(file_type), finer_(finer_matrices(tensors, file_type, reader)) {
    for (const GgufTensor& tensor : tensors) {
      if (tensor.name == "output.weight") output_name_ = "output.weight";
      from_fp8_ = from_fp8_ || has_part_in(tensor, is_fp8);
    }
  }

  BlockType wanted(const GgufTensor& tensor) const {
    if (tensor.use == GgufTensor::Use::floats || tensor.parts.empty()) return f32;
    if (is_stored_as(tensor, mxfp4)) return mxfp4;  // such weights were trained in it
    if (file_type_.usual == f8_e4m3) return wanted_in_fp8_file(tensor);
    if (tensor.name == output_name_) return file_type_.output;
    return finer_.contains(tensor.name) ? file_type_.finer : file_type_.usual;
  }

 private:
  // What the makers of an FP8 checkpoint left out stays as it is. Readers take no scale for a table.
  BlockType wanted_in_fp8_file(const GgufTensor& tensor) const {
    if (has_part_in(tensor, is_fp8)) return f8_e4m3;
    if (const BlockType own = tensor.parts.front().type; from_fp8_) return is_stored_as(tensor, own) ? own : f32;
    return tensor.use == GgufTensor::Use::table || tensor.name == output_name_ ? file_type_.output : f8_e4m3;
  }

  const FileType& file_type_;
  std::set<std::string> finer_;
  std::string_view output_name_ = "token_embd.weight";
  bool from_fp8_ = false;
};

// Going from FP8 to a smaller type is what such checkpoints are converted for.
bool is_rounded_twice(const GgufTensor& tensor, BlockType type) {
  if (is_stored_as(tensor, type)) return false;
  return is_fp8(type) ? has_part_in(tensor, is_quantized) || has_part_in(tensor, is_fp8)
                      : has_part_in(tensor, is_quantized) && is_quantized(type);
}

}  // namespace

std::span<const FileType> file_types() { return kFileTypes; }

bool is_stored_as(const GgufTensor& tensor, BlockType type) {
  const auto is_so = [&](const Weight& part) { return part.type == type && part.scale_count() <= 1; };
  return !tensor.parts.empty() && std::ranges::all_of(tensor.parts, is_so);
}

std::vector<BlockType> choose_types(std::span<const GgufTensor> tensors, const FileType& file_type,
                                    TensorReader& reader) {
  const TypeChooser chooser(tensors, file_type, reader);
  std::vector<BlockType> types;
  std::set<std::string> stand_ins;
  size_t misfits = 0;
  size_t rounded_twice = 0;
  for (const GgufTensor& tensor : tensors) {
    const BlockType wanted = chooser.wanted(tensor);
    const BlockType type = fitting_type(tensor, wanted);
    if (type != wanted) {
      ++misfits;
      stand_ins.insert(fmt::format("{} for {}", format_of(type).name, format_of(wanted).name));
    }
    rounded_twice += is_rounded_twice(tensor, type) ? 1 : 0;
    types.push_back(type);
  }
  if (misfits > 0) {
    log_info("The rows of {} matrices are no whole number of blocks, so they get {}.", misfits,
             fmt::join(stand_ins, ", "));
  }
  if (rounded_twice > 0) {
    log_warning(
        "{} matrices are quantized already, and rounding them again adds to their error. If the model exists in "
        "16 bits, convert that.",
        rounded_twice);
  }
  return types;
}

}  // namespace samovar
