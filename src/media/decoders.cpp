#include "media/decoders.h"

#include <utility>

#include "base/error.h"

namespace samovar {

void refuse_damaged_picture(std::string_view format, std::string_view cause) {
  fail("The picture is a {} file that cannot be read ({}). Save or download it again.", format, cause);
}

Picture lay_on_white(PictureSize size, std::vector<uint8_t> rgba) {
  const size_t count = size.width * size.height;
  uint8_t* bytes = rgba.data();
  for (size_t pixel = 0; pixel < count; ++pixel) {
    const unsigned alpha = bytes[4 * pixel + 3];
    const unsigned white = 255 * (255 - alpha);
    for (size_t channel = 0; channel < 3; ++channel) {
      bytes[3 * pixel + channel] = (bytes[4 * pixel + channel] * alpha + white + 127) / 255;
    }
  }
  rgba.resize(3 * count);
  return {size, std::move(rgba)};
}

}  // namespace samovar
