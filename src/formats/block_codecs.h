// Scalar dequantization and quantization of one block of each GGUF type. These functions define what the bytes mean,
// and the SIMD kernels are tested against them. Blocks need no alignment.
//
// A "quant" is the small integer stored for one weight. Q4_0, Q4_1, Q5_0, Q5_1 and Q8_0 have blocks of 32 quants with
// an F16 scale; the _1 types add an F16 min. The K-quants (Q2_K to Q6_K) have super-blocks of 256 weights, divided into
// sub-blocks of 16 or 32. Each sub-block's scale is itself a small integer, which is multiplied by the super-block's
// F16 scale, d. Where sub-blocks have mins, those are multiplied by dmin. The i-quants (IQ1_S to IQ4_XS), MXFP4 and
// NVFP4 look their values up in the tables of codebooks.h.
#pragma once

#include <cstddef>

namespace samovar {

constexpr float kLargestF8 = 448;

void dequantize_f32(const std::byte* block, float* weights);
void dequantize_f16(const std::byte* block, float* weights);
void dequantize_bf16(const std::byte* block, float* weights);
void dequantize_f8_e4m3(const std::byte* block, float* weights);
void dequantize_q8_0(const std::byte* block, float* weights);
void dequantize_q4_0(const std::byte* block, float* weights);
void dequantize_q4_1(const std::byte* block, float* weights);
void dequantize_q5_0(const std::byte* block, float* weights);
void dequantize_q5_1(const std::byte* block, float* weights);
void dequantize_q2_k(const std::byte* block, float* weights);
void dequantize_q3_k(const std::byte* block, float* weights);
void dequantize_q4_k(const std::byte* block, float* weights);
void dequantize_q5_k(const std::byte* block, float* weights);
void dequantize_q6_k(const std::byte* block, float* weights);
void dequantize_q1_0(const std::byte* block, float* weights);
void dequantize_q2_0(const std::byte* block, float* weights);
void dequantize_tq1_0(const std::byte* block, float* weights);
void dequantize_tq2_0(const std::byte* block, float* weights);
void dequantize_iq1_s(const std::byte* block, float* weights);
void dequantize_iq1_m(const std::byte* block, float* weights);
void dequantize_iq2_xxs(const std::byte* block, float* weights);
void dequantize_iq2_xs(const std::byte* block, float* weights);
void dequantize_iq2_s(const std::byte* block, float* weights);
void dequantize_iq3_xxs(const std::byte* block, float* weights);
void dequantize_iq3_s(const std::byte* block, float* weights);
void dequantize_iq4_nl(const std::byte* block, float* weights);
void dequantize_iq4_xs(const std::byte* block, float* weights);
void dequantize_mxfp4(const std::byte* block, float* weights);
void dequantize_nvfp4(const std::byte* block, float* weights);

void quantize_f32(const float* weights, std::byte* block);
void quantize_f16(const float* weights, std::byte* block);
void quantize_bf16(const float* weights, std::byte* block);
void quantize_f8_e4m3(const float* weights, std::byte* block);
void quantize_q8_0(const float* weights, std::byte* block);
void quantize_q4_0(const float* weights, std::byte* block);

// These search for the scales with the least error (scale_search.h), which takes several times as long.
void quantize_q5_0(const float* weights, std::byte* block);
void quantize_q5_1(const float* weights, std::byte* block);
void quantize_q4_k(const float* weights, std::byte* block);
void quantize_q5_k(const float* weights, std::byte* block);
void quantize_q6_k(const float* weights, std::byte* block);
void quantize_iq4_nl(const float* weights, std::byte* block);
void quantize_iq4_xs(const float* weights, std::byte* block);

}  // namespace samovar
