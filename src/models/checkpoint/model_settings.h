// A checkpoint's settings under their GGUF names, whichever format it has, checked for range. It notes what is read:
// a GGUF file of the model must state that, and what is left over may be a feature that samovar lacks.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "formats/checkpoint.h"
#include "models/family.h"

namespace samovar {

// What a multimodal checkpoint's config.json has in front of its text model's keys. Empty for any other.
std::string_view text_model_prefix(const Settings& config);

class ModelSettings {
 public:
  ModelSettings(const Checkpoint& checkpoint, const Family& family);

  bool from_gguf() const { return checkpoint_.format() == CheckpointFormat::gguf; }
  bool has(std::string_view key) const;
  bool is_overridden(std::string_view key) const { return overrides_.has(key); }  // by the user

  // Sizes are at least 1, and numbers are finite and above 0. Without a fallback the key must be there.
  size_t size(std::string_view key, std::optional<size_t> fallback = {}) const;
  double positive(std::string_view key, std::optional<double> fallback = {}) const;
  size_t count(std::string_view key) const;  // 0 if it is absent
  size_t block_count() const;

  // For keys that hold one number, or one for each layer.
  size_t size_at(std::string_view key, size_t layer, std::optional<size_t> fallback = {}) const;
  size_t count_at(std::string_view key, size_t layer) const;
  bool is_list(std::string_view key) const;

  std::optional<double> real(std::string_view key) const;  // as precise as GGUF holds it
  std::optional<bool> flag(std::string_view key) const;
  std::optional<std::string> text(std::string_view key) const;

  // For a GGUF key that only restates what the family does: it counts as read if it has this value.
  void accept(std::string_view key, const Settings::Value& value) const;

  // Throws "FILE: KEY <complaint>.", with the key as the file spells it.
  [[noreturn]] void refuse(std::string_view key, std::string_view complaint) const;

  // The text model's part of config.json, with the family's defaults and RoPE's keys under rope_parameters. Empty for
  // GGUF.
  const Settings& config() const { return config_; }
  // The same, and marks `key` as read. A RoPE key that is read through config() alone would be refused as unknown.
  const Settings& config_to_read(std::string_view key) const;
  size_t config_size(std::string_view key) const { return checked(key, config_to_read(key).integer(key), 1, {}); }
  void derive(std::string_view key, Settings::Value value) { derived_.set(std::string(key), std::move(value)); }
  void derive_size(std::string_view key, size_t size) { derive(key, static_cast<int64_t>(size)); }

  // Other engines do not read these keys, and assume the usual value. A GGUF file states only an unusual one.
  double own(std::string_view key, double usual) const;
  void mark_own(std::string_view key, bool is_usual) const;

  Settings as_gguf() const;
  std::vector<std::string> unusual_keys() const;

  // The keys that could change the model's results and that nothing has read, as the file spells them. In GGUF these
  // are the architecture's keys; in config.json, those of RoPE and of quantization.
  std::vector<std::string> unread_keys() const;

  // Of the checkpoint's overrides, as they are spelled there. Those of the tokenizer and general ones are not judged.
  std::vector<std::string> unread_overrides() const;

 private:
  struct Place {
    const Settings& settings;
    std::string key;
  };

  Place locate(std::string_view key) const;
  Place locate_to_read(std::string_view key) const;
  bool is_unread_in_gguf(std::string_view key, const Settings::Value& value) const;
  bool is_unread_in_config(std::string_view key, const Settings::Value& value) const;
  std::string spelled(std::string_view key) const;
  size_t checked(std::string_view key, std::optional<int64_t> value, int64_t least,
                 std::optional<size_t> fallback) const;
  std::optional<int64_t> integer(std::string_view key, std::optional<size_t> layer = {}) const;
  template <class T>
  std::optional<T> noted(std::string_view key, std::optional<T> value) const;

  const Checkpoint& checkpoint_;
  const Family& family_;
  Settings overrides_;  // without the architecture in their keys
  Settings config_;
  Settings derived_;
  mutable Settings read_;                                    // under GGUF's names
  mutable std::set<std::string, std::less<>> read_in_file_;  // under the names in the metadata, or in config()
  mutable std::map<std::string, bool, std::less<>> own_is_usual_;
};

}  // namespace samovar
