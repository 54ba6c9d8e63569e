// SigLIP, the tower of SmolVLM and Gemma 3: a plain ViT with LayerNorm and learned positions, for square tiles.
#pragma once

#include <vector>

#include "models/vision/tower_builder.h"

namespace samovar {

struct SiglipInput {
  PatchFormat format;
  size_t tile_side;  // in pixels
  Weight positions;  // [patch][width]

  // The tiles that cover each picture, line after line. The pictures' sides are multiples of a tile's.
  std::vector<RowGrid> tiles_of(const std::vector<const Picture*>& pictures) const;
};

// Fills in the tower's plan, the sizes of a tile, and the merging of `merge_side` x `merge_side` patches.
SiglipInput describe_siglip(TowerBuilder& tower, ResizeFilter usual_filter, size_t merge_side, Merging merging,
                            VisionModel& vision);

void add_siglip_aliases(Family& names, std::string_view module);

}  // namespace samovar
