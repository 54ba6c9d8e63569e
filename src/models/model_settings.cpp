#include "models/model_settings.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace samovar {
namespace {

constexpr size_t kMostLayers = 4096;
constexpr int64_t kLargestSize = int64_t{1} << 30;  // the product of two cannot overflow

// Copies the values whose keys start with `from`, with `to` in its place.
void overlay(Settings& target, const Settings& source, std::string_view from, std::string_view to) {
  for (const auto& [key, value] : source.values()) {
    if (key.starts_with(from)) target.set(std::string(to) + key.substr(from.size()), value);
  }
}

Settings text_config(const Settings& file, const Family& family) {
  Settings text = Settings::from_json(file.source(), family.defaults);
  overlay(text, file, "", "");
  overlay(text, file, text_model_prefix(file), "");
  if (!text_model_prefix(file).empty())
    text.set("tie_word_embeddings", file.flag("tie_word_embeddings").value_or(true));

  // People still add rope_scaling by hand to turn YaRN on, so it counts most.
  Settings config = text;
  for (const std::string group : {"rope_parameters.", "rope_parameters.full_attention.", "rope_scaling."}) {
    if (const auto type = text.text(group + "type")) config.set("rope_parameters.rope_type", *type);
    overlay(config, text, group, "rope_parameters.");
  }
  return config;
}

double as_float(double value) {
  return std::abs(value) <= std::numeric_limits<float>::max() ? static_cast<float>(value) : value * INFINITY;
}

}  // namespace

std::string_view text_model_prefix(const Settings& config) {
  for (const std::string_view prefix : {"text_config.", "llm_config."}) {
    if (config.has(fmt::format("{}model_type", prefix))) return prefix;
  }
  return {};
}

ModelSettings::ModelSettings(const Checkpoint& checkpoint, const Family& family)
    : checkpoint_(checkpoint), family_(family), derived_(checkpoint.settings().source()) {
  if (from_gguf()) return;
  config_ = text_config(checkpoint.settings(), family);
  if (family.translate != nullptr) family.translate(*this);
}

bool ModelSettings::has(std::string_view key) const {
  const Place place = locate(key);
  return place.settings.has(place.key);
}

size_t ModelSettings::size(std::string_view key, std::optional<size_t> fallback) const {
  return checked(key, integer(key), 1, fallback);
}

size_t ModelSettings::count(std::string_view key) const { return checked(key, integer(key), 0, 0); }

size_t ModelSettings::block_count() const {
  const size_t layers = size("block_count");
  if (layers > kMostLayers) refuse("block_count", fmt::format("is {}, over the limit of {}", layers, kMostLayers));
  return layers;
}

size_t ModelSettings::size_at(std::string_view key, size_t layer, std::optional<size_t> fallback) const {
  return checked(key, integer(key, layer), 1, fallback);
}

size_t ModelSettings::count_at(std::string_view key, size_t layer) const {
  return checked(key, integer(key, layer), 0, 0);
}

bool ModelSettings::is_list(std::string_view key) const {
  const Place place = locate(key);
  const auto entry = place.settings.values().find(place.key);
  return entry != place.settings.values().end() && std::holds_alternative<Settings::Integers>(entry->second);
}

double ModelSettings::positive(std::string_view key, std::optional<double> fallback) const {
  const auto value = real(key);
  if (!value && !fallback) derived_.fail_missing(spelled(key));
  if (!value) return *fallback;
  if (!std::isfinite(*value) || *value <= 0) refuse(key, fmt::format("is {:g}, and should be above 0", *value));
  return *value;
}

std::optional<double> ModelSettings::real(std::string_view key) const {
  const Place place = locate(key);
  const auto value = place.settings.real(place.key);
  return noted(key, value ? std::optional(as_float(*value)) : value);
}

std::optional<bool> ModelSettings::flag(std::string_view key) const {
  const Place place = locate(key);
  return noted(key, place.settings.flag(place.key));
}

std::optional<std::string> ModelSettings::text(std::string_view key) const {
  const Place place = locate(key);
  return noted(key, place.settings.text(place.key));
}

void ModelSettings::refuse(std::string_view key, std::string_view complaint) const {
  fail("{}: {} {}.", derived_.source(), spelled(key), complaint);
}

double ModelSettings::own(std::string_view key, double usual) const {
  const double value = positive(key, as_float(usual));
  mark_own(key, value == as_float(usual));
  return value;
}

void ModelSettings::mark_own(std::string_view key, bool is_usual) const { own_is_usual_[std::string(key)] = is_usual; }

Settings ModelSettings::as_gguf() const {
  Settings stated(derived_.source());
  stated.set("general.architecture", std::string(family_.architecture));
  for (const Settings* source : {&derived_, static_cast<const Settings*>(&read_)}) {
    for (const auto& [key, value] : source->values()) {
      const auto own_key = own_is_usual_.find(key);
      if (own_key != own_is_usual_.end() && own_key->second) continue;
      stated.set(fmt::format("{}.{}", family_.architecture, key), value);
    }
  }
  return stated;
}

std::vector<std::string> ModelSettings::unusual_keys() const {
  std::vector<std::string> keys;
  for (const auto& [key, is_usual] : own_is_usual_) {
    if (!is_usual) keys.push_back(spelled(key));
  }
  return keys;
}

ModelSettings::Place ModelSettings::locate(std::string_view key) const {
  if (derived_.has(key)) return {derived_, std::string(key)};
  if (from_gguf()) return {checkpoint_.settings(), spelled(key)};
  const bool has_alias = std::ranges::count(family_.settings, key, &SettingAlias::gguf) > 0;
  return {has_alias ? config_ : derived_, spelled(key)};
}

std::string ModelSettings::spelled(std::string_view key) const {
  if (from_gguf()) return fmt::format("{}.{}", family_.architecture, key);
  std::optional<std::string_view> usual;
  for (const SettingAlias& alias : family_.settings) {
    if (alias.gguf != key) continue;
    if (config_.has(alias.hugging_face)) return std::string(alias.hugging_face);
    if (!usual) usual = alias.hugging_face;
  }
  return std::string(usual.value_or(key));
}

size_t ModelSettings::checked(std::string_view key, std::optional<int64_t> value, int64_t least,
                              std::optional<size_t> fallback) const {
  if (!value && !fallback) derived_.fail_missing(spelled(key));
  if (!value) return *fallback;
  if (*value < least || *value > kLargestSize) {
    refuse(key, fmt::format("is {}, and should be between {} and {}", *value, least, kLargestSize));
  }
  return static_cast<size_t>(*value);
}

std::optional<int64_t> ModelSettings::integer(std::string_view key, std::optional<size_t> layer) const {
  const Place place = locate(key);
  if (!layer || !is_list(key)) return noted(key, place.settings.integer(place.key));
  const Settings::Integers& list = *place.settings.integers(place.key);
  if (*layer >= list.size()) refuse(key, "does not list every layer");
  read_.set(std::string(key), list);
  return list[*layer];
}

template <class T>
std::optional<T> ModelSettings::noted(std::string_view key, std::optional<T> value) const {
  if (value) read_.set(std::string(key), *value);
  return value;
}

}  // namespace samovar
