#include "models/blocks/sliding_window.h"

#include <algorithm>

namespace samovar {
namespace {

constexpr std::string_view kWindowPattern = "attention.sliding_window_pattern";

// Without layer_types, Gemma 3's older files give a period, and Qwen's give the first layer that has a window.
Settings::Integers sliding_layers_in_config(const ModelSettings& settings, size_t layer_count, size_t period) {
  if (auto listed = layers_of_type(settings, "sliding_attention")) return std::move(*listed);
  if (settings.config().has("sliding_window_pattern")) period = settings.config_size("sliding_window_pattern");
  Settings::Integers sliding = periodic_layers(layer_count, period);
  const int64_t first = settings.config().integer("max_window_layers").value_or(0);
  std::fill_n(sliding.begin(), std::clamp<int64_t>(first, 0, std::ssize(sliding)), 0);
  return sliding;
}

}  // namespace

SlidingWindows read_sliding_windows(ModelBuilder& model, size_t period) {
  ModelSettings& settings = model.settings();
  SlidingWindows windows(model.layers().size());
  if (settings.config().flag("use_sliding_window") == false || settings.config().text("model_type") == "llama" ||
      settings.count("attention.sliding_window") == 0) {
    return windows;
  }
  const size_t size = settings.size("attention.sliding_window");
  if (period == 0 && size < settings.size("context_length")) settings.mark_extension("attention.sliding_window", false);

  if (!settings.from_gguf() && !settings.has(kWindowPattern)) {
    const Settings::Integers sliding = sliding_layers_in_config(settings, windows.size(), period);
    settings.derive(kWindowPattern, sliding);
    settings.mark_extension(kWindowPattern, sliding == periodic_layers(windows.size(), period));
  }
  const bool is_listed = settings.is_list(kWindowPattern);
  if (!is_listed && settings.has(kWindowPattern)) period = settings.count(kWindowPattern);
  const Settings::Integers periodic = periodic_layers(windows.size(), period);
  for (size_t layer = 0; layer < windows.size(); ++layer) {
    if (is_listed ? settings.count_at(kWindowPattern, layer) != 0 : periodic[layer] != 0) windows[layer] = size;
  }
  return windows;
}

Settings::Integers periodic_layers(size_t layer_count, size_t period) {
  Settings::Integers layers(layer_count, 1);
  for (size_t end = period; period > 0 && end <= layer_count; end += period) layers[end - 1] = 0;
  return layers;
}

std::optional<Settings::Integers> layers_of_type(const ModelSettings& settings, std::string_view kind) {
  const Settings::Texts* kinds = settings.config().texts("layer_types");
  if (kinds == nullptr) return {};
  if (kinds->size() != settings.block_count()) settings.refuse("layer_types", "does not list every layer");
  Settings::Integers layers;
  for (const std::string& listed : *kinds) {
    if (listed != kind && listed != "full_attention") {
      settings.refuse("layer_types", fmt::format("has '{}', which is not supported in this family", listed));
    }
    layers.push_back(listed == kind ? 1 : 0);
  }
  return layers;
}

}  // namespace samovar
