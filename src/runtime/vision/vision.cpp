#include "runtime/vision/vision.h"

#include "base/remedy.h"
#include "models/families.h"
#include "models/vision/vision_families.h"

namespace samovar {

Vision::Vision(const Checkpoint& model, const ModelOptions& options) {
  if (!options.vision.is_on) {
    absence_ = fmt::format("Pictures are turned off. {}",
                           remedy("Start samovar without --no-mmproj.", "Load the model without 'no_pictures'."));
    return;
  }
  if (!options.vision.projector && !has_vision_tower(model)) {
    absence_ = "This model has no vision tower.";
    if (model.format() == CheckpointFormat::gguf)
      absence_ += fmt::format(" If it comes with an mmproj file, name that with {}.", remedy("--mmproj", "'mmproj'"));
    if (options.vision.is_required) throw Error(absence_);
    return;
  }
  try {
    open(model, options);
  } catch (const Error& error) {
    if (options.vision.is_required) throw;
    leave_out(error.what());
  }
}

void Vision::open(const Checkpoint& model, const ModelOptions& options) {
  if (pooling_of(model, options.purpose)) fail("A model that embeds or reranks takes only text.");
  if (options.ranks.link || options.device.split == DeviceOptions::Split::tensor) {
    fail("Pictures do not work in a model that is split among ranks or by tensor. Leave out {}.",
         options.ranks.link ? "mpirun" : "-sm tensor");
  }
  if (options.vision.projector) file_ = std::make_unique<Checkpoint>(Checkpoint::open(*options.vision.projector));
  model_ = describe(model, options, options.vision.limits);
}

VisionModel Vision::describe(const Checkpoint& model, const ModelOptions& options, const PictureLimits& limits) const {
  // A tower is small and compute-bound, so fewer than 8 bits would save little and cost much of what it sees.
  const DescribeOptions choices{.quantize = options.quantize ? std::optional(BlockType::q8_0) : std::nullopt,
                                .ignores_unknown = options.ignores_unknown};
  VisionModel vision = describe_vision(file_ ? *file_ : model, model, choices, limits);
  // The tower has one small KV cache, so a narrower type than f16 would save nothing.
  if (options.cache.key_type == CacheType::f32 && options.cache.value_type == CacheType::f32) {
    for (KvCache& kv_cache : vision.tower.kv_caches) kv_cache.keys.type = kv_cache.values.type = CacheType::f32;
  }
  return vision;
}

VisionModel Vision::with_max_rows(const Checkpoint& model, const ModelOptions& options, size_t max_rows) const {
  return describe(model, options, {options.vision.limits.min_rows, max_rows});
}

void Vision::shrink_to(VisionModel smaller) {
  warning_ = fmt::format("The memory is short, so a picture gets at most {} tokens. {} allows more.",
                         smaller.max_tile_rows, remedy("--image-max-tokens", "'picture_max_tokens'"));
  model_ = std::move(smaller);
}

void Vision::leave_out(const std::string& cause) {
  model_.reset();
  absence_ = fmt::format("The model's vision tower is left out. {}", cause);
  warning_ = absence_;
}

}  // namespace samovar
