#include "models/blocks/rope.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace samovar {
namespace {

constexpr double kTurn = 2 * std::numbers::pi;
constexpr float kStandingStill = 1e30F;      // GGUF's divisor for a pair that does not turn
constexpr double kLongestStretch = 1 << 24;  // of a context

// What each frequency is divided by. GGUF holds three kinds of scaling as this result. Empty for none.
struct Divisors {
  std::vector<float> usual;
  std::vector<float> in_long_contexts;
};

std::vector<double> plain_frequencies(const ModelSettings& settings, double base, size_t size) {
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

double turning_share(const ModelSettings& settings) {
  const double share =
      config_number(settings, "partial_rotary_factor", config_real(settings, "partial_rotary_factor").value_or(1));
  if (share > 1) settings.refuse("partial_rotary_factor", "is over 1");
  return share;
}

// Dimensions that turn often within the original context stay, those that turn seldom slow down.
std::vector<float> llama3_divisors(const ModelSettings& settings, const std::vector<double>& frequencies) {
  const double factor = config_number(settings, "factor");
  const double few_turns = config_number(settings, "low_freq_factor");
  const double many_turns = config_number(settings, "high_freq_factor");
  std::vector<float> divisors;
  for (const double frequency : frequencies) {
    const double turns = original_context(settings) * frequency / kTurn;
    const double share = turns >= many_turns  ? 0
                         : turns <= few_turns ? 1
                                              : (many_turns - turns) / (many_turns - few_turns);
    divisors.push_back(static_cast<float>(1 / std::lerp(1, 1 / factor, share)));
  }
  return divisors;
}

std::vector<float> proportional_divisors(const ModelSettings& settings, size_t pairs) {
  const auto turning = static_cast<size_t>(turning_share(settings) * static_cast<double>(pairs));
  std::vector<float> divisors(turning, static_cast<float>(config_number(settings, "factor", 1)));
  divisors.resize(pairs, kStandingStill);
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

double yarn_growth(double factor, double weight = 1) { return factor <= 1 ? 1 : 1 + 0.1 * weight * std::log(factor); }

// DeepSeek-R1-0528-Qwen3-8B has such a factor. Neither transformers nor llama.cpp applies it.
void pass_over_attn_factor(ModelBuilder& model, double factor) {
  model.ops().plan().notes.push_back(
      fmt::format("YaRN's attn_factor of {:g} is not applied, as in transformers and llama.cpp.", factor));
}

void translate_yarn(ModelBuilder& model) {
  ModelSettings& settings = model.settings();
  const double attn_factor = config_real(settings, "rope_parameters.attn_factor").value_or(1);
  if (attn_factor != 1) pass_over_attn_factor(model, attn_factor);
  const double stated = context_factor(settings);
  const double factor =
      settings.is_overridden("rope.scaling.factor") ? settings.positive("rope.scaling.factor") : stated;
  const double numerator = config_real(settings, "rope_parameters.mscale").value_or(0);
  const double denominator = config_real(settings, "rope_parameters.mscale_all_dim").value_or(0);
  const double usual = numerator != 0 && denominator != 0
                           ? yarn_growth(factor, numerator) / yarn_growth(factor, denominator)
                           : yarn_growth(factor);
  settings.derive("rope.scaling.type", "yarn");
  settings.derive("rope.scaling.factor", factor);
  const double magnitude = config_number(settings, "attention_factor", usual);
  if (settings.text("rope.scaling.type") == "yarn")
    settings.derive("rope.scaling.attn_factor", magnitude / yarn_growth(factor));
}

Divisors translate_longrope(ModelBuilder& model, size_t pairs) {
  ModelSettings& settings = model.settings();
  const double factor = context_factor(settings);
  const double usual = factor <= 1 ? 1 : std::sqrt(1 + std::log(factor) / std::log(original_context(settings)));
  settings.derive("rope.scaling.attn_factor", config_number(settings, "attention_factor", usual));
  Divisors divisors{listed_divisors(settings, "short_factor", pairs), listed_divisors(settings, "long_factor", pairs)};
  model.derive_tensor("rope_factors_short", divisors.usual);
  model.derive_tensor("rope_factors_long", divisors.in_long_contexts);
  return divisors;
}

// Puts config.json's scaling in GGUF's terms.
Divisors translate_scaling(ModelBuilder& model, const std::vector<double>& frequencies) {
  ModelSettings& settings = model.settings();
  const std::string type = config_rope_type(settings);
  // Phi-3's first files call it 'su' or 'yarn'.
  if (type == "longrope" || settings.config().has("rope_parameters.long_factor")) {
    return translate_longrope(model, frequencies.size());
  }
  Divisors divisors;
  if (type == "linear") {
    settings.derive("rope.scaling.type", type);
    settings.derive("rope.scaling.factor", config_number(settings, "factor"));
  } else if (type == "yarn") {
    translate_yarn(model);
  } else if (type == "llama3") {
    divisors.usual = llama3_divisors(settings, frequencies);
  } else if (type == "proportional") {
    divisors.usual = proportional_divisors(settings, frequencies.size());
  } else if (type != "default") {
    settings.refuse("rope_parameters.rope_type",
                    fmt::format("is '{}'; samovar has linear, proportional, llama3, yarn and longrope", type));
  }
  if (!divisors.usual.empty()) model.derive_tensor("rope_freqs", divisors.usual);
  return divisors;
}

Divisors stored_divisors(ModelBuilder& model, size_t pairs) {
  const auto read = [&](std::string_view name) { return model.constants(model.top(), name, "weight", pairs); };
  return {model.has(model.top(), "rope_freqs") ? read("rope_freqs") : read("rope_factors_short"),
          read("rope_factors_long")};
}

std::vector<double> divided(std::vector<double> frequencies, const std::vector<float>& divisors) {
  for (size_t i = 0; i < divisors.size(); ++i) frequencies[i] /= divisors[i];
  return frequencies;
}

// A setting that only the user can give.
std::optional<double> overridden(const ModelSettings& settings, std::string_view key) {
  return settings.is_overridden(key) ? settings.real(key) : std::nullopt;
}

// As Llama 3's, but the blend is linear in the dimension's index, and attention is sharpened to make up for it.
void scale_as_yarn(ModelBuilder& model, double base, RopeTable& table) {
  const ModelSettings& settings = model.settings();
  const double context = original_context(settings);
  const double implied = static_cast<double>(settings.size("context_length")) / context;
  const double factor =
      settings.positive("rope.scaling.factor", settings.is_overridden("rope.scaling.type") ? 1 : implied);
  const double extrapolation = overridden(settings, "rope.scaling.yarn_ext_factor").value_or(1);  // of the fast pairs
  const auto pairs = static_cast<double>(table.frequencies.size());
  const auto pair_that_turns = [&](double turns) {
    return pairs * std::log(context / (turns * kTurn)) / std::log(base);
  };
  double first = pair_that_turns(settings.own("rope.scaling.yarn_beta_fast", 32));
  double last = pair_that_turns(settings.own("rope.scaling.yarn_beta_slow", 1));
  const bool usually_truncates = !model.family().yarn_keeps_fractions;
  const bool truncates = settings.flag("rope.scaling.truncate").value_or(usually_truncates);
  settings.mark_own("rope.scaling.truncate", truncates == usually_truncates);
  first = std::max(truncates ? std::floor(first) : first, 0.0);
  last = std::min(truncates ? std::ceil(last) : last, 2 * pairs - 1);
  const double length = last != first ? last - first : 0.001;
  for (size_t i = 0; i < table.frequencies.size(); ++i) {
    const double ramp = std::clamp((static_cast<double>(i) - first) / length, 0.0, 1.0);
    table.frequencies[i] *= std::lerp(1, 1 / factor, std::lerp(1 - extrapolation, 1.0, ramp));
  }
  const double damping = yarn_growth(factor, settings.real("rope.scaling.yarn_log_multiplier").value_or(0));
  table.magnitude = extrapolation == 0 ? 1 : yarn_growth(factor) / damping;

  // llama.cpp's converter writes this key for two of config.json's. attention_factor is the magnitude itself, which
  // sharpens attention and so is more than 1. Any other value came from attn_factor.
  if (!settings.has("rope.scaling.yarn_attn_factor")) return;
  const double stated = settings.positive("rope.scaling.yarn_attn_factor");
  if (stated > 1) {
    table.magnitude = stated;
    model.ops().plan().notes.push_back(
        fmt::format("The file's yarn_attn_factor of {:g} is applied as YaRN's attention_factor.", stated));
  } else {
    pass_over_attn_factor(model, stated);
  }
}

// A scaling that the user chooses replaces the model's, whose details then count as read. A factor alone is linear.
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

// Whoever scales RoPE does so for a longer context.
void stretch_context(ModelBuilder& model) {
  const double context = original_context(model.settings()) * model.settings().positive("rope.scaling.factor");
  model.ops().plan().trained_context = static_cast<size_t>(std::min(context, kLongestStretch));
}

size_t turning_size(ModelBuilder& model, size_t head_size) {
  ModelSettings& settings = model.settings();
  const bool is_proportional = config_rope_type(settings) == "proportional";
  if (!settings.from_gguf()) {
    const double share = is_proportional ? 1 : turning_share(settings);
    settings.derive_size("rope.dimension_count", static_cast<size_t>(share * static_cast<double>(head_size)));
  }
  const size_t size = settings.size("rope.dimension_count", head_size);
  if (size > head_size || (size < head_size && !model.family().may_turn_part_of_heads)) {
    settings.refuse("rope.dimension_count", "makes RoPE turn other than whole heads, which this family does not");
  }
  return size;
}

}  // namespace

RopeTable read_rope_table(ModelBuilder& model, size_t head_size) {
  const ModelSettings& settings = model.settings();
  const double base = settings.positive("rope.freq_base", 10000);
  const std::vector<double> plain = plain_frequencies(settings, base, turning_size(model, head_size));
  const Divisors divisors =
      settings.from_gguf() ? stored_divisors(model, plain.size()) : translate_scaling(model, plain);
  RopeTable table{divided(plain, divisors.usual)};
  if (!divisors.in_long_contexts.empty()) {
    table.long_frequencies = divided(plain, divisors.in_long_contexts);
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
  if (scaling != "none" && settings.is_overridden("rope.scaling.factor")) stretch_context(model);
  return table;
}

RopeTable read_window_rope_table(ModelBuilder& model, size_t head_size) {
  ModelSettings& settings = model.settings();
  constexpr std::string_view kType = "rope_parameters.sliding_attention.rope_type";
  if (config_rope_type(settings, kType) != "default") settings.refuse(kType, "must be 'default'");
  if (settings.size("rope.dimension_count_swa", head_size) != head_size) {
    settings.refuse("rope.dimension_count_swa", "differs from the head size, which is not supported");
  }
  settings.derive_size("rope.dimension_count_swa", head_size);
  return {plain_frequencies(settings, settings.positive("rope.freq_base_swa", 10000), head_size)};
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
