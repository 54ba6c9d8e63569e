#include "formats/block_type.h"

#include <algorithm>
#include <array>
#include <utility>

#include "base/error.h"
#include "formats/block_codecs.h"

namespace samovar {
namespace {

constexpr std::array kFormats{
    BlockFormat{BlockType::f32, "F32", 1, 4, dequantize_f32, quantize_f32},
    BlockFormat{BlockType::f16, "F16", 1, 2, dequantize_f16, quantize_f16},
    BlockFormat{BlockType::bf16, "BF16", 1, 2, dequantize_bf16, quantize_bf16},
    BlockFormat{BlockType::f8_e4m3, "F8_E4M3", 1, 1, dequantize_f8_e4m3, quantize_f8_e4m3},
    BlockFormat{BlockType::q8_0, "Q8_0", 32, 34, dequantize_q8_0, quantize_q8_0},
    BlockFormat{BlockType::q4_0, "Q4_0", 32, 18, dequantize_q4_0, quantize_q4_0},
    BlockFormat{BlockType::q4_1, "Q4_1", 32, 20, dequantize_q4_1, nullptr},
    BlockFormat{BlockType::q5_0, "Q5_0", 32, 22, dequantize_q5_0, quantize_q5_0},
    BlockFormat{BlockType::q5_1, "Q5_1", 32, 24, dequantize_q5_1, quantize_q5_1},
    BlockFormat{BlockType::q2_k, "Q2_K", 256, 84, dequantize_q2_k, nullptr},
    BlockFormat{BlockType::q3_k, "Q3_K", 256, 110, dequantize_q3_k, nullptr},
    BlockFormat{BlockType::q4_k, "Q4_K", 256, 144, dequantize_q4_k, quantize_q4_k},
    BlockFormat{BlockType::q5_k, "Q5_K", 256, 176, dequantize_q5_k, quantize_q5_k},
    BlockFormat{BlockType::q6_k, "Q6_K", 256, 210, dequantize_q6_k, quantize_q6_k},
    BlockFormat{BlockType::iq2_xxs, "IQ2_XXS", 256, 66, dequantize_iq2_xxs, nullptr},
    BlockFormat{BlockType::iq2_xs, "IQ2_XS", 256, 74, dequantize_iq2_xs, nullptr},
    BlockFormat{BlockType::iq2_s, "IQ2_S", 256, 82, dequantize_iq2_s, nullptr},
    BlockFormat{BlockType::iq3_xxs, "IQ3_XXS", 256, 98, dequantize_iq3_xxs, nullptr},
    BlockFormat{BlockType::iq3_s, "IQ3_S", 256, 110, dequantize_iq3_s, nullptr},
    BlockFormat{BlockType::iq4_nl, "IQ4_NL", 32, 18, dequantize_iq4_nl, quantize_iq4_nl},
    BlockFormat{BlockType::iq4_xs, "IQ4_XS", 256, 136, dequantize_iq4_xs, quantize_iq4_xs},
    BlockFormat{BlockType::mxfp4, "MXFP4", 32, 17, dequantize_mxfp4, nullptr},
    BlockFormat{BlockType::nvfp4, "NVFP4", 64, 36, dequantize_nvfp4, nullptr},
    BlockFormat{BlockType::iq1_s, "IQ1_S", 256, 50, dequantize_iq1_s, nullptr},
    BlockFormat{BlockType::iq1_m, "IQ1_M", 256, 56, dequantize_iq1_m, nullptr},
    BlockFormat{BlockType::q1_0, "Q1_0", 128, 18, dequantize_q1_0, nullptr},
    BlockFormat{BlockType::q2_0, "Q2_0", 64, 18, dequantize_q2_0, nullptr},
    BlockFormat{BlockType::tq1_0, "TQ1_0", 256, 54, dequantize_tq1_0, nullptr},
    BlockFormat{BlockType::tq2_0, "TQ2_0", 256, 66, dequantize_tq2_0, nullptr},
};

// GGUF types that samovar cannot read. They are listed only so that the error can name them.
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

void dequantize_blocks(BlockType type, std::span<const std::byte> blocks, std::span<float> weights) {
  const BlockFormat& format = format_of(type);
  ensure(blocks.size() == format.row_bytes(weights.size()), "blocks are decoded whole");
  for (size_t i = 0; i < weights.size() / format.weights; ++i) {
    format.dequantize(&blocks[i * format.bytes], &weights[i * format.weights]);
  }
}

void quantize_blocks(BlockType type, std::span<const float> weights, std::span<std::byte> blocks) {
  const BlockFormat& format = format_of(type);
  ensure(format.quantize != nullptr && blocks.size() == format.row_bytes(weights.size()), "blocks are encoded whole");
  for (size_t i = 0; i < weights.size() / format.weights; ++i) {
    format.quantize(&weights[i * format.weights], &blocks[i * format.bytes]);
  }
}

}  // namespace samovar
