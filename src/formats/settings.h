// A checkpoint's key-value settings: a GGUF file's metadata, or a JSON file with nested keys joined by dots.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace samovar {

class Settings {
 public:
  using Integers = std::vector<int64_t>;  // lists of booleans too
  using Reals = std::vector<double>;
  using Texts = std::vector<std::string>;
  using Value = std::variant<bool, int64_t, double, std::string, Integers, Reals, Texts>;

  // `source` names the file in errors.
  explicit Settings(std::string source = {}) : source_(std::move(source)) {}

  // Nulls are left out. If a list is not all numbers or all strings, each element gets its index as a key. Python's
  // Infinity becomes the largest double, and its NaN becomes a string.
  static Settings from_json(std::string source, std::string_view json);

  const std::string& source() const { return source_; }
  const std::map<std::string, Value, std::less<>>& values() const { return values_; }
  void set(std::string key, Value value) { values_.insert_or_assign(std::move(key), std::move(value)); }
  bool has(std::string_view key) const { return values_.contains(key); }

  // Each getter returns nullopt or null if the key is absent, and throws if its value has another type.
  std::optional<bool> flag(std::string_view key) const;
  std::optional<int64_t> integer(std::string_view key) const;
  std::optional<double> real(std::string_view key) const;
  std::optional<std::string> text(std::string_view key) const;
  const Integers* integers(std::string_view key) const;
  const Reals* reals(std::string_view key) const;
  const Texts* texts(std::string_view key) const;

  // For a key that holds either one integer or a list of them, as token ids do. Empty if the key is absent.
  Integers one_or_more_integers(std::string_view key) const;

  [[noreturn]] void fail_missing(std::string_view key) const;

 private:
  template <class T>
  const T* find(std::string_view key, std::string_view expected) const;
  template <class T>
  bool holds(std::string_view key) const;

  std::string source_;
  std::map<std::string, Value, std::less<>> values_;
};

}  // namespace samovar
