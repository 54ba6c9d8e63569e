// A value in a parsed JSON file. Each node knows its own path, so every error can name the file and the key.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace samovar {

class JsonNode {
 public:
  // Returns the root, which must be an object. Strings from the file stay valid as long as any of its nodes lives.
  static JsonNode parse(const std::filesystem::path& file);

  // False for null, and for a key that is missing.
  explicit operator bool() const;
  JsonNode operator[](std::string_view key) const;

  // These throw if the value has another type. For a missing or null value, text_or and flag_or return `otherwise`, and
  // items returns an empty list.
  std::string_view text() const;
  int64_t integer() const;
  double real() const;
  std::string_view text_or(std::string_view otherwise) const { return *this ? text() : otherwise; }
  bool flag_or(bool otherwise) const;
  std::vector<JsonNode> items() const;

  // These visit a vocabulary or a list of merges without allocating a node for each element.
  void for_each_integer_field(const std::function<void(std::string_view, int64_t)>& visit) const;
  void for_each_scored_text(const std::function<void(std::string_view, double)>& visit) const;
  void for_each_text_or_pair(const std::function<void(std::string_view)>& visit_text,
                             const std::function<void(std::string_view, std::string_view)>& visit_pair) const;

  [[noreturn]] void should_be(std::string_view expected) const;
  [[noreturn]] void unsupported(std::string_view what) const;

 private:
  struct Impl;
  explicit JsonNode(Impl impl);
  template <class T>
  T as(std::string_view expected) const;

  std::shared_ptr<const Impl> impl_;  // opaque, so that this header need not include simdjson
};

}  // namespace samovar
