// A picture in memory, as models take it: upright, opaque, and in 8-bit RGB.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace samovar {

struct PictureSize {
  size_t width = 0;
  size_t height = 0;
  bool operator==(const PictureSize&) const = default;
};

struct Picture {
  PictureSize size;
  std::vector<uint8_t> pixels;  // [line][column][red, green, blue]
};

}  // namespace samovar
