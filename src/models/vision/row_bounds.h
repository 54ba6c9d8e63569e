// Keeps the number of a picture's rows within the model's bounds and the user's.
#pragma once

#include <string>
#include <string_view>

#include "models/vision/vision_model.h"

namespace samovar {

// For a model that takes pictures at any resolution.
struct RowBounds {
  size_t unit;  // the side of the square of pixels that becomes one row
  size_t min_pixels;
  size_t max_pixels;

  // The user's limits replace the model's own. Without one, a picture gets at most 4,096 rows.
  RowBounds within(const PictureLimits& limits) const;

  size_t max_rows() const { return max_pixels / (unit * unit); }
  // `wanted` if it is within the bounds. Otherwise whole units in the shape of `original`, near the bound that it
  // broke.
  PictureSize fit(PictureSize original, PictureSize wanted) const;
};

// Throws if the limits contradict each other, or are beyond what any tower takes.
void check_picture_limits(const PictureLimits& limits);

// These throw "--image-min-tokens is N, but <reason>."
[[noreturn]] void refuse_min_rows(size_t rows, std::string_view reason);
[[noreturn]] void refuse_max_rows(size_t rows, std::string_view reason);

}  // namespace samovar
