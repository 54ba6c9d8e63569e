// Turns a row of floats into the form that a weight type multiplies with.
#pragma once

#include "backends/cpu/kernels/vectors.h"

namespace samovar::SAMOVAR_ISA {

template <class Chunk>
inline Chunk* chunk_at(const ProductInput& input, size_t column, size_t row) {
  return reinterpret_cast<Chunk*>(input.chunks) + column / kChunk * input.row_count + row;
}

inline void prepare_floats(const float* values, const ProductInput& input, size_t row) {
  for (size_t column = 0; column < input.columns; column += kChunk) {
    const size_t count = least(kChunk, input.columns - column);
    std::memcpy(chunk_at<FloatChunk>(input, column, row), values + column, count * sizeof(float));
  }
}

// Rounds a group, and returns its scale.
inline float round_to_codes(const float* values, int8_t* codes) {
  Ints bits{};
  UNROLLED for (size_t i = 0; i < kGroup; i += kLanes) bits = larger(bits, magnitude_bits(load(values + i)));
  const auto largest = Floats(largest_lane(bits));
  const Floats factor = code_factor(largest, 127);
  UNROLLED for (size_t i = 0; i < kGroup; i += kLanes) store_bytes(codes + i, round_to_ints(load(values + i) * factor));
  return largest[0] * (1.F / 127);
}

// Within the columns of one word of weights, from [byte][place in the byte] to [place in the byte][byte].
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

// The runs' sums are made by the product's own instruction, so that they have the shape of its running sums.
template <InputForm kForm>
inline void add_up_runs(CodeChunk& chunk, size_t count) {
  constexpr size_t kStride = kForm.run > sizeof(Words) ? kForm.run : sizeof(Words);
  for (size_t first = 0; first < count; first += kStride) {
    NarrowSums sums{};
    UNROLLED for (size_t i = 0; i < kStride; i += sizeof(Words)) {
      sums = add_products(sums, 0x01010101U + Words{}, load<Words>(chunk.codes + first + i));
    }
    sums = sum_of_lanes<least(kForm.run / 4, kLanes)>(sums);
    const auto starts =
        kForm.wide_sums ? Words(total_of(sums) * -kForm.zero) : Words(-(sums * static_cast<uint8_t>(kForm.zero)));
    const Floats totals = to_floats(total_of(sums));
    UNROLLED for (size_t i = 0; i < kStride; i += kForm.run) {
      const size_t run = (first + i) / kForm.run;
      chunk.starts[run] = starts[i / 4];
      chunk.sums[run] = totals[i / 4] * chunk.scales[(first + i) / kGroup];
    }
  }
}

template <InputForm kForm>
void prepare_codes(const float* values, const ProductInput& input, size_t row) {
  for (size_t column = 0; column < input.columns; column += kChunk) {
    CodeChunk& chunk = *chunk_at<CodeChunk>(input, column, row);
    const size_t count = least(kChunk, input.columns - column);
    for (size_t i = 0; i < count; i += kGroup) {
      chunk.scales[i / kGroup] = round_to_codes(values + column + i, chunk.codes + i);
    }
    if constexpr (kForm.weights_in_byte > 1) {
      for (size_t i = 0; i < count; i += kGroup) transpose_codes<kForm.weights_in_byte>(chunk.codes + i);
    }
    add_up_runs<kForm>(chunk, count);
  }
}

}  // namespace samovar::SAMOVAR_ISA
