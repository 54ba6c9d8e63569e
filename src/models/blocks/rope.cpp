#include "models/blocks/rope.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace samovar {
namespace {

constexpr double kTwoPi = 2 * std::numbers::pi;
constexpr float kNoRotationDivisor = 1e30F;    // GGUF's divisor for a pair that is not rotated
constexpr double kMaxScaledContext = 1 << 24;  // in tokens

// What each frequency is divided by, [rope_dim / 2] each; empty for no division. GGUF files store Llama 3's scaling,
// proportional RoPE and LongRoPE in this form, as tensors.
struct FrequencyDivisors {
  std::vector<float> standard;
  std::vector<float> long_context;  // LongRoPE's long factors
};

std::vector<double> unscaled_frequencies(const ModelSettings& settings, double base, size_t size) {
  if (size % 2 != 0 || size == 0) settings.refuse("attention.key_length", "leaves RoPE no whole pairs to turn");
  std::vector<double> frequencies;
  for (size_t i = 0; i < size; i += 2) {
    frequencies.push_back(std::pow(base, -static_cast<double>(i) / static_cast<double>(size)));
  }
  return frequencies;
}

double original_context(const ModelSettings& settings) {
  return static_cast<double>(settings.size("rope.scaling.original_context_length", settings.size("context_length")));
}

std::optional<double> config_real(const ModelSettings& settings, std::string_view key) {
  return settings.config_to_read(key).real(key);
}

std::string config_rope_type(const ModelSettings& settings, std::string_view key = "rope_parameters.rope_type") {
  return settings.config_to_read(key).text(key).value_or("default");
}

double config_number(const ModelSettings& settings, std::string_view name, std::optional<double> fallback = {}) {
  const std::string key = fmt::format("rope_parameters.{}", name);
  const std::optional<double> value = settings.config().has(key) ? config_real(settings, key) : fallback;
  if (!value) settings.config().fail_missing(key);
  if (*value < 1e-20 || *value > 1e20) settings.refuse(key, fmt::format("is {:g}, which is out of range", *value));
  return *value;
}

double context_factor(const ModelSettings& settings) {
  return config_number(settings, "factor",
                       static_cast<double>(settings.size("context_length")) / original_context(settings));
}

double partial_rotary_factor(const ModelSettings& settings) {
  const double fraction =
      config_number(settings, "partial_rotary_factor", config_real(settings, "partial_rotary_factor").value_or(1));
  if (fraction > 1) settings.refuse("partial_rotary_factor", "is over 1");
  return fraction;
}

// Llama 3's scaling. Pairs that complete many rotations within the original context keep their frequency, those that
// complete few are slowed by `factor`, and those between are blended.
std::vector<float> llama3_divisors(const ModelSettings& settings, const std::vector<double>& frequencies) {
  const double factor = config_number(settings, "factor");
  const double low_freq_factor = config_number(settings, "low_freq_factor");
  const double high_freq_factor = config_number(settings, "high_freq_factor");
  std::vector<float> divisors;
  for (const double frequency : frequencies) {
    const double rotations = original_context(settings) * frequency / kTwoPi;
    const double blend = rotations >= high_freq_factor ? 0
                         : rotations <= low_freq_factor
                             ? 1
                             : (high_freq_factor - rotations) / (high_freq_factor - low_freq_factor);
    divisors.push_back(static_cast<float>(1 / std::lerp(1, 1 / factor, blend)));
  }
  return divisors;
}

// Proportional RoPE (Gemma 4): frequencies are spaced as for the whole head, but only the first pairs are rotated.
std::vector<float> proportional_divisors(const ModelSettings& settings, size_t pairs) {
  const auto rotated_pairs = static_cast<size_t>(partial_rotary_factor(settings) * static_cast<double>(pairs));
  std::vector<float> divisors(rotated_pairs, static_cast<float>(config_number(settings, "factor", 1)));
  divisors.resize(pairs, kNoRotationDivisor);
  return divisors;
}

std::vector<float> listed_divisors(const ModelSettings& settings, std::string_view name, size_t pairs) {
  const std::string key = fmt::format("rope_parameters.{}", name);
  const auto entry = settings.config_to_read(key).values().find(key);
  if (entry == settings.config().values().end()) settings.config().fail_missing(key);
  const auto* integers = std::get_if<Settings::Integers>(&entry->second);
  const Settings::Reals list =
      integers != nullptr ? Settings::Reals(integers->begin(), integers->end()) : *settings.config().reals(key);
  if (list.size() != pairs || !std::ranges::all_of(list, is_usable_scale)) {
    settings.refuse(key, fmt::format("should list {} positive numbers", pairs));
  }
  return {list.begin(), list.end()};
}

// YaRN's mscale: the factor for queries and keys that corrects the attention temperature in a scaled context.
double yarn_mscale(double factor, double weight = 1) { return factor <= 1 ? 1 : 1 + 0.1 * weight * std::log(factor); }

// DeepSeek-R1-0528-Qwen3-8B sets attn_factor. Neither transformers nor llama.cpp applies it.
void note_ignored_attn_factor(ModelBuilder& model, double factor) {
  model.ops().plan().notes.push_back(
      fmt::format("YaRN's attn_factor of {:g} is not applied, as in transformers and llama.cpp.", factor));
}

void translate_yarn(ModelBuilder& model) {
  ModelSettings& settings = model.settings();
  const double attn_factor = config_real(settings, "rope_parameters.attn_factor").value_or(1);
  if (attn_factor != 1) note_ignored_attn_factor(model, attn_factor);
  const double stated = context_factor(settings);
  const double factor =
      settings.is_overridden("rope.scaling.factor") ? settings.positive("rope.scaling.factor") : stated;
  const double numerator = config_real(settings, "rope_parameters.mscale").value_or(0);
  const double denominator = config_real(settings, "rope_parameters.mscale_all_dim").value_or(0);
  const double default_mscale = numerator != 0 && denominator != 0
                                    ? yarn_mscale(factor, numerator) / yarn_mscale(factor, denominator)
                                    : yarn_mscale(factor);
  settings.derive("rope.scaling.type", "yarn");
  settings.derive("rope.scaling.factor", factor);
  const double magnitude = config_number(settings, "attention_factor", default_mscale);
  if (settings.text("rope.scaling.type") == "yarn")
    settings.derive("rope.scaling.attn_factor", magnitude / yarn_mscale(factor));
}

FrequencyDivisors translate_longrope(ModelBuilder& model, size_t pairs) {
  ModelSettings& settings = model.settings();
  const double factor = context_factor(settings);
  const double default_mscale =
      factor <= 1 ? 1 : std::sqrt(1 + std::log(factor) / std::log(original_context(settings)));
  settings.derive("rope.scaling.attn_factor", config_number(settings, "attention_factor", default_mscale));
  FrequencyDivisors divisors{listed_divisors(settings, "short_factor", pairs),
                             listed_divisors(settings, "long_factor", pairs)};
  model.derive_tensor("rope_factors_short", divisors.standard);
  model.derive_tensor("rope_factors_long", divisors.long_context);
  return divisors;
}

// Translates config.json's RoPE scaling into GGUF's settings and divisors.
FrequencyDivisors translate_scaling(ModelBuilder& model, const std::vector<double>& frequencies) {
  ModelSettings& settings = model.settings();
  const std::string type = config_rope_type(settings);
  // Phi-3's first checkpoints call LongRoPE 'su' or 'yarn', so it is also recognized by its factors.
  if (type == "longrope" || settings.config().has("rope_parameters.long_factor")) {
    return translate_longrope(model, frequencies.size());
  }
  FrequencyDivisors divisors;
  if (type == "linear") {
    settings.derive("rope.scaling.type", type);
    settings.derive("rope.scaling.factor", config_number(settings, "factor"));
  } else if (type == "yarn") {
    translate_yarn(model);
  } else if (type == "llama3") {
    divisors.standard = llama3_divisors(settings, frequencies);
  } else if (type == "proportional") {
    divisors.standard = proportional_divisors(settings, frequencies.size());
  } else if (type != "default") {
    settings.refuse("rope_parameters.rope_type",
                    fmt::format("is '{}'; samovar has linear, proportional, llama3, yarn and longrope", type));
  }
  if (!divisors.standard.empty()) model.derive_tensor("rope_freqs", divisors.standard);
  return divisors;
}

FrequencyDivisors stored_divisors(ModelBuilder& model, size_t pairs) {
  const auto read = [&](std::string_view name) { return model.constants(model.top(), name, "weight", pairs); };
  return {model.has(model.top(), "rope_freqs") ? read("rope_freqs") : read("rope_factors_short"),
          read("rope_factors_long")};
}

std::vector<double> divided(std::vector<double> frequencies, const std::vector<float>& divisors) {
  for (size_t i = 0; i < divisors.size(); ++i) frequencies[i] /= divisors[i];
  return frequencies;
}

// Reads a setting from the user's overrides only, never from the checkpoint.
std::optional<double> overridden(const ModelSettings& settings, std::string_view key) {
  return settings.is_overridden(key) ? settings.real(key) : std::nullopt;
}

// YaRN. Like Llama 3's scaling, it keeps the high frequencies (extrapolation) and divides the low ones by the factor
// (interpolation), but the ramp between them is linear in the pair's index. It also scales queries and keys by mscale.
void scale_as_yarn(ModelBuilder& model, double base, RopeTable& table) {
  const ModelSettings& settings = model.settings();
  const double context = original_context(settings);
  const double implied = static_cast<double>(settings.size("context_length")) / context;
  const double factor =
      settings.positive("rope.scaling.factor", settings.is_overridden("rope.scaling.type") ? 1 : implied);
  // How far the high frequencies are kept: 1 is YaRN, and 0 is linear scaling.
  const double extrapolation = overridden(settings, "rope.scaling.yarn_ext_factor").value_or(1);
  const auto pairs = static_cast<double>(table.frequencies.size());
  // The fractional index of the pair that completes this many rotations within the original context.
  const auto correction_dim = [&](double rotations) {
    return pairs * std::log(context / (rotations * kTwoPi)) / std::log(base);
  };
  double low = correction_dim(settings.read_extension("rope.scaling.yarn_beta_fast", 32));
  double high = correction_dim(settings.read_extension("rope.scaling.yarn_beta_slow", 1));
  const bool truncates_by_default = !model.family().yarn_skips_truncation;
  const bool truncates = settings.flag("rope.scaling.truncate").value_or(truncates_by_default);
  settings.mark_extension("rope.scaling.truncate", truncates == truncates_by_default);
  low = std::max(truncates ? std::floor(low) : low, 0.0);
  high = std::min(truncates ? std::ceil(high) : high, 2 * pairs - 1);
  const double length = high != low ? high - low : 0.001;
  for (size_t i = 0; i < table.frequencies.size(); ++i) {
    const double ramp = std::clamp((static_cast<double>(i) - low) / length, 0.0, 1.0);
    table.frequencies[i] *= std::lerp(1, 1 / factor, std::lerp(1 - extrapolation, 1.0, ramp));
  }
  const double all_dim_mscale = yarn_mscale(factor, settings.real("rope.scaling.yarn_log_multiplier").value_or(0));
  table.magnitude = extrapolation == 0 ? 1 : yarn_mscale(factor) / all_dim_mscale;

  // llama.cpp's converter writes yarn_attn_factor for two different keys of config.json. attention_factor is the
  // magnitude itself, which sharpens attention and so is above 1. Any other value came from attn_factor.
  if (!settings.has("rope.scaling.yarn_attn_factor")) return;
  const double stated = settings.positive("rope.scaling.yarn_attn_factor");
  if (stated > 1) {
    table.magnitude = stated;
    model.ops().plan().notes.push_back(
        fmt::format("The file's yarn_attn_factor of {:g} is applied as YaRN's attention_factor.", stated));
  } else {
    note_ignored_attn_factor(model, stated);
  }
}

// The scaling in effect. A type that the user chooses replaces the model's, whose YaRN settings are then marked as read
// so that they are not refused. A factor without a type means linear scaling, unless the model has YaRN.
std::string scaling_type(const ModelSettings& settings) {
  std::string type = settings.text("rope.scaling.type").value_or("linear");
  if (!settings.is_overridden("rope.scaling.type"))
    return type != "yarn" && settings.is_overridden("rope.scaling.factor") ? "linear" : type;
  if (type == "yarn") return type;
  for (const char* name : {"yarn_beta_fast", "yarn_beta_slow", "yarn_attn_factor", "yarn_log_multiplier"}) {
    if (const std::string key = fmt::format("rope.scaling.{}", name); !settings.is_overridden(key)) settings.real(key);
  }
  settings.flag("rope.scaling.truncate");
  return type;
}

// A user who sets the scaling factor wants a longer context, so the model's context grows by that factor.
void extend_context(ModelBuilder& model) {
  const double context = original_context(model.settings()) * model.settings().positive("rope.scaling.factor");
  model.ops().plan().trained_context = static_cast<size_t>(std::min(context, kMaxScaledContext));
}

// rope_dim: how many dimensions of each head RoPE rotates.
size_t read_rope_dim(ModelBuilder& model, size_t head_size) {
  ModelSettings& settings = model.settings();
  const bool is_proportional = config_rope_type(settings) == "proportional";
  if (!settings.from_gguf()) {
    const double fraction = is_proportional ? 1 : partial_rotary_factor(settings);
    settings.derive_size("rope.dimension_count", static_cast<size_t>(fraction * static_cast<double>(head_size)));
  }
  const size_t size = settings.size("rope.dimension_count", head_size);
  if (size > head_size || (size < head_size && !model.family().allows_partial_rope)) {
    settings.refuse("rope.dimension_count", "makes RoPE turn other than whole heads, which this family does not");
  }
  return size;
}

// The pairs go to time, line and column in turn, until the last two have had their shares.
std::vector<Axis> mrope_axes(const ModelSettings& settings, size_t pairs) {
  const Settings::Reals sections = settings.numbers("rope.dimension_sections");
  if (sections.size() < 3) settings.refuse("rope.dimension_sections", "should list the shares of three axes");
  std::vector<Axis> axes(pairs, Axis::time);
  for (size_t pair = 0; pair < pairs; ++pair) {
    if (static_cast<double>(pair) < 3 * sections[pair % 3]) axes[pair] = id_at<Axis>(pair % 3);
  }
  return axes;
}

}  // namespace

