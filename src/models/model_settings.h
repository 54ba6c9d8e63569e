// A checkpoint's settings under their GGUF names, whichever format it has, checked for range.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "formats/checkpoint.h"
#include "models/family.h"

namespace samovar {

// A key with no alias is looked up as it is, which reaches settings that only config.json has.
class ModelSettings {
 public:
  ModelSettings(const Checkpoint& checkpoint, const Family& family) : checkpoint_(checkpoint), family_(family) {}

  bool from_gguf() const { return checkpoint_.format() == CheckpointFormat::gguf; }

  // Sizes and counts are at least 1, and numbers are finite and above 0. Without a fallback the key must be there.
  size_t size(std::string_view key, std::optional<size_t> fallback = {}) const;
  double positive(std::string_view key, std::optional<double> fallback = {}) const;

  std::optional<double> real(std::string_view key) const { return raw().real(stored_key(key)); }
  std::optional<bool> flag(std::string_view key) const { return raw().flag(stored_key(key)); }
  std::optional<std::string> text(std::string_view key) const { return raw().text(stored_key(key)); }
  const Settings::Texts* texts(std::string_view key) const { return raw().texts(stored_key(key)); }

  // Throws "FILE: KEY <complaint>."
  [[noreturn]] void refuse(std::string_view key, std::string_view complaint) const;

 private:
  const Settings& raw() const { return checkpoint_.settings(); }
  std::string stored_key(std::string_view key) const;

  const Checkpoint& checkpoint_;
  const Family& family_;
};

}  // namespace samovar
