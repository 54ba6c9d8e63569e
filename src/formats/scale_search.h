// Finds the scale and offset with which a group of weights loses least when each is rounded to a level of a grid.
//
// The error is full of local minima, since every weight that crosses to another level starts a new parabola. So many
// starts are tried, one in each vector lane. Each rounds the group once, and is judged by the bottom of its parabola,
// which least squares give from a few sums.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>

#include "formats/codebooks.h"

namespace samovar::scale_search {

using Lanes = float __attribute__((vector_size(16)));
constexpr int kLanes = 4;
constexpr Lanes kLaneNumbers{0, 1, 2, 3};

inline Lanes in_all_lanes(float value) { return Lanes{} + value; }

// A NaN becomes `lowest`.
inline Lanes clamped(Lanes values, float lowest, float highest) {
  values = values > lowest ? values : in_all_lanes(lowest);
  return values < highest ? values : in_all_lanes(highest);
}

// The levels are the whole numbers from Lowest to Highest. A code counts from the lowest.
template <int Lowest, int Highest>
struct EvenGrid {
  static constexpr float kLowest = Lowest;
  static constexpr float kHighest = Highest;
  static constexpr float kOuterGap = 1;
  static constexpr bool kIsEven = true;

  // Floats as large as the constant have no fractions.
  static Lanes nearest(Lanes values) { return clamped(values, kLowest, kHighest) + 0x1.8p23F - 0x1.8p23F; }
  static int code(float value) { return static_cast<int>(nearest(in_all_lanes(value))[0]) - Lowest; }
};

// Two levels meet at a multiple of a half, so the nearest is the same all through each half step from -128 on.
struct Iq4HalfSteps {
  std::array<uint8_t, 512> codes{};
  std::array<float, 512> levels{};

  constexpr Iq4HalfSteps() {
    for (int step = 0, code = 0; step < 512; ++step) {
      if (code < 15 && step - 256 >= kIq4Levels.of[code] + kIq4Levels.of[code + 1]) ++code;
      codes[step] = code;
      levels[step] = kIq4Levels.of[code];
    }
  }
};

struct Iq4Grid {
  static constexpr float kLowest = kIq4Levels.of[0];
  static constexpr float kHighest = kIq4Levels.of[15];
  static constexpr float kOuterGap = kIq4Levels.of[1] - kLowest;
  static constexpr bool kIsEven = false;
  static constexpr Iq4HalfSteps kByHalfStep{};

  static auto half_steps(Lanes values) {
    using Indices = int32_t __attribute__((vector_size(16)));
    return __builtin_convertvector(clamped(values * 2 + 256, 0, 511), Indices);
  }
  static Lanes nearest(Lanes values) {
    const auto steps = half_steps(values);
    const auto& levels = kByHalfStep.levels;
    return Lanes{levels[steps[0]], levels[steps[1]], levels[steps[2]], levels[steps[3]]};
  }
  static int code(float value) { return kByHalfStep.codes[half_steps(in_all_lanes(value))[0]]; }
};

// A weight is stored as scale * level + offset.
struct Fit {
  float scale = 0;
  float offset = 0;
  float error = INFINITY;

  void keep_best(Lanes scales, Lanes offsets, Lanes errors) {
    for (int lane = 0; lane < kLanes; ++lane) {
      if (errors[lane] < error) *this = {scales[lane], offsets[lane], errors[lane]};
    }
  }
};

// An error counts more in a weight that is large for its group.
template <class Grid, int Size>
class Group {
 public:
  Group() = default;

  explicit Group(const float* weights) : weights_(weights) {
    const auto [least, most] = std::minmax_element(weights, weights + Size);
    least_ = *least;
    most_ = *most;
    float squares = 0;
    for (int i = 0; i < Size; ++i) squares += weights[i] * weights[i];
    const float inverse = squares > 1e-30F ? Size / squares : 0;
    for (int i = 0; i < Size; ++i) {
      importance_[i] = 1 + weights[i] * weights[i] * inverse;
      total_ += importance_[i];
    }
  }

