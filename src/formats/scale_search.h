// Finds the scale and offset that minimize the weighted squared error of quantizing a group of weights (a block or a
// sub-block). A Grid is the set of levels that a weight can be rounded to.
//
// The error has many local minima: it is piecewise quadratic, with a new piece wherever a weight moves to another
// level. So several starting points are tried, one in each SIMD lane. Each rounds the group once, and is then refined
// by least squares with those levels held fixed. The refined candidate with the least error wins.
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

inline Lanes broadcast(float value) { return Lanes{} + value; }

// A NaN becomes `lowest`.
inline Lanes clamped(Lanes values, float lowest, float highest) {
  values = values > lowest ? values : broadcast(lowest);
  return values < highest ? values : broadcast(highest);
}

// Uniform levels: the integers from Lowest to Highest. A weight's code is its level minus Lowest.
template <int Lowest, int Highest>
struct UniformGrid {
  static constexpr float kLowest = Lowest;
  static constexpr float kHighest = Highest;
  static constexpr float kOuterGap = 1;
  static constexpr bool kIsUniform = true;

  // Floats near 1.5 * 2^23 have no fractional bits, so adding and subtracting it rounds to the nearest integer.
  static Lanes nearest(Lanes values) { return clamped(values, kLowest, kHighest) + 0x1.8p23F - 0x1.8p23F; }
  static int code(float value) { return static_cast<int>(nearest(broadcast(value))[0]) - Lowest; }
};

// A lookup table of the nearest IQ4 level. The midpoint between two levels is a multiple of 0.5, so the nearest level
// is constant within each of the 512 half steps from -128 to 128.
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

// The 16 non-uniform levels of IQ4_NL and IQ4_XS.
struct Iq4Grid {
  static constexpr float kLowest = kIq4Levels.of[0];
  static constexpr float kHighest = kIq4Levels.of[15];
  static constexpr float kOuterGap = kIq4Levels.of[1] - kLowest;
  static constexpr bool kIsUniform = false;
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
  static int code(float value) { return kByHalfStep.codes[half_steps(broadcast(value))[0]]; }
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

// The weights that share one scale. A weight's error is multiplied by its importance, 1 + weight^2 / (the group's mean
// square), so large weights count more.
template <class Grid, int Size>
class Group {
 public:
  Group() = default;

  explicit Group(const float* weights) : weights_(weights) {
    const auto [least, most] = std::minmax_element(weights, weights + Size);
    min_ = *least;
    max_ = *most;
    float squares = 0;
    for (int i = 0; i < Size; ++i) squares += weights[i] * weights[i];
    const float inverse = squares > 1e-30F ? Size / squares : 0;
    for (int i = 0; i < Size; ++i) {
      importance_[i] = 1 + weights[i] * weights[i] * inverse;
      total_importance_ += importance_[i];
    }
  }

  // Symmetric quantization, with no offset. The grid reaches further below zero than above, so the scale's sign is
  // chosen to put the largest weight on that side. For a non-uniform grid, both signs are tried.
  Fit fit_scale() const {
    const float peak = -min_ > max_ ? min_ : max_;
    Fit best;
    const auto start_from = [&](float end, int count) {
      for (int first = 0; first < count; first += kLanes) {
        const Lanes beyond = 1 - (kLaneNumbers + static_cast<float>(first)) * (Grid::kIsUniform ? 0.25F : 0.22F);
        const Lanes scales = peak / (end + beyond * std::copysign(Grid::kOuterGap, end));
        const Sums sums = round(scales, Lanes{});
        const Lanes change = sums.level_residuals / sums.level_squares;
        best.keep_best(scales + change, Lanes{}, sums.error - change * sums.level_residuals);
      }
    };
    start_from(Grid::kLowest, Grid::kIsUniform ? 16 : 8);
    if (!Grid::kIsUniform) start_from(Grid::kHighest, 8);
    return best;
  }

  // Asymmetric quantization, for a grid that starts at 0. The starting points put the grid's two ends slightly inside
  // and outside the weights' range. The offset is at most `highest_offset`.
  Fit fit_scale_and_offset(float highest_offset) const {
    const float least = std::min(min_, highest_offset);
    const float step = (max_ - least) / Grid::kHighest;
    constexpr Lanes kInwards{-0.3F, 0, 0.3F, 0.6F};
    Fit best{step, least};
    const auto start_from = [&](Lanes scales, Lanes offsets) {
      const Sums sums = round(scales, offsets);
      const Lanes spread = sums.level_squares - sums.levels * sums.levels / total_importance_;
      Lanes shift = (sums.residuals -
                     (sums.level_residuals - sums.levels * sums.residuals / total_importance_) / spread * sums.levels);
      shift =
          shift / total_importance_ < highest_offset - offsets ? shift / total_importance_ : highest_offset - offsets;
      const Lanes change = (sums.level_residuals - shift * sums.levels) / sums.level_squares;
      const Lanes shifted_error = sums.error - shift * (2 * sums.residuals - shift * total_importance_);
      const Lanes errors = shifted_error - change * change * sums.level_squares;
      best.keep_best(scales + change, offsets + shift, spread > 0.01F ? errors : broadcast(INFINITY));
    };
    for (int i = 0; i < kLanes; ++i) {
      const float bottom = least + kInwards[i] * step;
      start_from((max_ - kInwards * step - bottom) / Grid::kHighest, broadcast(bottom));
    }
    start_from(best.scale * Lanes{1, 1, 0.99F, 1.01F}, best.offset + best.scale * Lanes{-0.05F, 0.05F, 0.1F, -0.1F});
    return best;
  }

  // The errors of exactly these scales and offsets, without refining them.
  Lanes errors(Lanes scales, Lanes offsets) const { return round(scales, offsets).error; }

  std::array<uint8_t, Size> codes(float scale, float offset = 0) const {
    const float inverse = scale != 0 ? 1 / scale : 0;
    std::array<uint8_t, Size> result{};
    for (int i = 0; i < Size; ++i) result[i] = Grid::code((weights_[i] - offset) * inverse);
    return result;
  }

 private:
  // The sums that least squares needs, each term multiplied by its weight's importance. A residual is a weight minus
  // its quantized value.
  struct Sums {
    Lanes levels;
    Lanes level_squares;
    Lanes residuals;
    Lanes level_residuals;
    Lanes error;  // the sum of squared residuals
  };

  [[gnu::always_inline]] Sums round(Lanes scales, Lanes offsets) const {
    const Lanes inverses = scales != 0 ? 1 / scales : Lanes{};
    Sums sums{};
    for (int i = 0; i < Size; ++i) {
      const Lanes target = weights_[i] - offsets;
      const Lanes level = Grid::nearest(target * inverses);
      const Lanes residual = target - level * scales;
      sums.levels += importance_[i] * level;
      sums.level_squares += importance_[i] * level * level;
      sums.residuals += importance_[i] * residual;
      sums.level_residuals += importance_[i] * residual * level;
      sums.error += importance_[i] * residual * residual;
    }
    return sums;
  }

  const float* weights_ = nullptr;
  std::array<float, Size> importance_{};
  float total_importance_ = 0;  // of the importances
  float min_ = 0;
  float max_ = 0;
};

}  // namespace samovar::scale_search
