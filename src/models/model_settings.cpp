#include "models/model_settings.h"

#include <cmath>

namespace samovar {
namespace {

constexpr int64_t kLargestSize = int64_t{1} << 30;  // the product of two cannot overflow

// People still add rope_scaling by hand to turn YaRN on, so it goes before rope_parameters.
std::string before_transformers_5(std::string_view key) {
  constexpr std::string_view kGroup = "rope_parameters.";
  return key.starts_with(kGroup) ? fmt::format("rope_scaling.{}", key.substr(kGroup.size())) : std::string(key);
}

}  // namespace

size_t ModelSettings::size(std::string_view key, std::optional<size_t> fallback) const {
  const auto value = raw().integer(stored_key(key));
  if (!value && !fallback) raw().fail_missing(stored_key(key));
  if (!value) return *fallback;
  if (*value < 1 || *value > kLargestSize) {
    refuse(key, fmt::format("is {}, and should be between 1 and {}", *value, kLargestSize));
  }
  return static_cast<size_t>(*value);
}

double ModelSettings::positive(std::string_view key, std::optional<double> fallback) const {
  const auto value = real(key);
  if (!value && !fallback) raw().fail_missing(stored_key(key));
  if (!value) return *fallback;
  if (!std::isfinite(*value) || *value <= 0) refuse(key, fmt::format("is {}, and should be above 0", *value));
  return *value;
}

void ModelSettings::refuse(std::string_view key, std::string_view complaint) const {
  fail("{}: {} {}.", raw().source(), stored_key(key), complaint);
}

std::string ModelSettings::stored_key(std::string_view key) const {
  if (from_gguf()) return fmt::format("{}.{}", family_.architecture, key);
  std::optional<std::string_view> usual;
  for (const Alias& alias : family_.settings) {
    if (alias.gguf != key) continue;
    if (std::string older = before_transformers_5(alias.hugging_face); raw().has(older)) return older;
    if (raw().has(alias.hugging_face)) return std::string(alias.hugging_face);
    if (!usual) usual = alias.hugging_face;
  }
  return std::string(usual.value_or(key));
}

}  // namespace samovar