RopeTable read_rope_table(ModelBuilder& model, size_t head_size) {
  const ModelSettings& settings = model.settings();
  const double base = settings.positive("rope.freq_base", 10000);
  const std::vector<double> unscaled = unscaled_frequencies(settings, base, read_rope_dim(model, head_size));
  const FrequencyDivisors divisors =
      settings.from_gguf() ? stored_divisors(model, unscaled.size()) : translate_scaling(model, unscaled);
  RopeTable table{divided(unscaled, divisors.standard)};
  if (!divisors.long_context.empty()) {
    table.long_frequencies = divided(unscaled, divisors.long_context);
    table.original_context = static_cast<size_t>(original_context(settings));
  }

  const std::string scaling = scaling_type(settings);
  if (scaling == "linear" || scaling == "none") {
    const bool is_scaled = settings.real("rope.scaling.factor").value_or(0) != 0 && scaling == "linear";
    const double factor = is_scaled ? settings.positive("rope.scaling.factor") : 1;
    for (double& frequency : table.frequencies) frequency /= factor;
  } else if (scaling == "yarn") {
    scale_as_yarn(model, base, table);
  } else if (scaling != "longrope") {
    settings.refuse("rope.scaling.type", fmt::format("is '{}'; samovar has linear, yarn and longrope", scaling));
  }
  table.magnitude *= settings.positive("rope.scaling.attn_factor", 1) *
                     overridden(settings, "rope.scaling.further_attn_factor").value_or(1);
  if (scaling != "none" && settings.is_overridden("rope.scaling.factor")) extend_context(model);
  // A text token has the same position on all axes, so they matter only with pictures.
  if (model.family().has_mrope && model.with_media()) table.axes = mrope_axes(settings, unscaled.size());
  return table;
}

