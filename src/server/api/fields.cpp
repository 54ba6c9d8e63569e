#include "server/api/fields.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <mutex>
#include <set>

#include "base/error.h"
#include "base/log.h"

namespace samovar::server {
namespace {

constexpr size_t kLongestIdentifier = 40;
constexpr size_t kMostReportedNames = 1000;

}  // namespace

std::string as_identifier(std::string_view name) {
  const size_t size = name.find_first_not_of("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.-");
  return std::string(name.substr(0, std::min(size, kLongestIdentifier)));
}

void report_left_out(std::string_view what, std::string_view name) {
  static std::mutex mutex;
  static std::set<std::string> reported;
  const std::string line = fmt::format("{} '{}' is not supported, and is left out.", what, as_identifier(name));
  const std::lock_guard lock(mutex);
  if (reported.size() < kMostReportedNames && reported.insert(line).second) log_line(LogLevel::info, line);
}

Fields::Fields(const Json& object, std::string place) : object_(&object), place_(std::move(place)) {
  if (!object.is_object()) fail("{} must be a JSON object.", place_.empty() ? "The request" : "'" + place_ + "'");
}

std::string Fields::place_of(std::string_view key) const {
  return place_.empty() ? std::string(key) : fmt::format("{}.{}", place_, key);
}

void Fields::refuse(std::string_view key, std::string_view expected) const {
  fail("'{}' must be {}.", place_of(key), expected);
}

const Json* Fields::find(std::string_view key) const {
  const auto found = object_->find(key);
  if (found == object_->end() || found->is_null()) return nullptr;
  return read_.emplace_back(&*found);
}

const Json* Fields::typed(std::string_view key, bool (Json::*has_kind)() const noexcept,
                          std::string_view expected) const {
  const Json* value = find(key);
  if (value != nullptr && !(value->*has_kind)()) refuse(key, expected);
  return value;
}

std::optional<bool> Fields::flag(std::string_view key) const {
  const Json* value = typed(key, &Json::is_boolean, "true or false");
  return value == nullptr ? std::nullopt : std::optional(value->get<bool>());
}

std::optional<int64_t> Fields::integer(std::string_view key, int64_t lowest, int64_t highest) const {
  const Json* value = typed(key, &Json::is_number, "a whole number");
  if (value == nullptr) return {};
  const auto real = value->get<double>();
  const int64_t whole = std::abs(real) < 0x1p63 ? value->get<int64_t>() : real < 0 ? INT64_MIN : INT64_MAX;
  if (std::trunc(real) == real && whole >= lowest && whole <= highest) return whole;
  refuse(key, highest == INT64_MAX ? fmt::format("a whole number, {} or more", lowest)
                                   : fmt::format("a whole number from {} to {}", lowest, highest));
}

std::optional<float> Fields::real(std::string_view key) const {
  const Json* value = typed(key, &Json::is_number, "a number");
  return value == nullptr ? std::nullopt : std::optional<float>(std::clamp(value->get<double>(), -1e38, 1e38));
}

std::optional<std::string> Fields::text(std::string_view key) const {
  const Json* value = typed(key, &Json::is_string, "a string");
  return value == nullptr ? std::nullopt : std::optional(value->get<std::string>());
}

std::string Fields::required_text(std::string_view key) const {
  std::optional<std::string> value = text(key);
  if (!value) refuse(key, "given, as a string");
  return std::move(*value);
}

std::optional<std::string> Fields::one_of(std::string_view key, std::initializer_list<std::string_view> choices) const {
  std::optional<std::string> value = text(key);
  if (value && std::ranges::count(choices, *value) == 0)
    refuse(key, fmt::format("one of {}", fmt::join(choices, ", ")));
  return value;
}

std::optional<std::vector<std::string>> Fields::texts(std::string_view key) const {
  const Json* value = find(key);
  if (value == nullptr) return {};
  std::vector<std::string> list;
  for (const Json& item : *value) {
    if (!item.is_string() || value->is_object()) refuse(key, "a string or a list of strings");
    list.push_back(item);
  }
  return list;
}

std::optional<Fields> Fields::object(std::string_view key) const {
  const Json* value = find(key);
  return value == nullptr ? std::nullopt : std::optional(Fields(*value, place_of(key)));
}

Fields Fields::required_object(std::string_view key) const {
  std::optional<Fields> value = object(key);
  if (!value) refuse(key, "given, as an object");
  return std::move(*value);
}

std::vector<Fields> Fields::objects(std::string_view key) const {
  std::vector<Fields> list;
  if (const Json* value = typed(key, &Json::is_array, "a list")) {
    for (const Json& item : *value) list.emplace_back(item, fmt::format("{}[{}]", place_of(key), list.size()));
  }
  return list;
}

void Fields::ignore(std::initializer_list<std::string_view> keys) const {
  for (const std::string_view key : keys) find(key);
}

void Fields::report_unread() const {
  for (const auto& field : object_->items()) {
    if (!field.value().is_null() && std::ranges::count(read_, &field.value()) == 0)
      report_left_out("The request field", field.key());
  }
}

}  // namespace samovar::server
