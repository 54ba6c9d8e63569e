// Resizes a picture with antialiasing, to the same bytes as Pillow, which transformers' image processors use.
#pragma once

#include "media/picture.h"

namespace samovar {

enum class ResizeFilter { bilinear, bicubic, lanczos };

Picture resize(const Picture& picture, PictureSize size, ResizeFilter filter);

}  // namespace samovar
