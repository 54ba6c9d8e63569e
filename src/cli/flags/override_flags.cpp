#include "cli/flags/override_flags.h"

#include "base/error.h"
#include "formats/checkpoint.h"

namespace samovar::cli {
namespace {

constexpr double kLargestFactor = 1e6;
constexpr double kLargestBase = 1e20;

// Parses one KEY=TYPE:VALUE of --override-kv.
void read_override(const std::string& text, Settings& overrides) {
  const size_t equals = text.find('=');
  const size_t colon = text.find(':', equals);
  if (colon == std::string::npos || text.find('.') > equals)
    throw Expected("KEY=TYPE:VALUE, as in qwen3.context_length=int:65536");
  const std::string key = text.substr(0, equals);
  const std::string value = text.substr(colon + 1);
  const size_t type = read_choice(text.substr(equals + 1, colon - equals - 1), {"int", "float", "bool", "str"});
  if (type == 0) overrides.set(key, read_integer(value, INT64_MIN, INT64_MAX));
  if (type == 1) overrides.set(key, double{read_real(value)});
  if (type == 2) overrides.set(key, read_choice(value, {"false", "true"}) == 1);
  if (type == 3) overrides.set(key, value);
}

double read_between(const std::string& text, double above, double highest) {
  const double value = read_real(text);
  if (value <= above || value > highest) throw Expected(fmt::format("a number above {:g}, up to {:g}", above, highest));
  return value;
}

}  // namespace

// llama.cpp's defaults, 0 or -1, stand for the model's own values.
void declare_overrides(Command& command, Settings& overrides) {
  const auto set = [&overrides](std::string_view key, Settings::Value value) {
    overrides.set(fmt::format("{}rope.{}", kAnyArchitecture, key), std::move(value));
  };
  const auto unless_negative = [set](const char* key, double above, double highest) {
    return [=](const std::string& value) {
      if (read_real(value) >= 0) set(key, read_between(value, above, highest));
    };
  };
  command.section("RoPE and other settings (default: the model's own)");
  command.option("--rope-scaling", "none|linear|yarn", "How positions are scaled", [set](const std::string& value) {
    read_choice(value, {"none", "linear", "yarn"});
    set("scaling.type", value);
  });
  command.option("--rope-scale", "X", "Extend the context by this factor", [set](const std::string& value) {
    set("scaling.factor", read_between(value, 1 / kLargestFactor, kLargestFactor));
  });
  command.option("--rope-freq-scale", "X", "Extend the context by a factor of 1/X", [set](const std::string& value) {
    if (read_real(value) != 0) set("scaling.factor", 1 / read_between(value, 1 / kLargestFactor, kLargestFactor));
  });
  command.alternatives("--rope-scale,--rope-freq-scale");
  command.option("--rope-freq-base", "X", "RoPE's base frequency (theta)", [set](const std::string& value) {
    if (read_real(value) != 0) set("freq_base", read_between(value, 1, kLargestBase));
  });
  command.option("--yarn-orig-ctx", "N", "YaRN: the original context length", [set](const std::string& value) {
    if (const int64_t context = read_integer(value, 0); context > 0) set("scaling.original_context_length", context);
  });
  command.option("--yarn-beta-fast", "X", "YaRN: pairs with more rotations in the original context are not scaled",
                 unless_negative("scaling.yarn_beta_fast", 0, kLargestFactor));
  command.option("--yarn-beta-slow", "X", "YaRN: pairs with fewer rotations in the original context are fully scaled",
                 unless_negative("scaling.yarn_beta_slow", 0, kLargestFactor));
  command.option("--yarn-ext-factor", "X", "YaRN: the extrapolation mix; 1 is YaRN, and 0 scales all pairs alike",
                 unless_negative("scaling.yarn_ext_factor", -1, 1));
  command.option("--yarn-attn-factor", "X", "YaRN: a further factor for queries and keys",
                 unless_negative("scaling.further_attn_factor", 0, kLargestFactor));
  command.option("--override-kv", "KEY=TYPE:VALUE,...",
                 "Replace settings by their GGUF keys; TYPE is int, float, bool or str",
                 [&overrides](const std::string& value) {
                   for (const std::string& item : split_list(value)) read_override(item, overrides);
                 });
}

}  // namespace samovar::cli
