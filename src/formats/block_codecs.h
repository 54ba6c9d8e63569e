// One block of each type to floats and back. These plain functions define what the bytes mean; the vector kernels are
// tested against them. Blocks need no alignment.
#pragma once

#include <cstddef>

namespace samovar {

void decode_f32(const std::byte* block, float* weights);
void decode_f16(const std::byte* block, float* weights);
void decode_bf16(const std::byte* block, float* weights);
void decode_q8_0(const std::byte* block, float* weights);
void decode_q4_0(const std::byte* block, float* weights);
void decode_q4_1(const std::byte* block, float* weights);
void decode_q5_0(const std::byte* block, float* weights);
void decode_q5_1(const std::byte* block, float* weights);
void decode_q4_k(const std::byte* block, float* weights);
void decode_q5_k(const std::byte* block, float* weights);
void decode_q6_k(const std::byte* block, float* weights);

void encode_f32(const float* weights, std::byte* block);
void encode_f16(const float* weights, std::byte* block);
void encode_bf16(const float* weights, std::byte* block);
void encode_q8_0(const float* weights, std::byte* block);
void encode_q4_0(const float* weights, std::byte* block);

}  // namespace samovar
