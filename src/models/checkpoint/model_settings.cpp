#include "models/checkpoint/model_settings.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "base/log.h"
#include "base/strings.h"
#include "models/checkpoint/harmless_settings.h"

namespace samovar {
namespace {

constexpr size_t kMaxLayers = 4096;
constexpr int64_t kMaxSize = int64_t{1} << 30;  // the product of two cannot overflow

// Later groups override earlier ones. rope_scaling is last because users still add it by hand to turn YaRN on.
constexpr std::array<std::string_view, 3> kRopeGroups{"rope_parameters.", "rope_parameters.full_attention.",
                                                      "rope_scaling."};

// Pairs of a GGUF key and the name that other converters give it.
constexpr std::array<std::pair<std::string_view, std::string_view>, 5> kGgufSynonyms{{
    {"activation", "hidden_activation"},
    {"expert_weights_norm", "norm_top_k_prob"},
    {"rope.layers", "attention.rope_pattern"},
    {"rope.scaling.factor", "rope.scale_linear"},
    {"rope.scaling.truncate", "rope.scaling.yarn_truncate"},
}};

// Copies the values whose keys start with `from`, replacing that prefix with `to`.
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

// Newer folders have the preprocessor's settings inside processor_config.json.
Settings tower_config(const Checkpoint& checkpoint, const Family& family) {
  Settings config = Settings::from_json(checkpoint.settings().source(), family.defaults);
  overlay(config, checkpoint.settings(), "", "");
  overlay(config, checkpoint.side_settings("preprocessor_config.json"), "", "image_processor.");
  overlay(config, checkpoint.side_settings("processor_config.json"), "image_processor.", "image_processor.");
  return config;
}

// The name that text_config() gives a key of the text model. Older files say compression_config for
// quantization_config.
std::string name_in_config(std::string_view key) {
  const auto group = std::ranges::find_if(kRopeGroups.rbegin(), kRopeGroups.rend(),
                                          [&](std::string_view prefix) { return key.starts_with(prefix); });
  if (group != kRopeGroups.rend()) {
    key.remove_prefix(group->size());
    return fmt::format("rope_parameters.{}", key == "type" ? "rope_type" : key);
  }
  constexpr std::string_view kLegacyPrefix = "compression_config.";
  return key.starts_with(kLegacyPrefix) ? fmt::format("quantization_config.{}", key.substr(kLegacyPrefix.size()))
                                        : std::string(key);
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
  if (!family.is_tower()) {  // overrides are for the text model
    overlay(overrides_, checkpoint.overrides(), fmt::format("{}.", family.architecture), "");
    overlay(overrides_, checkpoint.overrides(), kAnyArchitecture, "");
  }
  if (from_gguf()) return;
  config_ = family.is_tower() ? tower_config(checkpoint, family) : text_config(checkpoint.settings(), family);
  if (family.translate != nullptr) family.translate(*this);
}

bool ModelSettings::has(std::string_view key) const {
  const Location location = locate(key);
  return location.settings.has(location.key);
}

size_t ModelSettings::size(std::string_view key, std::optional<size_t> fallback) const {
  return checked_size(key, integer(key), 1, fallback);
}

size_t ModelSettings::count(std::string_view key) const { return checked_size(key, integer(key), 0, 0); }

size_t ModelSettings::block_count() const {
  const size_t layers = size("block_count");
  if (layers > kMaxLayers) refuse("block_count", fmt::format("is {}, over the limit of {}", layers, kMaxLayers));
  return layers;
}

size_t ModelSettings::size_at(std::string_view key, size_t layer, std::optional<size_t> fallback) const {
  return checked_size(key, integer(key, layer), 1, fallback);
}

size_t ModelSettings::count_at(std::string_view key, size_t layer) const {
  return checked_size(key, integer(key, layer), 0, 0);
}

bool ModelSettings::is_list(std::string_view key) const {
  const Location location = locate(key);
  const auto entry = location.settings.values().find(location.key);
  return entry != location.settings.values().end() && std::holds_alternative<Settings::Integers>(entry->second);
}

double ModelSettings::positive(std::string_view key, std::optional<double> fallback) const {
  const auto value = real(key);
  if (!value && !fallback) derived_.fail_missing(key_in_file(key));
  if (!value) return *fallback;
  if (!std::isfinite(*value) || *value <= 0) refuse(key, fmt::format("is {:g}, and should be above 0", *value));
  return *value;
}

std::optional<double> ModelSettings::real(std::string_view key) const {
  const Location location = locate_to_read(key);
  const auto value = location.settings.real(location.key);
  return record_read(key, value ? std::optional(as_float(*value)) : value);
}

std::optional<bool> ModelSettings::flag(std::string_view key) const {
  const Location location = locate_to_read(key);
  return record_read(key, location.settings.flag(location.key));
}

std::optional<std::string> ModelSettings::text(std::string_view key) const {
  const Location location = locate_to_read(key);
  return record_read(key, location.settings.text(location.key));
}

Settings::Reals ModelSettings::numbers(std::string_view key) const {
  const Location location = locate_to_read(key);
  const auto entry = location.settings.values().find(location.key);
  if (entry == location.settings.values().end()) return {};
  const std::optional<Settings::Reals> list = as_numbers(entry->second);
  if (!list) refuse(key, "should be a list of numbers");
  read_.set(std::string(key), entry->second);
  return *list;
}

void ModelSettings::accept(std::string_view key, const Settings::Value& value) const {
  if (!from_gguf()) return;
  const auto& values = checkpoint_.settings().values();
  const auto entry = values.find(key_in_file(key));
  if (entry != values.end() && has_value(entry->second, value)) read_in_file_.insert(entry->first);
}

const Settings& ModelSettings::config_to_read(std::string_view key) const {
  read_in_file_.emplace(key);
  return config_;
}

void ModelSettings::refuse(std::string_view key, std::string_view complaint) const {
  if (is_overridden(key)) fail("The override of {} {}.", key, complaint);
  fail("{}: {} {}.", derived_.source(), key_in_file(key), complaint);
}

double ModelSettings::read_extension(std::string_view key, double default_value) const {
  const double value = positive(key, as_float(default_value));
  mark_extension(key, value == as_float(default_value));
  return value;
}

void ModelSettings::mark_extension(std::string_view key, bool is_default) const {
  extension_is_default_[std::string(key)] = is_default;
}

void ModelSettings::count_prediction_layer() {
  constexpr std::string_view kRecurrentLayers = "attention.recurrent_layers";
  read_.set("block_count", static_cast<int64_t>(block_count() + 1));
  read_.set("nextn_predict_layers", int64_t{1});
  if (!is_list(kRecurrentLayers)) return;
  Settings::Integers layers = *derived_.integers(kRecurrentLayers);
  layers.push_back(0);
  read_.set(std::string(kRecurrentLayers), layers);
}

Settings ModelSettings::as_gguf() const {
  Settings metadata(derived_.source());
  metadata.set("general.architecture", std::string(family_.architecture));
  for (const Settings* source : {&derived_, static_cast<const Settings*>(&read_)}) {
    for (const auto& [key, value] : source->values()) {
      const auto extension = extension_is_default_.find(key);
      if (extension != extension_is_default_.end() && extension->second) continue;
      metadata.set(fmt::format("{}.{}", family_.architecture, key), value);
    }
  }
  return metadata;
}

void ModelSettings::warn_of_extensions() const {
  std::vector<std::string> keys;
  for (const auto& [key, is_default] : extension_is_default_) {
    if (!is_default) keys.push_back(key_in_file(key));
  }
  if (keys.empty()) return;
  log_warning("Only samovar reads the model's {} from a GGUF file. Other engines may give other results with it.",
              fmt::join(keys, " and "));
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
    // choose_pooling() reads pooling_type directly from the metadata, so that read is not recorded.
    if (!is_own || !(read_.has(name) || (from_gguf() && name == "pooling_type"))) keys.push_back(key);
  }
  return keys;
}

// Keys outside the architecture's prefix are usually notes that tools leave, which llama.cpp ignores too. The exception
// is a key that says that the weights are stored in a rotated basis, such as those under prism.hadamard.
bool ModelSettings::is_unread_in_gguf(std::string_view key, const Settings::Value& value) const {
  const std::string prefix = fmt::format("{}.", family_.architecture);
  if (!key.starts_with(prefix)) return contains(key, "hadamard") || contains(key, "rotation");
  return !read_in_file_.contains(key) && !is_harmless_in_gguf(family_.architecture, key.substr(prefix.size()), value);
}

bool ModelSettings::is_unread_in_config(std::string_view key, const Settings::Value& value) const {
  if (family_.is_tower()) return key.starts_with("vision_config.rope") && !read_in_file_.contains(key);
  const std::string_view prefix = text_model_prefix(checkpoint_.settings());
  const std::string name = name_in_config(key.substr(key.starts_with(prefix) ? prefix.size() : 0));
  const std::string words = fmt::format("_{}_", name.substr(0, name.find('.')));
  const auto is_about = [&](std::string_view word) { return contains(words, word); };
  return (is_about("rope_") || is_about("_rotary_") || is_about("_quantization_")) && !read_in_file_.contains(name) &&
         !is_harmless_in_config(family_.architecture, name, value);
}

// Like locate(), and marks every name of the key as read: the first name that is present overrides the others.
ModelSettings::Location ModelSettings::locate_to_read(std::string_view key) const {
  Location location = locate(key);
  if (&location.settings == &derived_) return location;
  read_in_file_.insert(key_in_file(key));
  for (const SettingAlias& alias : family_.settings) {
    if (!from_gguf() && alias.gguf == key) read_in_file_.emplace(alias.hugging_face);
  }
  for (const auto& [ours, theirs] : kGgufSynonyms) {
    if (from_gguf() && ours == key) read_in_file_.insert(fmt::format("{}.{}", family_.architecture, theirs));
  }
  return location;
}

ModelSettings::Location ModelSettings::locate(std::string_view key) const {
  if (is_overridden(key)) return {overrides_, std::string(key)};
  if (derived_.has(key)) return {derived_, std::string(key)};
  if (from_gguf()) return {checkpoint_.settings(), key_in_file(key)};
  const bool has_alias = std::ranges::count(family_.settings, key, &SettingAlias::gguf) > 0;
  return {has_alias ? config_ : derived_, key_in_file(key)};
}

std::string ModelSettings::key_in_file(std::string_view key) const {
  if (from_gguf()) {
    const auto full_key = [&](std::string_view name) { return fmt::format("{}.{}", family_.architecture, name); };
    const auto exists = [&](std::string_view name) { return checkpoint_.settings().has(full_key(name)); };
    for (const auto& [ours, theirs] : kGgufSynonyms) {
      if (ours == key && !exists(ours) && exists(theirs)) return full_key(theirs);
    }
    return full_key(key);
  }
  std::optional<std::string_view> first_alias;
  for (const SettingAlias& alias : family_.settings) {
    if (alias.gguf != key) continue;
    if (config_.has(alias.hugging_face)) return std::string(alias.hugging_face);
    if (!first_alias) first_alias = alias.hugging_face;
  }
  return std::string(first_alias.value_or(key));
}

size_t ModelSettings::checked_size(std::string_view key, std::optional<int64_t> value, int64_t minimum,
                                   std::optional<size_t> fallback) const {
  if (!value && !fallback) derived_.fail_missing(key_in_file(key));
  if (!value) return *fallback;
  if (*value < minimum || *value > kMaxSize) {
    refuse(key, fmt::format("is {}, and should be between {} and {}", *value, minimum, kMaxSize));
  }
  return static_cast<size_t>(*value);
}

std::optional<int64_t> ModelSettings::integer(std::string_view key, std::optional<size_t> layer) const {
  const Location location = locate_to_read(key);
  if (!layer || !is_list(key)) return record_read(key, location.settings.integer(location.key));
  const Settings::Integers& list = *location.settings.integers(location.key);
  if (*layer >= list.size()) refuse(key, "does not list every layer");
  read_.set(std::string(key), list);
  return list[*layer];
}

template <class T>
std::optional<T> ModelSettings::record_read(std::string_view key, std::optional<T> value) const {
  if (value) read_.set(std::string(key), *value);
  return value;
}

}  // namespace samovar
