// A resize is two passes, one along each axis, with bytes in between. Each new pixel is a weighted sum of a run of old
// ones, in fixed point. The weights, the rounding and the order of the passes all show in the result, and are Pillow's.
#include "media/resize.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numbers>
#include <numeric>

#include "base/error.h"

namespace samovar {
namespace {

constexpr int kWeightBits = 22;      // after the point
constexpr size_t kBlockPixels = 16;  // summed side by side, in vector lanes
constexpr size_t kBlockBytes = 3 * kBlockPixels;

double triangle(double x) { return std::max(1 - std::abs(x), 0.0); }

// Keys' cubic, with a = -1/2.
double cubic(double x) {
  x = std::abs(x);
  if (x < 1) return (1.5 * x - 2.5) * x * x + 1;
  return x < 2 ? (((x - 5) * x + 8) * x - 4) * -0.5 : 0;
}

double sinc(double x) { return x == 0 ? 1 : std::sin(x * std::numbers::pi) / (x * std::numbers::pi); }

double lanczos3(double x) { return std::abs(x) < 3 ? sinc(x) * sinc(x / 3) : 0; }

struct FilterShape {
  double (*at)(double distance);
  double radius;
};

FilterShape shape_of(ResizeFilter filter) {
  if (filter == ResizeFilter::bilinear) return {triangle, 1};
  if (filter == ResizeFilter::bicubic) return {cubic, 2};
  return {lanczos3, 3};
}

// The old pixels along one axis that make a new one.
struct Taps {
  size_t first = 0;
  std::vector<int32_t> weights;
};

std::vector<Taps> taps_for(size_t old_length, size_t new_length, FilterShape filter) {
  const double scale = static_cast<double>(old_length) / static_cast<double>(new_length);
  const double stretch = std::max(scale, 1.0);  // a wider filter is what antialiases
  const double radius = filter.radius * stretch;
  std::vector<Taps> all(new_length);
  std::vector<double> weights;
  for (size_t index = 0; index < new_length; ++index) {
    const double center = (static_cast<double>(index) + 0.5) * scale;
    const auto first = static_cast<size_t>(std::max(std::floor(center - radius + 0.5), 0.0));
    const size_t end = std::min(static_cast<size_t>(std::floor(center + radius + 0.5)), old_length);
    weights.clear();
    for (size_t old = first; old < end; ++old) {
      weights.push_back(filter.at((static_cast<double>(old) - center + 0.5) * (1 / stretch)));
    }
    const double total = std::accumulate(weights.begin(), weights.end(), 0.0);
    all[index].first = first;
    all[index].weights.reserve(weights.size());
    for (const double weight : weights) {
      all[index].weights.push_back(static_cast<int32_t>(std::lround(weight / total * (1 << kWeightBits))));
    }
  }
  return all;
}

// Sums kBytes from each of the lines that `taps` names. The loops have a fixed length, so that they are vectorized.
template <size_t kBytes>
void sum_lines(const uint8_t* lines, size_t line_bytes, const Taps& taps, uint8_t* __restrict sum) {
  int32_t totals[kBytes];
  for (int32_t& total : totals) total = 1 << (kWeightBits - 1);
  const uint8_t* first_line = lines + taps.first * line_bytes;
  for (size_t tap = 0; tap < taps.weights.size(); ++tap) {
    const uint8_t* line = first_line + tap * line_bytes;
    const int32_t weight = taps.weights[tap];
    for (size_t byte = 0; byte < kBytes; ++byte) totals[byte] += line[byte] * weight;
  }
  for (size_t byte = 0; byte < kBytes; ++byte) {
    sum[byte] = std::clamp<int16_t>(static_cast<int16_t>(totals[byte] >> kWeightBits), 0, 255);
  }
}

Picture with_height(const Picture& picture, size_t height, FilterShape filter) {
  const size_t line_bytes = 3 * picture.size.width;
  Picture resized{{picture.size.width, height}, std::vector<uint8_t>(line_bytes * height)};
  const uint8_t* from = picture.pixels.data();
  uint8_t* line = resized.pixels.data();
  for (const Taps& taps : taps_for(picture.size.height, height, filter)) {
    size_t at = 0;
    for (; at + kBlockBytes <= line_bytes; at += kBlockBytes) {
      sum_lines<kBlockBytes>(from + at, line_bytes, taps, line + at);
    }
    for (; at < line_bytes; at += 3) sum_lines<3>(from + at, line_bytes, taps, line + at);
    line += line_bytes;
  }
  return resized;
}

// A band of lines is transposed, so that its columns can be summed as lines are.
Picture with_width(const Picture& picture, size_t width, FilterShape filter) {
  const auto [old_width, height] = picture.size;
  const std::vector<Taps> taps = taps_for(old_width, width, filter);
  Picture resized{{width, height}, std::vector<uint8_t>(3 * width * height)};
  std::vector<uint8_t> band(old_width * kBlockBytes);  // [column][line][red, green, blue]
  uint8_t* columns = band.data();
  for (size_t top = 0; top < height; top += kBlockPixels) {
    const size_t lines = std::min(kBlockPixels, height - top);
    const uint8_t* from = &picture.pixels[3 * top * old_width];
    uint8_t* to = &resized.pixels[3 * top * width];
    for (size_t x = 0; x < old_width; ++x) {
      for (size_t y = 0; y < lines; ++y)
        std::memcpy(columns + x * kBlockBytes + 3 * y, from + 3 * (y * old_width + x), 3);
    }
    for (size_t x = 0; x < width; ++x) {
      uint8_t column[kBlockBytes];
      sum_lines<kBlockBytes>(columns, kBlockBytes, taps[x], column);
      for (size_t y = 0; y < lines; ++y) std::memcpy(to + 3 * (y * width + x), column + 3 * y, 3);
    }
  }
  return resized;
}

}  // namespace

Picture resize(const Picture& picture, PictureSize size, ResizeFilter filter) {
  const PictureSize old = picture.size;
  ensure(std::min({old.width, old.height, size.width, size.height}) > 0, "a picture has pixels");
  const FilterShape shape = shape_of(filter);
  if (size == old) return picture;
  if (size.width == old.width) return with_height(picture, size.height, shape);
  if (size.height == old.height) return with_width(picture, size.width, shape);
  // The height comes first if it shrinks, and by more than twice as many pixels as the width does.
  if (size.height < old.height && old.height - size.height + 2 * size.width > 2 * old.width) {
    return with_width(with_height(picture, size.height, shape), size.width, shape);
  }
  return with_height(with_width(picture, size.width, shape), size.height, shape);
}

}  // namespace samovar
