// Prepares a row of activations for a matmul: copies it for float weights, or quantizes it to int8 for quantized ones.
#pragma once

#include "backends/cpu/kernels/vectors.h"

namespace samovar::SAMOVAR_ISA {

template <bool kHasShorts>
using ChunkOf = std::conditional_t<kHasShorts, WidenedChunk, QuantizedChunk>;

// The signed bytes 0 and 2, or 1 and 3, of each word.
inline Shorts even_bytes(Words x) { return Shorts(UnsignedShorts(x) << 8) >> 8; }
inline Shorts odd_bytes(Words x) { return Shorts(x) >> 8; }

template <class Chunk>
inline Chunk* chunk_at(const MatmulInput& input, size_t column, size_t row) {
  return reinterpret_cast<Chunk*>(input.chunks) + column / kChunkColumns * input.row_count + row;
}

inline void copy_activations(const float* values, const MatmulInput& input, size_t row) {
  for (size_t column = 0; column < input.columns; column += kChunkColumns) {
    const size_t count = min_of(kChunkColumns, input.columns - column);
    std::memcpy(chunk_at<FloatChunk>(input, column, row), values + column, count * sizeof(float));
  }
}

// Quantizes one group to codes in [-127, 127], and returns its scale.
inline float quantize_to_int8(const float* values, int8_t* codes) {
  Ints bits{};
  UNROLLED for (size_t i = 0; i < kGroup; i += kLanes) bits = max_of(bits, magnitude_bits(load(values + i)));
  const auto largest = Floats(largest_lane(bits));
  const Floats factor = inverse_scale(largest, 127);
  UNROLLED for (size_t i = 0; i < kGroup; i += kLanes) store_bytes(codes + i, round_to_ints(load(values + i) * factor));
  return largest[0] * (1.F / 127);
}

// Permutes a group's codes for InputFormat::weights_in_byte. Among the columns that one 32-bit word of weights covers,
// the order goes from [byte][position in the byte] to [position in the byte][byte].
template <size_t kInByte>
inline void transpose_codes(int8_t* codes) {
  using GroupCodes = int8_t __attribute__((vector_size(kGroup)));
  constexpr size_t kInWord = 4 * kInByte;
  GroupCodes group;
  std::memcpy(&group, codes, kGroup);
  [&]<size_t... kTo>(std::index_sequence<kTo...>) {
    group = __builtin_shufflevector(group, group, (kTo / kInWord * kInWord + kTo % 4 * kInByte + kTo % kInWord / 4)...);
  }
  (std::make_index_sequence<kGroup>());
  std::memcpy(codes, &group, kGroup);
}

inline void widen_codes(WidenedChunk& chunk, size_t count) {
  using Codes = int8_t __attribute__((vector_size(16)));
  using Wide = int16_t __attribute__((vector_size(32)));
  for (size_t i = 0; i < count; i += sizeof(Codes)) {
    const auto codes = load<Codes>(chunk.codes + i);
    const Codes ordered = __builtin_shufflevector(codes, codes, 0, 2, 1, 3, 4, 6, 5, 7, 8, 10, 9, 11, 12, 14, 13, 15);
    const auto wide = __builtin_convertvector(ordered, Wide);
    std::memcpy(chunk.shorts + i, &wide, sizeof wide);
  }
}

// Fills the chunk's `zero_corrections` and `sums`. It adds with the matmul's own dot-product instruction, so that the
// corrections have the layout of the microkernel's accumulators, which may be pairs of 16-bit halves.
template <InputFormat kInput>
inline void sum_sub_blocks(QuantizedChunk& chunk, size_t count) {
  constexpr size_t kStride = kInput.sub_block_size > sizeof(Words) ? kInput.sub_block_size : sizeof(Words);
  for (size_t first = 0; first < count; first += kStride) {
    NarrowSums sums{};
    UNROLLED for (size_t i = 0; i < kStride; i += sizeof(Words)) {
      sums = add_products(sums, 0x01010101U + Words{}, load<Words>(chunk.codes + first + i));
    }
    sums = sum_of_lanes<min_of(kInput.sub_block_size / 4, kLanes)>(sums);
    const auto zero_corrections = kInput.wide_sums ? Words(total_of(sums) * -kInput.zero_point)
                                                   : Words(-(sums * static_cast<uint8_t>(kInput.zero_point)));
    const Floats totals = to_floats(total_of(sums));
    UNROLLED for (size_t i = 0; i < kStride; i += kInput.sub_block_size) {
      const size_t sub_block = (first + i) / kInput.sub_block_size;
      chunk.zero_corrections[sub_block] = zero_corrections[i / 4];
      chunk.sums[sub_block] = totals[i / 4] * chunk.scales[(first + i) / kGroup];
    }
  }
}

template <InputFormat kInput>
void quantize_activations(const float* values, const MatmulInput& input, size_t row) {
  for (size_t column = 0; column < input.columns; column += kChunkColumns) {
    auto& chunk = *chunk_at<ChunkOf<kInput.has_shorts>>(input, column, row);
    const size_t count = min_of(kChunkColumns, input.columns - column);
    for (size_t i = 0; i < count; i += kGroup) {
      chunk.scales[i / kGroup] = quantize_to_int8(values + column + i, chunk.codes + i);
    }
    if constexpr (kInput.weights_in_byte > 1) {
      for (size_t i = 0; i < count; i += kGroup) transpose_codes<kInput.weights_in_byte>(chunk.codes + i);
    }
    if constexpr (kInput.has_shorts) widen_codes(chunk, count);
    sum_sub_blocks<kInput>(chunk, count);
  }
}

}  // namespace samovar::SAMOVAR_ISA
