// Works out which part of a matrix each number of its scale tensor belongs to.
#pragma once

#include "formats/settings.h"
#include "plan/weight.h"

namespace samovar {

// One scale for the tensor, for each expert, for each row, or for each block of the size that `settings` name. Throws
// if the shapes fit none of these.
TileScales tile_scales(const Tensor& scales, const Tensor& matrix, const Settings& settings);

}  // namespace samovar
