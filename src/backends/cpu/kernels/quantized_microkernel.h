// The innermost loops of a matmul with quantized weights, which GEMV and GEMM share.
#pragma once

#include "backends/cpu/kernels/strip_readers.h"

namespace samovar::SAMOVAR_ISA {

// Multiplies kRows rows of activations with kStrips strips over one chunk, and adds to `totals`. Each
// sub-block's dot product is an exact integer, which is then scaled and added in column order. With sub-scales, a whole
// group stays in integers, and finish() applies the block's scale and the offsets.
template <Arithmetic kArithmetic, size_t kRows, size_t kStrips>
class Microkernel {
 public:
  using Chunk = ChunkOf<kArithmetic.input_format.has_shorts>;

  Microkernel(const Chunk* inputs, float* totals) : inputs_(inputs), totals_(totals) {
    FOR_SUMS sums_[row][v] = kArithmetic.has_sub_scales ? Floats{} : load(total(row, v));
  }

  template <class Weights>
  void add_group(const Weights& weights, size_t group) {
    [[maybe_unused]] Ints scaled_sums[kRows][kStrips]{};
    UNROLLED for (size_t i = 0; i < kSubBlocks; ++i) {
      const size_t sub_block = group * kSubBlocks + i;
      Sums exact[kRows][kStrips];
      sum_sub_block(weights, group, i, exact);
      if constexpr (kArithmetic.has_sub_scales) {
        FOR_SUMS scaled_sums[row][v] += total_of(exact[row][v], weights.sub_scale(sub_block, v));
      } else {
        FOR_SUMS add(row, v, to_floats(total_of(exact[row][v])),
                     weights.scale(sub_block, v) * inputs_[row].scales[group]);
        add_offsets(weights, sub_block);
      }
    }
    if constexpr (kArithmetic.has_sub_scales)
      FOR_SUMS add(row, v, to_floats(scaled_sums[row][v]), splat(inputs_[row].scales[group]));
  }

  template <class Weights>
  void finish(const Weights& weights) {
    if constexpr (kArithmetic.has_sub_scales) {
      FOR_SUMS sums_[row][v] = multiply_add(sums_[row][v], weights.block_scale(v), load(total(row, v)));
      UNROLLED for (size_t sub_block = 0; sub_block < kChunkGroups * kSubBlocks; ++sub_block)
          add_offsets(weights, sub_block);
    }
    FOR_SUMS store(total(row, v), sums_[row][v]);
  }

 private:
  using Sums = std::conditional_t<kArithmetic.input_format.wide_sums, Ints, NarrowSums>;
  static constexpr size_t kSubBlocks = kGroup / kArithmetic.input_format.sub_block_size;
  static constexpr size_t kSubBlockQuads = kArithmetic.input_format.sub_block_size / 4;

  float* total(size_t row, size_t v) const { return totals_ + row * kPanelRows + v * kLanes; }

  static Sums with_products(Sums sum, Words codes, Words inputs) {
    if constexpr (std::is_same_v<Sums, NarrowSums> || kArithmetic.whole_bytes) {
      return add_products(sum, codes, inputs);
    } else {
      return sum + total_of(add_products(NarrowSums{}, codes, inputs));
    }
  }

  void add(size_t row, size_t v, Floats value, Floats scale) {
    sums_[row][v] = multiply_add(value, scale, sums_[row][v]);
  }

  template <class Weights>
  void add_offsets(const Weights& weights, size_t sub_block) {
    if constexpr (kArithmetic.has_offset)
      FOR_SUMS add(row, v, weights.offset(sub_block, v), splat(inputs_[row].sums[sub_block]));
  }

  template <class Weights>
  void sum_sub_block(const Weights& weights, size_t group, size_t in_group, Sums (&exact)[kRows][kStrips]) {
    const size_t sub_block = group * kSubBlocks + in_group;
    const size_t first_quad = in_group * kSubBlockQuads;
    FOR_SUMS exact[row][v] =
        kArithmetic.input_format.zero_point != 0 ? broadcast<Sums>(inputs_[row].zero_corrections + sub_block) : Sums{};
    if constexpr (RowPairs::kExist && std::is_same_v<Weights, Unpacked<false>>) {
      add_products_in_pairs<RowPairs>(exact, weights, group, first_quad);
    } else if constexpr (std::is_same_v<Weights, Unpacked<true>>) {
      add_products_of_shorts(exact, weights, group, first_quad);
    } else {
      UNROLLED for (size_t i = 0; i < kSubBlockQuads; ++i) {
        const size_t quad = first_quad + i;
        Words codes[kStrips];
        UNROLLED for (size_t v = 0; v < kStrips; ++v) codes[v] = weights.codes(group, quad, v), pin_register(codes[v]);
        FOR_SUMS {
          exact[row][v] = with_products(exact[row][v], codes[v], broadcast<Words>(input_codes(row, group, quad)));
          pin_register(exact[row][v]);
        }
      }
    }
  }

  void add_products_of_shorts(Sums (&exact)[kRows][kStrips], const Unpacked<true>& weights, size_t group,
                              size_t first_quad) {
    UNROLLED for (size_t i = 0; i < 2 * kSubBlockQuads; ++i) {
      const size_t word = 2 * first_quad + i;
      Words codes[kStrips];
      UNROLLED for (size_t v = 0; v < kStrips; ++v) codes[v] = weights.codes(group, word, v), pin_register(codes[v]);
      FOR_SUMS {
        const auto inputs = broadcast<Shorts>(inputs_[row].shorts + group * kGroup + 2 * word);
        exact[row][v] = add_pair_products(exact[row][v], Shorts(codes[v]), inputs);
        pin_register(exact[row][v]);
      }
    }
  }

  // Two rows at once, for i8mm. With an odd number of rows, the last is paired with itself.
  template <class Pairs>
  void add_products_in_pairs(Sums (&exact)[kRows][kStrips], const Unpacked<false>& weights, size_t group,
                             size_t first_quad) {
    UNROLLED for (size_t row = 0; row < kRows; row += 2) UNROLLED for (size_t v = 0; v < kStrips; ++v) {
      const size_t other = min_of(row + 1, kRows - 1);
      Pairs pair(exact[row][v], exact[other][v]);
      UNROLLED for (size_t i = 0; i < kSubBlockQuads; i += 2) {
        const size_t quad = first_quad + i;
        pair.add_products(weights.codes(group, quad, v), weights.codes(group, quad + 1, v),
                          input_codes(row, group, quad), input_codes(other, group, quad));
      }
      pair.split(exact[row][v], exact[other][v]);
    }
  }

  const int8_t* input_codes(size_t row, size_t group, size_t quad) const {
    return inputs_[row].codes + group * kGroup + 4 * quad;
  }

  const Chunk* inputs_;
  float* totals_;
  Floats sums_[kRows][kStrips];
};

}  // namespace samovar::SAMOVAR_ISA
