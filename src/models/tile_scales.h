// Works out the granularity of a scaled matrix, such as an FP8 one: which tile of it each scale applies to.
#pragma once

#include "formats/settings.h"
#include "plan/weight.h"

namespace samovar {

// Recognizes one scale per tensor, per expert, per row, or per block of a size that `settings` state. Throws if the
// shapes fit none of these.
TileScales tile_scales(const Tensor& scales, const Tensor& matrix, const Settings& settings);

}  // namespace samovar