  // With no offset. The scale's sign turns the longer side of the grid towards the largest weight.
  Fit fit_scale() const {
    const float peak = -least_ > most_ ? least_ : most_;
    Fit best;
    const auto start_from = [&](float end, int count) {
      for (int first = 0; first < count; first += kLanes) {
        const Lanes beyond = 1 - (kLaneNumbers + static_cast<float>(first)) * (Grid::kIsEven ? 0.25F : 0.22F);
        const Lanes scales = peak / (end + beyond * std::copysign(Grid::kOuterGap, end));
        const Sums sums = round(scales, Lanes{});
        const Lanes change = sums.level_misses / sums.level_squares;
        best.keep_best(scales + change, Lanes{}, sums.error - change * sums.level_misses);
      }
    };
    start_from(Grid::kLowest, Grid::kIsEven ? 16 : 8);
    if (!Grid::kIsEven) start_from(Grid::kHighest, 8);
    return best;
  }

  // The grid starts at 0. Its two ends begin a little inside and outside the weights' range.
  Fit fit_scale_and_offset(float highest_offset) const {
    const float least = std::min(least_, highest_offset);
    const float step = (most_ - least) / Grid::kHighest;
    constexpr Lanes kInwards{-0.3F, 0, 0.3F, 0.6F};
    Fit best{step, least};
    const auto start_from = [&](Lanes scales, Lanes offsets) {
      const Sums sums = round(scales, offsets);
      const Lanes spread = sums.level_squares - sums.levels * sums.levels / total_;
      Lanes shift = (sums.misses - (sums.level_misses - sums.levels * sums.misses / total_) / spread * sums.levels);
      shift = shift / total_ < highest_offset - offsets ? shift / total_ : highest_offset - offsets;
      const Lanes change = (sums.level_misses - shift * sums.levels) / sums.level_squares;
      const Lanes shifted_error = sums.error - shift * (2 * sums.misses - shift * total_);
      const Lanes errors = shifted_error - change * change * sums.level_squares;
      best.keep_best(scales + change, offsets + shift, spread > 0.01F ? errors : in_all_lanes(INFINITY));
    };
    for (int i = 0; i < kLanes; ++i) {
      const float bottom = least + kInwards[i] * step;
      start_from((most_ - kInwards * step - bottom) / Grid::kHighest, in_all_lanes(bottom));
    }
    start_from(best.scale * Lanes{1, 1, 0.99F, 1.01F}, best.offset + best.scale * Lanes{-0.05F, 0.05F, 0.1F, -0.1F});
    return best;
  }

  // Of exactly these.
  Lanes errors(Lanes scales, Lanes offsets) const { return round(scales, offsets).error; }

  std::array<uint8_t, Size> codes(float scale, float offset = 0) const {
    const float inverse = scale != 0 ? 1 / scale : 0;
    std::array<uint8_t, Size> result{};
    for (int i = 0; i < Size; ++i) result[i] = Grid::code((weights_[i] - offset) * inverse);
    return result;
  }

 private:
  // Each term is multiplied by its weight's importance. A miss is what rounding takes from a weight.
  struct Sums {
    Lanes levels;
    Lanes level_squares;
    Lanes misses;
    Lanes level_misses;
    Lanes error;  // of the misses' squares
  };

  [[gnu::always_inline]] Sums round(Lanes scales, Lanes offsets) const {
    const Lanes inverses = scales != 0 ? 1 / scales : Lanes{};
    Sums sums{};
    for (int i = 0; i < Size; ++i) {
      const Lanes target = weights_[i] - offsets;
      const Lanes level = Grid::nearest(target * inverses);
      const Lanes miss = target - level * scales;
      sums.levels += importance_[i] * level;
      sums.level_squares += importance_[i] * level * level;
      sums.misses += importance_[i] * miss;
      sums.level_misses += importance_[i] * miss * level;
      sums.error += importance_[i] * miss * miss;
    }
    return sums;
  }

  const float* weights_ = nullptr;
  std::array<float, Size> importance_{};
  float total_ = 0;  // of the importances
  float least_ = 0;
  float most_ = 0;
};

}  // namespace samovar::scale_search
