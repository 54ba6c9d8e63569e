#include "models/checkpoint/model_settings.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "base/strings.h"
#include "models/checkpoint/harmless_settings.h"

namespace samovar {
namespace {

constexpr size_t kMostLayers = 4096;
constexpr int64_t kLargestSize = int64_t{1} << 30;  // the product of two cannot overflow

// People still add rope_scaling by hand to turn YaRN on, so it comes last and counts most.
constexpr std::array<std::string_view, 3> kRopeGroups{"rope_parameters.", "rope_parameters.full_attention.",
                                                      "rope_scaling."};

// What other converters call a GGUF key.
constexpr std::array<std::pair<std::string_view, std::string_view>, 5> kGgufSynonyms{{
    {"activation", "hidden_activation"},
    {"expert_weights_norm", "norm_top_k_prob"},
    {"rope.layers", "attention.rope_pattern"},
    {"rope.scaling.factor", "rope.scale_linear"},
    {"rope.scaling.truncate", "rope.scaling.yarn_truncate"},
}};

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

  Settings config = text;
  for (const std::string_view group : kRopeGroups) {
    if (const auto type = text.text(fmt::format("{}type", group))) config.set("rope_parameters.rope_type", *type);
    overlay(config, text, group, "rope_parameters.");
  }
  return config;
}

// The name that text_config() gives a key of the text model. Older files call quantization compression.
std::string name_in_config(std::string_view key) {
  const auto group = std::ranges::find_if(kRopeGroups.rbegin(), kRopeGroups.rend(),
                                          [&](std::string_view prefix) { return key.starts_with(prefix); });
  if (group != kRopeGroups.rend()) {
    key.remove_prefix(group->size());
    return fmt::format("rope_parameters.{}", key == "type" ? "rope_type" : key);
  }
  constexpr std::string_view kOlder = "compression_config.";
  return key.starts_with(kOlder) ? fmt::format("quantization_config.{}", key.substr(kOlder.size())) : std::string(key);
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
    : checkpoint_(checkpoint),
      family_(family),
      overrides_(checkpoint.overrides().source()),
      derived_(checkpoint.settings().source()) {
  overlay(overrides_, checkpoint.overrides(), fmt::format("{}.", family.architecture), "");
  overlay(overrides_, checkpoint.overrides(), kAnyArchitecture, "");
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
  const Place place = locate_to_read(key);
  const auto value = place.settings.real(place.key);
  return noted(key, value ? std::optional(as_float(*value)) : value);
}

std::optional<bool> ModelSettings::flag(std::string_view key) const {
  const Place place = locate_to_read(key);
  return noted(key, place.settings.flag(place.key));
}

std::optional<std::string> ModelSettings::text(std::string_view key) const {
  const Place place = locate_to_read(key);
  return noted(key, place.settings.text(place.key));
}

void ModelSettings::accept(std::string_view key, const Settings::Value& value) const {
  if (!from_gguf()) return;
  const auto& values = checkpoint_.settings().values();
  const auto stated = values.find(spelled(key));
  if (stated != values.end() && has_value(stated->second, value)) read_in_file_.insert(stated->first);
}

const Settings& ModelSettings::config_to_read(std::string_view key) const {
  read_in_file_.emplace(key);
  return config_;
}

void ModelSettings::refuse(std::string_view key, std::string_view complaint) const {
  if (is_overridden(key)) fail("The override of {} {}.", key, complaint);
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

std::vector<std::string> ModelSettings::unread_keys() const {
  std::vector<std::string> keys;
  for (const auto& [key, value] : checkpoint_.settings().values()) {
    if (from_gguf() ? is_unread_in_gguf(key, value) : is_unread_in_config(key, value)) keys.push_back(key);
  }
  return keys;
}

std::vector<std::string> ModelSettings::unread_overrides() const {
  std::vector<std::string> keys;
  for (const auto& [key, value] : checkpoint_.overrides().values()) {
    const std::string_view owner = std::string_view(key).substr(0, key.find('.'));
    if (owner == "general" || owner == "tokenizer") continue;
    const bool is_own = owner == family_.architecture || key.starts_with(kAnyArchitecture);
    const std::string name = key.substr(key.find('.') + 1);
    // The pooling is chosen from the metadata itself.
    if (!is_own || !(read_.has(name) || (from_gguf() && name == "pooling_type"))) keys.push_back(key);
  }
  return keys;
}

// Tools leave notes under names of their own, which llama.cpp passes over too. But some say there that the weights are
// stored in a rotated basis, as under prism.hadamard.
bool ModelSettings::is_unread_in_gguf(std::string_view key, const Settings::Value& value) const {
  const std::string prefix = fmt::format("{}.", family_.architecture);
  if (!key.starts_with(prefix)) return contains(key, "hadamard") || contains(key, "rotation");
  return !read_in_file_.contains(key) && !is_harmless_in_gguf(family_.architecture, key.substr(prefix.size()), value);
}

bool ModelSettings::is_unread_in_config(std::string_view key, const Settings::Value& value) const {
  const std::string_view prefix = text_model_prefix(checkpoint_.settings());
  const std::string name = name_in_config(key.substr(key.starts_with(prefix) ? prefix.size() : 0));
  const std::string words = fmt::format("_{}_", name.substr(0, name.find('.')));
  const auto is_about = [&](std::string_view word) { return contains(words, word); };
  return (is_about("rope_") || is_about("_rotary_") || is_about("_quantization_")) && !read_in_file_.contains(name) &&
         !is_harmless_in_config(family_.architecture, name, value);
}

// Where a key has several names, the first that is there overrules the others.
ModelSettings::Place ModelSettings::locate_to_read(std::string_view key) const {
  Place place = locate(key);
  if (&place.settings == &derived_) return place;
  read_in_file_.insert(spelled(key));
  for (const SettingAlias& alias : family_.settings) {
    if (!from_gguf() && alias.gguf == key) read_in_file_.emplace(alias.hugging_face);
  }
  for (const auto& [ours, theirs] : kGgufSynonyms) {
    if (from_gguf() && ours == key) read_in_file_.insert(fmt::format("{}.{}", family_.architecture, theirs));
  }
  return place;
}

ModelSettings::Place ModelSettings::locate(std::string_view key) const {
  if (is_overridden(key)) return {overrides_, std::string(key)};
  if (derived_.has(key)) return {derived_, std::string(key)};
  if (from_gguf()) return {checkpoint_.settings(), spelled(key)};
  const bool has_alias = std::ranges::count(family_.settings, key, &SettingAlias::gguf) > 0;
  return {has_alias ? config_ : derived_, spelled(key)};
}

std::string ModelSettings::spelled(std::string_view key) const {
  if (from_gguf()) {
    const auto in_full = [&](std::string_view name) { return fmt::format("{}.{}", family_.architecture, name); };
    const auto is_there = [&](std::string_view name) { return checkpoint_.settings().has(in_full(name)); };
    for (const auto& [ours, theirs] : kGgufSynonyms) {
      if (ours == key && !is_there(ours) && is_there(theirs)) return in_full(theirs);
    }
    return in_full(key);
  }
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
  const Place place = locate_to_read(key);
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
