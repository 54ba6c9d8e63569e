#include "convert/file_type.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <numeric>
#include <set>

#include "base/log.h"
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

bool has_part_in(const GgufTensor& tensor, bool (*is_wanted)(BlockType)) {
  return std::ranges::any_of(tensor.parts, [&](const Weight& part) { return is_wanted(part.type); });
}

bool is_quantized(BlockType type) { return format_of(type).weights > 1; }
bool is_fp8(BlockType type) { return type == f8_e4m3; }

bool has_role(const GgufTensor& tensor, std::initializer_list<std::string_view> roles) {
  return std::ranges::any_of(roles, [&](std::string_view role) { return contains(tensor.name, role); });
}

class TypeChooser {
 public:
  TypeChooser(std::span<const GgufTensor> tensors, const FileType& file_type) : file_type_(file_type) {
    for (const GgufTensor& tensor : tensors) {
      if (tensor.name == "output.weight") output_name_ = "output.weight";
      if (tensor.layer) layer_count_ = std::max(layer_count_, *tensor.layer + 1);
      from_fp8_ = from_fp8_ || has_part_in(tensor, is_fp8);
    }
  }

  BlockType wanted(const GgufTensor& tensor) const {
    if (tensor.use == GgufTensor::Use::floats || tensor.parts.empty()) return f32;
    if (is_stored_as(tensor, mxfp4)) return mxfp4;  // such weights were trained in it
    if (file_type_.usual == f8_e4m3) return wanted_in_fp8_file(tensor);
    if (tensor.name == output_name_) return file_type_.output;
    return needs_more_bits(tensor) ? file_type_.finer : file_type_.usual;
  }

 private:
  // What the makers of an FP8 checkpoint left out stays as it is. Readers take no scale for a table.
  BlockType wanted_in_fp8_file(const GgufTensor& tensor) const {
    if (has_part_in(tensor, is_fp8)) return f8_e4m3;
    if (const BlockType own = tensor.parts.front().type; from_fp8_) return is_stored_as(tensor, own) ? own : f32;
    return tensor.use == GgufTensor::Use::table || tensor.name == output_name_ ? file_type_.output : f8_e4m3;
  }

  // An error in the values or in a down projection goes straight into the residual stream. The first and the last
  // layers get the bits.
  bool needs_more_bits(const GgufTensor& tensor) const {
    if (!tensor.layer || !has_role(tensor, {".attn_v.", ".attn_qkv.", ".attn_kv_b.", ".ffn_down"})) return false;
    const size_t count = layer_count_ * file_type_.finer_eighths / 8;
    return *tensor.layer < divide_up(count, 2) || *tensor.layer >= layer_count_ - count / 2;
  }

  const FileType& file_type_;
  std::string_view output_name_ = "token_embd.weight";
  size_t layer_count_ = 0;
  bool from_fp8_ = false;
};

bool has_whole_blocks(const GgufTensor& tensor, BlockType type) {
  size_t columns = tensor.shape.empty() ? 1 : tensor.shape.back();
  for (const Weight& part : tensor.parts) columns = std::gcd(columns, part.columns);
  return columns % format_of(type).weights == 0;
}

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

std::vector<BlockType> choose_types(std::span<const GgufTensor> tensors, const FileType& file_type) {
  const TypeChooser chooser(tensors, file_type);
  std::vector<BlockType> types;
  std::set<std::string> stand_ins;
  size_t misfits = 0;
  size_t rounded_twice = 0;
  for (const GgufTensor& tensor : tensors) {
    const BlockType wanted = chooser.wanted(tensor);
    BlockType type = wanted;
    while (!has_whole_blocks(tensor, type)) type = with_shorter_blocks(type);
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