RopeTable read_sliding_window_rope_table(ModelBuilder& model, size_t head_size) {
  ModelSettings& settings = model.settings();
  constexpr std::string_view kType = "rope_parameters.sliding_attention.rope_type";
  if (config_rope_type(settings, kType) != "default") settings.refuse(kType, "must be 'default'");
  if (settings.size("rope.dimension_count_swa", head_size) != head_size) {
    settings.refuse("rope.dimension_count_swa", "differs from the head size, which is not supported");
  }
  settings.derive_size("rope.dimension_count_swa", head_size);
  return {unscaled_frequencies(settings, settings.positive("rope.freq_base_swa", 10000), head_size)};
}

void translate_mrope_sections(ModelSettings& settings) {
  Settings::Integers sections = settings.config().one_or_more_integers("rope_parameters.mrope_section");
  sections.resize(4);
  settings.derive("rope.dimension_sections", sections);
}

std::vector<SettingAlias> rope_aliases() {
  return {
      {"rope.freq_base", "rope_parameters.rope_theta"},
      {"rope.freq_base", "rope_theta"},
      {"rope.freq_base_swa", "rope_parameters.sliding_attention.rope_theta"},
      {"rope.freq_base_swa", "rope_local_base_freq"},
      {"rope.dimension_count", "partial_rotary_factor"},  // for messages; the count is derived
      {"rope.scaling.original_context_length", "original_max_position_embeddings"},
      {"rope.scaling.original_context_length", "rope_parameters.original_max_position_embeddings"},
      {"rope.scaling.yarn_beta_fast", "rope_parameters.beta_fast"},
      {"rope.scaling.yarn_beta_slow", "rope_parameters.beta_slow"},
      {"rope.scaling.truncate", "rope_parameters.truncate"},
  };
}

}  // namespace samovar
