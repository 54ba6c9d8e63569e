// Reads JPEG, PNG, WebP and GIF files. The result is what transformers makes of them: turned as the EXIF data
// says, with transparency laid on white, and of an animation only the first frame.
#pragma once

#include <string_view>

#include "media/picture.h"

namespace samovar {

constexpr size_t kMaxPicturePixels = size_t{1} << 26;  // 8,192 x 8,192
constexpr size_t kMaxPictureSide = 65535;
// The most memory that decoding takes: RGBA pixels, and a copy of them in RGB while they are turned upright. Some kinds
// of file need more for each pixel, and so may have fewer.
constexpr size_t kMaxDecodingBytes = kMaxPicturePixels * (4 + 3);

// Throws an Error for a file of another format, a damaged one, or one with too many pixels. The last is known from the
// header, before anything large is allocated. The message is a sentence about "The picture".
Picture decode_picture(std::string_view file);

// Throws if decode_picture() would. It is faster, and holds only a line of a PNG or a baseline JPEG file at a time.
void check_picture(std::string_view file);

// The upright size, from the header alone. Throws as decode_picture() does, though not for damage further on.
PictureSize size_of_picture(std::string_view file);

}  // namespace samovar
