// Reads a JSON object of a request. A null counts as absent. A value of the wrong kind is an error that names its
// place.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "text/json.h"

namespace samovar::server {

class Fields {
 public:
  // The object must outlive this. `place` is empty for the request itself.
  Fields(const Json& object, std::string place);

  const std::string& place() const { return place_; }
  std::string place_of(std::string_view key) const;

  const Json* find(std::string_view key) const;
  bool holds_text(std::string_view key) const { return find(key) != nullptr && find(key)->is_string(); }

  std::optional<bool> flag(std::string_view key) const;
  std::optional<int64_t> integer(std::string_view key, int64_t lowest, int64_t highest = INT64_MAX) const;
  std::optional<float> real(std::string_view key) const;
  std::optional<std::string> text(std::string_view key) const;
  std::string required_text(std::string_view key) const;
  std::optional<std::string> one_of(std::string_view key, std::initializer_list<std::string_view> choices) const;
  std::optional<std::vector<std::string>> texts(std::string_view key) const;  // one text, or a list
  std::optional<Fields> object(std::string_view key) const;
  Fields required_object(std::string_view key) const;
  std::vector<Fields> objects(std::string_view key) const;

  // `expected` is as in "a list".
  [[noreturn]] void refuse(std::string_view key, std::string_view expected) const;

  // For fields that ask nothing of the model.
  void ignore(std::initializer_list<std::string_view> keys) const;

  // Logs the fields that nothing has asked for.
  void report_unread() const;

 private:
  const Json* typed(std::string_view key, bool (Json::*has_kind)() const noexcept, std::string_view expected) const;

  const Json* object_;
  std::string place_;
  mutable std::vector<const Json*> read_;
};

// Logs, once for each name, what a client has sent and the server leaves out. `name` is cut down to a short identifier.
void report_left_out(std::string_view what, std::string_view name);

// The same identifier, for text that goes into a prompt or an error.
std::string as_identifier(std::string_view name);

}  // namespace samovar::server
