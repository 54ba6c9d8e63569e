// Quantizes softmax weights to int16, for P * V with a cache of integers. Each slot's values have their own scale, so
// that scale is folded into the slot's weight first.
#pragma once

#include "backends/cpu/kernels/segments.h"

namespace samovar::SAMOVAR_ISA {

// The weights of a tile of queries, for values whose codes reach kLargestCode. A query's weights are as large as they
// can be while each fits 16 bits, and a segment's sum of weights times codes fits 32.
template <int kLargestCode>
class SoftmaxWeights {
 public:
  explicit SoftmaxWeights(const SegmentRead& values) : ranges_(values.ranges), span_(whole_groups(values.span)) {}

  // read_scales(slot) gives the scales of kLanes slots. It must give the same in every call.
  template <class ReadScales>
  [[gnu::flatten, gnu::noinline]] void quantize(const float* weights, size_t first_query, size_t count,
                                                ReadScales read_scales) {
    // All scales are computed first. Each ends in a chain of dependent steps, which can then overlap with the next.
    float factors[kTileQueries];
    for (size_t i = 0; i < count; ++i) {
      if (ranges_[first_query + i] != visible_) set_slot_scales(ranges_[first_query + i], read_scales);
      const float largest = fold_in_scales(weights + (first_query + i) * kScoreStride, scaled_[i]);
      factors[i] = kLargestShort / largest;
      weight_scales_[i] = largest * (1 / kLargestShort);
    }
    const SlotRange span = span_;
    for (size_t i = 0; i < count; ++i) {
      const auto codes = [&](size_t slot) { return round_to_ints(load(scaled_[i] + slot) * factors[i]); };
      for (size_t group = span.begin; group < span.end; group += kGroup) {
        UNROLLED for (size_t j = 0; j < kGroup; j += 2 * kLanes)
            store_shorts(quantized_[i] + group + j, codes(group + j), codes(group + j + kLanes));
      }
    }
  }

  PerQuery<const int16_t> from(size_t slot) const { return {quantized_[0] + slot, kSegmentSlots}; }
  float weight_scale(size_t query) const { return weight_scales_[query]; }

 private:
  static constexpr float kLargestSum = INT32_MAX / kLargestCode - kSegmentSlots;  // rounding adds less than 1 a slot
  static constexpr bool kSumMayOverflow = kLargestSum < kLargestShort * kSegmentSlots;

  // Masked slots get a scale of 0. Their stored scale may be a NaN, and 0 * NaN is NaN.
  template <class ReadScales>
  void set_slot_scales(SlotRange visible, ReadScales read_scales) {
    visible_ = visible;
    for (size_t slot = span_.begin; slot < span_.end; slot += kLanes) store(slot_scales_ + slot, read_scales(slot));
    for (size_t slot = span_.begin; slot < visible.begin; ++slot) slot_scales_[slot] = 0;
    for (size_t slot = visible.end; slot < span_.end; ++slot) slot_scales_[slot] = 0;
  }

  // Returns the magnitude that is to get the code kLargestShort.
  float fold_in_scales(const float* weights, float* scaled) const {
    Ints bits = Ints(splat(1e-30F));
    Floats sums[2]{};
    for (size_t group = span_.begin, end = span_.end; group < end; group += kGroup) {
      UNROLLED for (size_t j = 0; j < kGroup; j += kLanes) {
        const Floats weight = load(weights + group + j) * load(slot_scales_ + group + j);
        store(scaled + group + j, weight);
        bits = max_of(bits, magnitude_bits(weight));
        sums[j / kLanes % 2] += Floats(magnitude_bits(weight));
      }
    }
    if (kSumMayOverflow)
      bits = max_of(bits, magnitude_bits(sum_of_lanes(sums[0] + sums[1]) * (kLargestShort / kLargestSum)));
    return Floats(largest_lane(bits))[0];
  }

  alignas(kLineBytes) float slot_scales_[kSegmentSlots];
  alignas(kLineBytes) float scaled_[kTileQueries][kSegmentSlots];
  alignas(kLineBytes) int16_t quantized_[kTileQueries][kSegmentSlots];
  float weight_scales_[kTileQueries];
  const SlotRange* ranges_;
  SlotRange span_;
  SlotRange visible_;  // the mask that slot_scales_ was read with
};

}  // namespace samovar::SAMOVAR_ISA
