// Cameras store a picture as the sensor saw it, and note how it must be turned.
#pragma once

#include <string_view>

#include "media/picture.h"

namespace samovar {

// Parts of a picture's file. Each is empty if the file has none.
struct PictureMetadata {
  std::string_view exif;
  std::string_view xmp;
};

constexpr std::string_view kExifPrefix("Exif\0\0", 6);

// How to walk through the stored picture to get the upright one.
struct Orientation {
  bool swaps_axes = false;  // a stored column becomes a line
  bool from_right = false;
  bool from_bottom = false;
  bool operator==(const Orientation&) const = default;
};

// EXIF data comes before XMP. A picture whose metadata is damaged counts as upright, as it does in viewers.
Orientation orientation_in(const PictureMetadata& metadata);

PictureSize upright(PictureSize stored, Orientation orientation);
Picture upright(Picture stored, Orientation orientation);

}  // namespace samovar
