#include "formats/block_type.h"

#include <algorithm>
#include <array>
#include <utility>

#include "base/error.h"
#include "formats/block_codecs.h"

namespace samovar {
namespace {

constexpr std::array kFormats{
    BlockFormat{BlockType::f32, "F32", 1, 4, decode_f32, encode_f32},
    BlockFormat{BlockType::f16, "F16", 1, 2, decode_f16, encode_f16},
    BlockFormat{BlockType::bf16, "BF16", 1, 2, decode_bf16, encode_bf16},
    BlockFormat{BlockType::f8_e4m3, "F8_E4M3", 1, 1, decode_f8_e4m3, encode_f8_e4m3},
    BlockFormat{BlockType::q8_0, "Q8_0", 32, 34, decode_q8_0, encode_q8_0},
    BlockFormat{BlockType::q4_0, "Q4_0", 32, 18, decode_q4_0, encode_q4_0},
    BlockFormat{BlockType::q4_1, "Q4_1", 32, 20, decode_q4_1, nullptr},
    BlockFormat{BlockType::q5_0, "Q5_0", 32, 22, decode_q5_0, encode_q5_0},
    BlockFormat{BlockType::q5_1, "Q5_1", 32, 24, decode_q5_1, encode_q5_1},
    BlockFormat{BlockType::q2_k, "Q2_K", 256, 84, decode_q2_k, nullptr},
    BlockFormat{BlockType::q3_k, "Q3_K", 256, 110, decode_q3_k, nullptr},
    BlockFormat{BlockType::q4_k, "Q4_K", 256, 144, decode_q4_k, encode_q4_k},
    BlockFormat{BlockType::q5_k, "Q5_K", 256, 176, decode_q5_k, encode_q5_k},
    BlockFormat{BlockType::q6_k, "Q6_K", 256, 210, decode_q6_k, encode_q6_k},
    BlockFormat{BlockType::iq2_xxs, "IQ2_XXS", 256, 66, decode_iq2_xxs, nullptr},
    BlockFormat{BlockType::iq2_xs, "IQ2_XS", 256, 74, decode_iq2_xs, nullptr},
    BlockFormat{BlockType::iq2_s, "IQ2_S", 256, 82, decode_iq2_s, nullptr},
    BlockFormat{BlockType::iq3_xxs, "IQ3_XXS", 256, 98, decode_iq3_xxs, nullptr},
    BlockFormat{BlockType::iq3_s, "IQ3_S", 256, 110, decode_iq3_s, nullptr},
    BlockFormat{BlockType::iq4_nl, "IQ4_NL", 32, 18, decode_iq4_nl, encode_iq4_nl},
    BlockFormat{BlockType::iq4_xs, "IQ4_XS", 256, 136, decode_iq4_xs, encode_iq4_xs},
    BlockFormat{BlockType::mxfp4, "MXFP4", 32, 17, decode_mxfp4, nullptr},
    BlockFormat{BlockType::nvfp4, "NVFP4", 64, 36, decode_nvfp4, nullptr},
    BlockFormat{BlockType::iq1_s, "IQ1_S", 256, 50, decode_iq1_s, nullptr},
    BlockFormat{BlockType::iq1_m, "IQ1_M", 256, 56, decode_iq1_m, nullptr},
    BlockFormat{BlockType::q1_0, "Q1_0", 128, 18, decode_q1_0, nullptr},
    BlockFormat{BlockType::q2_0, "Q2_0", 64, 18, decode_q2_0, nullptr},
    BlockFormat{BlockType::tq1_0, "TQ1_0", 256, 54, decode_tq1_0, nullptr},
    BlockFormat{BlockType::tq2_0, "TQ2_0", 256, 66, decode_tq2_0, nullptr},
};

// Types that are only ever named, in the message that refuses them.
constexpr std::pair<uint32_t, std::string_view> kOtherTypes[]{
    {9, "Q8_1"}, {15, "Q8_K"}, {24, "I8"}, {25, "I16"}, {26, "I32"}, {27, "I64"}, {28, "F64"},
};

}  // namespace

std::span<const BlockFormat> block_formats() { return kFormats; }

const BlockFormat& format_of(BlockType type) {
  const auto* format = std::ranges::find(kFormats, type, &BlockFormat::type);
  ensure(format != kFormats.end(), "every block type has a format");
  return *format;
}

std::optional<BlockType> block_type_with_id(uint32_t gguf_id) {
  const auto* format = std::ranges::find(kFormats, BlockType{gguf_id}, &BlockFormat::type);
  return format != kFormats.end() ? std::optional(format->type) : std::nullopt;
}

std::string gguf_type_name(uint32_t gguf_id) {
  if (const auto type = block_type_with_id(gguf_id)) return std::string(format_of(*type).name);
  for (const auto& [id, name] : kOtherTypes) {
    if (id == gguf_id) return std::string(name);
  }
  return fmt::format("number {}", gguf_id);
}

void decode_blocks(BlockType type, std::span<const std::byte> blocks, std::span<float> weights) {
  const BlockFormat& format = format_of(type);
  ensure(blocks.size() == format.row_bytes(weights.size()), "blocks are decoded whole");
  for (size_t i = 0; i < weights.size() / format.weights; ++i) {
    format.decode(&blocks[i * format.bytes], &weights[i * format.weights]);
  }
}

void encode_blocks(BlockType type, std::span<const float> weights, std::span<std::byte> blocks) {
  const BlockFormat& format = format_of(type);
  ensure(format.encode != nullptr && blocks.size() == format.row_bytes(weights.size()), "blocks are encoded whole");
  for (size_t i = 0; i < weights.size() / format.weights; ++i) {
    format.encode(&weights[i * format.weights], &blocks[i * format.bytes]);
  }
}

}  // namespace samovar
