#include "library/handles.h"

#include "library/arguments.h"

namespace samovar::library {
namespace {

constexpr size_t kDefaultParallel = 16;
constexpr size_t kMaxConcurrency = 1024;  // the limit for `threads` and `parallel`

size_t count_or(size_t count, size_t fallback, size_t limit, std::string_view name) {
  if (count > limit) refuse("'{}' is {}, and may be at most {}.", name, count, limit);
  return count == 0 ? fallback : count;
}

BlockType quantized_type(std::string_view name) {
  if (name != "q8_0" && name != "q4_0") refuse("'quantize' must be q8_0 or q4_0, not '{}'.", name);
  return name == "q8_0" ? BlockType::q8_0 : BlockType::q4_0;
}

Pooling pooling_named(std::string_view name) {
  if (name == "mean") return Pooling::mean;
  if (name == "cls") return Pooling::cls;
  if (name != "last") refuse("'pooling' must be mean, cls or last, not '{}'.", name);
  return Pooling::last;
}

VisionOptions vision_options_of(const samovar_model_options& given) {
  VisionOptions vision{.is_on = given.no_pictures == 0, .is_required = given.mmproj != nullptr};
  if (given.mmproj != nullptr && !vision.is_on) refuse("With 'no_pictures', leave 'mmproj' NULL.");
  if (given.mmproj != nullptr) vision.projector = given.mmproj;
  if (given.picture_min_tokens > 0)
    vision.limits.min_rows = count_or(given.picture_min_tokens, 0, INT32_MAX, "picture_min_tokens");
  if (given.picture_max_tokens > 0)
    vision.limits.max_rows = count_or(given.picture_max_tokens, 0, INT32_MAX, "picture_max_tokens");
  if (given.picture_min_tokens > vision.limits.max_rows.value_or(SIZE_MAX))
    refuse("'picture_min_tokens' must not be more than 'picture_max_tokens'.");
  return vision;
}

ModelOptions model_options_of(const samovar_model_options& given) {
  ModelOptions options{.prediction = Prediction::automatic, .vision = vision_options_of(given), .purpose = {}};
  options.thread_count = count_or(given.threads, options.thread_count, kMaxConcurrency, "threads");
  options.parallel = count_or(given.parallel, kDefaultParallel, kMaxConcurrency, "parallel");
  if (given.context > 0) options.memory.context = count_or(given.context, 0, INT32_MAX, "context");
  if (given.memory > 0) options.memory.budget = given.memory;
  if (given.quantize != nullptr) options.quantize = quantized_type(given.quantize);
  if (given.pooling != nullptr) options.purpose.pooling = pooling_named(given.pooling);
  if (given.device != nullptr) options.device.names = given.device;
  if (given.gpu_layers > 0) options.device.layers = given.gpu_layers;
  options.ignores_unknown = given.ignore_unknown != 0;
  errors_as_bad_argument([&] {
    if (given.key_type != nullptr) options.cache.key_type = cache_type_named(given.key_type);
    if (given.value_type != nullptr) options.cache.value_type = cache_type_named(given.value_type);
  });
  return options;
}

ChatTemplate template_for(const Model& model, const char* file) {
  if (!model.pooling()) {
    using File = std::optional<std::filesystem::path>;
    return ChatTemplate::load(model.checkpoint(), file == nullptr ? File() : File(file));
  }
  if (file != nullptr) refuse("A model that embeds has no use for 'chat_template_file'. Leave it NULL.");
  return ChatTemplate::plain_transcript();
}

// The engine runs only while some call waits for it. So it does not prefill next turns in the background, and it pauses
// while its only caller is inside a callback.
ServiceSetup setup_of(const char* path, const samovar_model_options& given) {
  return {.name = name_of_model_at(path),
          .template_of = [&given](const Model& model) { return template_for(model, given.chat_template_file); },
          .defaults_of =
              [](const Model& model) { return ModelDefaults{.params = model.make_request({}), .pre_encodes = false}; },
          .pacing = Pacing::on_demand};
}

}  // namespace
}  // namespace samovar::library

samovar_model::samovar_model(const char* path, const samovar_model_options& options)
    : service(path, samovar::library::model_options_of(options), samovar::library::setup_of(path, options)) {
  service.start();
}
