#include "runtime/vision/tower_placement.h"

#include <algorithm>

#include "media/picture_file.h"
#include "runtime/placement/backend_factory.h"
#include "runtime/placement/model_footprints.h"

namespace samovar {
namespace {

// The rows that are kept for reuse: so many, within so many bytes, and at least those of a few of the largest tiles.
constexpr size_t kCachedRows = 32768;
constexpr size_t kCachedRowBytes = 256 * kMiB;
constexpr size_t kLeastCachedTiles = 2;

PlacedPlan place(const Plan& plan, size_t rows, const std::optional<Gpu>& gpu) {
  Offload offload = Offload::on_cpu(plan);
  if (gpu) {
    offload.gpus = {{*gpu, 0, offload.layer_count, offload.layer_count}};
    offload.layers = offload.layer_count;
    std::ranges::fill(offload.placement, device_side(0));
  }
  return {plan, {.rows = rows, .outputs = rows, .context = rows, .pages = pages_for(rows)}, std::move(offload)};
}

}  // namespace

std::vector<PlacedPlan> place_tower(const VisionModel& vision, const std::optional<Gpu>& gpu) {
  std::vector<PlacedPlan> plans{place(vision.tower, vision.max_patches, gpu)};
  if (vision.projector) plans.push_back(place(*vision.projector, vision.max_tile_rows, gpu));
  return plans;
}

size_t media_cache_bytes(const VisionModel& vision) {
  const size_t row_bytes = vision.row_width() * sizeof(float);
  return std::max(std::min(kCachedRows * row_bytes, kCachedRowBytes),
                  kLeastCachedTiles * vision.max_tile_rows * row_bytes);
}

// The memory for decoding later holds the picture, its resized copy and its tiles.
Footprints tower_footprints(const VisionModel& vision, const std::optional<Gpu>& gpu, const ModelOptions& options) {
  Footprints all{.cpu = {.scratch = media_cache_bytes(vision) + kMaxDecodingBytes}};
  for (const auto& [plan, limits, offload] : place_tower(vision, gpu)) {
    add_footprints(footprints_without_pool(plan, limits, offload, options), all);
    all.cpu.scratch += limits.rows * (plan.media_width + plan.output_width()) * sizeof(float);
  }
  return all;
}

}  // namespace samovar
