// Where a vision tower runs, and the memory that it takes. The tower and its projector lie whole on one device.
#pragma once

#include <optional>
#include <vector>

#include "models/vision/vision_model.h"
#include "runtime/model_options.h"

namespace samovar {

// The tower or the projector. One step takes a whole tile.
struct PlacedPlan {
  const Plan& plan;
  BackendLimits limits;
  Offload offload;
};

// The tower, and then the projector if there is one. They run on the CPU unless a GPU is given.
std::vector<PlacedPlan> place_tower(const VisionModel& vision, const std::optional<Gpu>& gpu);

// The bytes that the engine may hold as rows of pictures.
size_t media_cache_bytes(const VisionModel& vision);

// All that pictures take once the first has come. Everything but the weights counts as scratch.
Footprints tower_footprints(const VisionModel& vision, const std::optional<Gpu>& gpu, const ModelOptions& options);

}  // namespace samovar
