#include "models/vision/row_bounds.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/remedy.h"

namespace samovar {
namespace {

constexpr size_t kDefaultMaxRows = 4096;  // the tower's buffers are reserved for the largest picture
constexpr size_t kMostRows = 65536;

}  // namespace

RowBounds RowBounds::within(const PictureLimits& limits) const {
  const size_t area = unit * unit;
  RowBounds bounds{unit, min_pixels, std::clamp(max_pixels, area, kDefaultMaxRows * area)};
  if (limits.min_rows) {
    bounds.min_pixels = std::max<size_t>(*limits.min_rows * area, 1);
    bounds.max_pixels = std::max(bounds.max_pixels, bounds.min_pixels);
  }
  if (limits.max_rows) bounds.max_pixels = *limits.max_rows * area;
  bounds.min_pixels = std::min(bounds.min_pixels, bounds.max_pixels);
  return bounds;
}

// The order of the operations is that of transformers' smart_resize, since it decides how they round.
PictureSize RowBounds::fit(PictureSize original, PictureSize wanted) const {
  const size_t pixels = wanted.width * wanted.height;
  if (pixels >= min_pixels && pixels <= max_pixels) return wanted;
  const auto area = static_cast<double>(original.width * original.height);
  const auto units_of = [&](size_t side) {
    const auto length = static_cast<double>(side);
    const double units =
        pixels > max_pixels
            ? std::floor(length / std::sqrt(area / static_cast<double>(max_pixels)) / static_cast<double>(unit))
            : std::ceil(length * std::sqrt(static_cast<double>(min_pixels) / area) / static_cast<double>(unit));
    return std::max<size_t>(static_cast<size_t>(units), 1);
  };
  size_t columns = units_of(original.width);
  size_t lines = units_of(original.height);
  // Rounding up can pass the upper bound, as can a side that is held at one unit.
  while (columns * lines > max_rows()) --(columns > lines ? columns : lines);
  return {columns * unit, lines * unit};
}

void check_picture_limits(const PictureLimits& limits) {
  const std::string too_many = fmt::format("samovar gives a picture at most {} tokens", kMostRows);
  const size_t min_rows = limits.min_rows.value_or(0);
  const size_t max_rows = limits.max_rows.value_or(kMostRows);
  if (max_rows == 0) refuse_max_rows(max_rows, "a picture takes at least one token");
  if (max_rows > kMostRows) refuse_max_rows(max_rows, too_many);
  if (min_rows > max_rows)
    refuse_min_rows(min_rows, limits.max_rows ? fmt::format("the maximum is {}", max_rows) : too_many);
}

void refuse_min_rows(size_t rows, std::string_view reason) {
  fail("{} is {}, but {}.", remedy("--image-min-tokens", "'picture_min_tokens'"), rows, reason);
}

void refuse_max_rows(size_t rows, std::string_view reason) {
  fail("{} is {}, but {}.", remedy("--image-max-tokens", "'picture_max_tokens'"), rows, reason);
}

}  // namespace samovar
