// A checkpoint's hyperparameters under their GGUF keys, whichever format it has, checked for range. A user's override
// comes first, then a value that was derived, then the file's.
//
// Every read is recorded, for two reasons: a converted GGUF file must state the keys that were read, and a key that was
// never read may be a feature that samovar lacks.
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

// The prefix of the text model's keys in a multimodal config.json, such as "text_config.". Empty for other models.
std::string_view text_model_prefix(const Settings& config);

class ModelSettings {
 public:
  ModelSettings(const Checkpoint& checkpoint, const Family& family);

  bool from_gguf() const { return checkpoint_.format() == CheckpointFormat::gguf; }
  bool has(std::string_view key) const;
  bool is_overridden(std::string_view key) const { return overrides_.has(key); }  // by the user

  // size() is at least 1, and positive() is finite and above 0. Without a fallback, a missing key throws.
  size_t size(std::string_view key, std::optional<size_t> fallback = {}) const;
  double positive(std::string_view key, std::optional<double> fallback = {}) const;
  size_t count(std::string_view key) const;  // 0 if it is absent
  size_t block_count() const;

  // For keys that hold one number, or one for each layer.
  size_t size_at(std::string_view key, size_t layer, std::optional<size_t> fallback = {}) const;
  size_t count_at(std::string_view key, size_t layer) const;
  bool is_list(std::string_view key) const;

  std::optional<double> real(std::string_view key) const;  // rounded to float, as GGUF stores it
  std::optional<bool> flag(std::string_view key) const;
  std::optional<std::string> text(std::string_view key) const;
  Settings::Reals numbers(std::string_view key) const;  // one number or a list of them; empty if the key is absent

  // For a GGUF key that only restates what the family does anyway: marks it as read if it has this value.
  void accept(std::string_view key, const Settings::Value& value) const;

  // Throws "FILE: KEY <complaint>.", with the key as the file spells it.
  [[noreturn]] void refuse(std::string_view key, std::string_view complaint) const;

  // The text model's part of config.json, with the family's defaults filled in and all RoPE keys gathered under
  // rope_parameters. For a tower it is the whole file, with the preprocessor's settings under image_processor. Empty
  // for a GGUF file.
  const Settings& config() const { return config_; }
  // Like config(), and marks `key` as read. A RoPE key that is read through config() alone would be refused as unknown.
  const Settings& config_to_read(std::string_view key) const;
  size_t config_size(std::string_view key) const { return checked_size(key, config_to_read(key).integer(key), 1, {}); }
  // Sets a GGUF key to a value that was computed from other settings.
  void derive(std::string_view key, Settings::Value value) { derived_.set(std::string(key), std::move(value)); }
  void derive_size(std::string_view key, size_t size) { derive(key, static_cast<int64_t>(size)); }

  // An extension is a key that other engines do not read from GGUF files: they assume its default. A converted file
  // states it only if its value differs. read_extension() reads a positive number and marks it; mark_extension() is for
  // keys of other types.
  double read_extension(std::string_view key, double default_value) const;
  void mark_extension(std::string_view key, bool is_default) const;

  // The keys that a GGUF file of this model must state: all that were read or derived, but for extensions at their
  // default.
  Settings as_gguf() const;
  // Before as_gguf(), if the file gets a prediction block: GGUF counts that as one more layer, in lists too.
  void count_prediction_layer();
  // Logs a warning if a converted file states an extension.
  void warn_of_extensions() const;

  // The keys that could change the model's results and that nothing has read, as the file spells them. In GGUF these
  // are the architecture's keys; in config.json, those of RoPE and of quantization.
  std::vector<std::string> unread_keys() const;

  // The user's overrides that nothing has read, as the user spelled them. Keys under general. and tokenizer. are not
  // checked here.
  std::vector<std::string> unread_overrides() const;

 private:
  struct Location {
    const Settings& settings;
    std::string key;
  };

  Location locate(std::string_view key) const;
  Location locate_to_read(std::string_view key) const;
  bool is_unread_in_gguf(std::string_view key, const Settings::Value& value) const;
  bool is_unread_in_config(std::string_view key, const Settings::Value& value) const;
  std::string key_in_file(std::string_view key) const;
  size_t checked_size(std::string_view key, std::optional<int64_t> value, int64_t minimum,
                      std::optional<size_t> fallback) const;
  std::optional<int64_t> integer(std::string_view key, std::optional<size_t> layer = {}) const;
  template <class T>
  std::optional<T> record_read(std::string_view key, std::optional<T> value) const;

  const Checkpoint& checkpoint_;
  const Family& family_;
  Settings overrides_;  // keys without the "ARCHITECTURE." prefix
  Settings config_;
  Settings derived_;
  mutable Settings read_;  // the values that were read, by GGUF key
  // The keys that were read, as the GGUF metadata or config() spells them.
  mutable std::set<std::string, std::less<>> read_in_file_;
  mutable std::map<std::string, bool, std::less<>> extension_is_default_;
};

}  // namespace samovar
