#include "models/vision/vision_families.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "base/remedy.h"
#include "models/vision/tower_builder.h"

namespace samovar {
namespace {

const std::vector<TowerFamily>& all_towers() {
  static const std::vector<TowerFamily> kTowers{smolvlm_tower(),        gemma3_tower(),   gemma4_tower(),
                                                gemma4_unified_tower(), qwen3_vl_tower(), pixtral_tower()};
  return kTowers;
}

// Null if the folder's model is of no known kind, or was saved without its tower.
const TowerFamily* tower_in_folder(const Checkpoint& folder) {
  const std::string type = folder.settings().text("model_type").value_or("");
  const auto found = std::ranges::find_if(all_towers(), [&](const TowerFamily& tower) {
    return std::ranges::count(tower.names.model_types, type) > 0 &&
           TensorFinder(folder, tower.names, 0).has({.stem = "v.patch_embd", .suffix = "weight"});
  });
  return found == all_towers().end() ? nullptr : &*found;
}

const TowerFamily& tower_family_of(const Checkpoint& checkpoint) {
  const Settings& settings = checkpoint.settings();
  if (!has_vision_tower(checkpoint)) {
    fail("{} holds no vision tower that samovar can run. Give {} the model's mmproj file.", settings.source(),
         remedy("--mmproj", "'mmproj'"));
  }
  if (checkpoint.format() != CheckpointFormat::gguf) return *tower_in_folder(checkpoint);
  // A file that also has a tower for sound names the kind of each.
  const std::string kind =
      settings.text("clip.vision.projector_type").value_or(settings.text("clip.projector_type").value_or("mlp"));
  std::vector<std::string_view> known;
  for (const TowerFamily& tower : all_towers()) {
    if (tower.kind == kind) return tower;
    known.push_back(tower.kind);
  }
  fail("{} is a projector of the type '{:.80}', which samovar cannot run. It runs {}.", settings.source(), kind,
       fmt::join(known, ", "));
}

}  // namespace

bool has_vision_tower(const Checkpoint& checkpoint) {
  if (checkpoint.format() != CheckpointFormat::gguf) return tower_in_folder(checkpoint) != nullptr;
  const Settings& metadata = checkpoint.settings();
  return metadata.text("general.architecture") == "clip" && metadata.flag("clip.has_vision_encoder") == true;
}

VisionModel describe_vision(const Checkpoint& tower, const Checkpoint& model, const DescribeOptions& options,
                            const PictureLimits& limits) {
  return TowerBuilder(tower, model, tower_family_of(tower), options, limits, nullptr).describe();
}

GgufView view_as_mmproj(const Checkpoint& folder) {
  GgufView view;
  TowerBuilder(folder, folder, tower_family_of(folder), {.ignores_unknown = true}, {}, &view).describe();
  return view;
}

}  // namespace samovar
