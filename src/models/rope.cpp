#include "models/rope.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace samovar {
namespace {

constexpr double kTurn = 2 * std::numbers::pi;

// `share` of the way from a frequency as trained to one slowed by `factor`.
double slowed(double frequency, double factor, double share) {
  return std::lerp(frequency, frequency / factor, std::clamp(share, 0.0, 1.0));
}

double original_context(const ModelSettings& settings) {
  return static_cast<double>(settings.size("rope.scaling.original_context_length", settings.size("context_length")));
}

// Dimensions that turn often within the original context stay, those that turn seldom slow down.
void scale_as_llama3(const ModelSettings& settings, RopeTable& table) {
  const double factor = settings.positive("rope.scaling.factor");
  const double few_turns = settings.positive("rope.scaling.low_freq_factor");
  const double many_turns = settings.positive("rope.scaling.high_freq_factor");
  for (double& frequency : table.frequencies) {
    const double turns = original_context(settings) * frequency / kTurn;
    const double share = turns >= many_turns  ? 0
                         : turns <= few_turns ? 1
                                              : (many_turns - turns) / (many_turns - few_turns);
    frequency = slowed(frequency, factor, share);
  }
}

double yarn_magnitude(const ModelSettings& settings, double factor) {
  const auto growth = [&](double weight) { return factor <= 1 ? 1 : 1 + 0.1 * weight * std::log(factor); };
  if (settings.from_gguf() && settings.real("rope.scaling.yarn_log_multiplier").value_or(0) != 0) {
    settings.refuse("rope.scaling.yarn_log_multiplier", "is not supported");
  }
  const double numerator = settings.real("rope.scaling.mscale").value_or(0);
  const double denominator = settings.real("rope.scaling.mscale_all_dim").value_or(0);
  const double usual = numerator != 0 && denominator != 0 ? growth(numerator) / growth(denominator) : growth(1);
  return settings.positive("rope.scaling.yarn_attn_factor", usual);
}

// As Llama 3's, but the blend is linear in the dimension's index, and attention is sharpened to make up for it.
void scale_as_yarn(const ModelSettings& settings, double base, RopeTable& table) {
  const double context = original_context(settings);
  const double factor =
      settings.positive("rope.scaling.factor", static_cast<double>(settings.size("context_length")) / context);
  const auto pairs = static_cast<double>(table.frequencies.size());
  const auto pair_that_turns = [&](double turns) {
    return pairs * std::log(context / (turns * kTurn)) / std::log(base);
  };
  double first = pair_that_turns(settings.positive("rope.scaling.yarn_beta_fast", 32));
  double last = pair_that_turns(settings.positive("rope.scaling.yarn_beta_slow", 1));
  if (settings.flag("rope.scaling.truncate").value_or(true)) {
    first = std::floor(first);
    last = std::ceil(last);
  }
  first = std::max(first, 0.0);
  last = std::min(last, 2 * pairs - 1);
  const double length = last != first ? last - first : 0.001;
  for (size_t i = 0; i < table.frequencies.size(); ++i) {
    table.frequencies[i] = slowed(table.frequencies[i], factor, (static_cast<double>(i) - first) / length);
  }
  table.magnitude = yarn_magnitude(settings, factor);
}

}  // namespace

RopeTable read_rope_table(ModelBuilder& model, size_t head_size) {
  const ModelSettings& settings = model.settings();
  if (head_size % 2 != 0) settings.refuse("attention.key_length", "is odd, and RoPE turns pairs");
  if (settings.size("rope.dimension_count", head_size) != head_size) {
    settings.refuse("rope.dimension_count", "differs from the head size, which is not supported");
  }
  if (settings.real("rope.share").value_or(1) != 1) settings.refuse("rope.share", "is not supported");

  const double base = settings.positive("rope.freq_base", 10000);
  RopeTable table;
  for (size_t i = 0; i < head_size; i += 2) {
    table.frequencies.push_back(std::pow(base, -static_cast<double>(i) / static_cast<double>(head_size)));
  }
  // GGUF holds Llama 3's scaling as its result.
  const std::vector<float> divisors = model.constants(model.top(), "rope_freqs", "weight", head_size / 2);
  for (size_t i = 0; i < divisors.size(); ++i) table.frequencies[i] /= divisors[i];

  const std::string scaling = settings.text("rope.scaling.type").value_or("linear");
  if (scaling == "linear") {
    const char* key = settings.real("rope.scaling.factor") ? "rope.scaling.factor" : "rope.scale_linear";
    const double factor = settings.real(key).value_or(0) != 0 ? settings.positive(key) : 1;
    for (double& frequency : table.frequencies) frequency /= factor;
  } else if (scaling == "llama3") {
    scale_as_llama3(settings, table);
  } else if (scaling == "yarn") {
    scale_as_yarn(settings, base, table);
  } else if (scaling != "none" && scaling != "default") {
    settings.refuse("rope.scaling.type", fmt::format("is '{}'; samovar has linear, llama3 and yarn", scaling));
  }
  table.magnitude *= settings.positive("rope.scaling.attn_factor", 1);
  return table;
}

std::vector<Alias> rope_aliases() {
  return {
      {"rope.freq_base", "rope_parameters.rope_theta"},
      {"rope.freq_base", "rope_theta"},
      {"rope.share", "rope_parameters.partial_rotary_factor"},
      {"rope.share", "partial_rotary_factor"},
      {"rope.scaling.type", "rope_parameters.rope_type"},
      {"rope.scaling.type", "rope_parameters.type"},
      {"rope.scaling.factor", "rope_parameters.factor"},
      {"rope.scaling.original_context_length", "rope_parameters.original_max_position_embeddings"},
      {"rope.scaling.low_freq_factor", "rope_parameters.low_freq_factor"},
      {"rope.scaling.high_freq_factor", "rope_parameters.high_freq_factor"},
      {"rope.scaling.yarn_attn_factor", "rope_parameters.attention_factor"},
      {"rope.scaling.yarn_beta_fast", "rope_parameters.beta_fast"},
      {"rope.scaling.yarn_beta_slow", "rope_parameters.beta_slow"},
      {"rope.scaling.mscale", "rope_parameters.mscale"},
      {"rope.scaling.mscale_all_dim", "rope_parameters.mscale_all_dim"},
      {"rope.scaling.truncate", "rope_parameters.truncate"},
  };
}

}  // namespace samovar
