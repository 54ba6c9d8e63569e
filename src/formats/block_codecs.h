// One block of each type to floats and back. These plain functions define what the bytes mean; the vector kernels are
// tested against them. Blocks need no alignment.
#pragma once

#include <cstddef>

namespace samovar {

constexpr float kLargestF8 = 448;

void decode_f32(const std::byte* block, float* weights);
void decode_f16(const std::byte* block, float* weights);
void decode_bf16(const std::byte* block, float* weights);
void decode_f8_e4m3(const std::byte* block, float* weights);
void decode_q8_0(const std::byte* block, float* weights);
void decode_q4_0(const std::byte* block, float* weights);
void decode_q4_1(const std::byte* block, float* weights);
void decode_q5_0(const std::byte* block, float* weights);
void decode_q5_1(const std::byte* block, float* weights);
void decode_q2_k(const std::byte* block, float* weights);
void decode_q3_k(const std::byte* block, float* weights);
void decode_q4_k(const std::byte* block, float* weights);
void decode_q5_k(const std::byte* block, float* weights);
void decode_q6_k(const std::byte* block, float* weights);
void decode_q1_0(const std::byte* block, float* weights);
void decode_q2_0(const std::byte* block, float* weights);
void decode_tq1_0(const std::byte* block, float* weights);
void decode_tq2_0(const std::byte* block, float* weights);
void decode_iq1_s(const std::byte* block, float* weights);
void decode_iq1_m(const std::byte* block, float* weights);
void decode_iq2_xxs(const std::byte* block, float* weights);
void decode_iq2_xs(const std::byte* block, float* weights);
void decode_iq2_s(const std::byte* block, float* weights);
void decode_iq3_xxs(const std::byte* block, float* weights);
void decode_iq3_s(const std::byte* block, float* weights);
void decode_iq4_nl(const std::byte* block, float* weights);
void decode_iq4_xs(const std::byte* block, float* weights);
void decode_mxfp4(const std::byte* block, float* weights);
void decode_nvfp4(const std::byte* block, float* weights);

void encode_f32(const float* weights, std::byte* block);
void encode_f16(const float* weights, std::byte* block);
void encode_bf16(const float* weights, std::byte* block);
void encode_f8_e4m3(const float* weights, std::byte* block);
void encode_q8_0(const float* weights, std::byte* block);
void encode_q4_0(const float* weights, std::byte* block);

// These search for their scales, and take several times as long.
void encode_q5_0(const float* weights, std::byte* block);
void encode_q5_1(const float* weights, std::byte* block);
void encode_q4_k(const float* weights, std::byte* block);
void encode_q5_k(const float* weights, std::byte* block);
void encode_q6_k(const float* weights, std::byte* block);
void encode_iq4_nl(const float* weights, std::byte* block);
void encode_iq4_xs(const float* weights, std::byte* block);

}  // namespace samovar
