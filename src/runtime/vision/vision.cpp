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
    describe(model, options);
  } catch (const Error& error) {
    if (options.vision.is_required) throw;
    leave_out(error.what());
  }
}

void Vision::describe(const Checkpoint& model, const ModelOptions& options) {
  if (pooling_of(model, options.purpose)) fail("A model that embeds or reranks takes only text.");
  if (options.ranks.link || options.device.split == DeviceOptions::Split::tensor) {
    fail("Pictures do not work in a model that is split among ranks or by tensor. Leave out {}.",
         options.ranks.link ? "mpirun" : "-sm tensor");
  }
  if (options.vision.projector) file_ = std::make_unique<Checkpoint>(Checkpoint::open(*options.vision.projector));
  // A tower is small and compute-bound, so fewer than 8 bits would save little and cost much of what it sees.
  const DescribeOptions choices{.quantize = options.quantize ? std::optional(BlockType::q8_0) : std::nullopt,
                                .ignores_unknown = options.ignores_unknown};
  model_ = describe_vision(file_ ? *file_ : model, model, choices, options.vision.limits);
  // The tower has one small KV cache, so a narrower type than f16 would save nothing.
  if (options.cache.key_type != CacheType::f32 || options.cache.value_type != CacheType::f32) return;
  for (KvCache& kv_cache : model_->tower.kv_caches) kv_cache.keys.type = kv_cache.values.type = CacheType::f32;
}

void Vision::leave_out(const std::string& cause) {
  model_.reset();
  absence_ = fmt::format("The model's vision tower is left out. {}", cause);
  is_left_out_ = true;
}

}  // namespace samovar
