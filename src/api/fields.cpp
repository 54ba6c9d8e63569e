#include "api/fields.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <unordered_map>
#include <unordered_set>

#include "api/known_fields.h"
#include "api/picture_parts.h"
#include "base/error.h"
#include "text/long_integer.h"

namespace samovar {
namespace {

// Turns "messages[3].name" into "messages[].name".
std::string without_indices(std::string_view place) {
  std::string path;
  for (const char letter : place) {
    if (!path.ends_with('[') || letter == ']') path += letter;
  }
  return path;
}

// Returns null if the field is absent. An integer beyond 64 bits is rounded, since no setting needs its last digits.
Json number_at(const Fields& fields, std::string_view key, std::string_view expected) {
  const Json* value = fields.find(key);
  if (value == nullptr) return nullptr;
  if (!value->is_number() && !is_long_integer(*value)) fields.refuse(key, expected);
  return with_rounded_integers(*value);
}

}  // namespace

struct Fields::Record {
  std::unordered_map<const Json*, std::string> opened;  // the objects that have a Fields, with their places
  std::unordered_set<const Json*> read;                 // the values that a parser has read
  Notices notices;
  RequestPictures pictures;
};

Fields::Fields(const Json& object, std::string place) : Fields(object, std::move(place), std::make_shared<Record>()) {}

Fields::Fields(const Json& object, std::string place, std::shared_ptr<Record> record)
    : object_(&object), place_(std::move(place)), record_(std::move(record)) {
  if (!object.is_object()) fail("{} must be a JSON object.", place_.empty() ? "The request" : "'" + place_ + "'");
  record_->opened.try_emplace(object_, place_);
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
  record_->read.insert(&*found);
  return &*found;
}

bool Fields::holds_text(std::string_view key) const {
  const auto found = object_->find(key);
  return found != object_->end() && found->is_string() && find(key) != nullptr;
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
  const Json value = number_at(*this, key, "a whole number");
  if (value.is_null()) return {};
  const auto real = value.get<double>();
  const int64_t whole = std::abs(real) < 0x1p63 ? value.get<int64_t>() : real < 0 ? INT64_MIN : INT64_MAX;
  if (std::trunc(real) == real && whole >= lowest && whole <= highest) return whole;
  refuse(key, highest == INT64_MAX ? fmt::format("a whole number, {} or more", lowest)
                                   : fmt::format("a whole number from {} to {}", lowest, highest));
}

std::optional<float> Fields::real(std::string_view key) const {
  const Json value = number_at(*this, key, "a number");
  return value.is_null() ? std::nullopt : std::optional<float>(std::clamp(value.get<double>(), -1e38, 1e38));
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
  return value == nullptr ? std::nullopt : std::optional(Fields(*value, place_of(key), record_));
}

Fields Fields::required_object(std::string_view key) const {
  std::optional<Fields> value = object(key);
  if (!value) refuse(key, "given, as an object");
  return std::move(*value);
}

std::vector<Fields> Fields::objects(std::string_view key) const {
  std::vector<Fields> list;
  if (const Json* value = typed(key, &Json::is_array, "a list")) {
    for (const Json& object : *value) list.push_back(item(key, list.size(), object));
  }
  return list;
}

Fields Fields::item(std::string_view key, size_t index, const Json& object) const {
  return {object, fmt::format("{}[{}]", place_of(key), index), record_};
}

const Json* Fields::whole_object(std::string_view key) const { return typed(key, &Json::is_object, "a JSON object"); }

void Fields::ignore(std::initializer_list<std::string_view> keys) const {
  for (const std::string_view key : keys) find(key);
}

void Fields::ignore_rest() const {
  for (const Json& value : *object_) record_->read.insert(&value);
}

void Fields::leave_out(std::string_view what) const {
  record_->notices.add(Notices::Kind::left_out, without_indices(place_of(what)));
}

void Fields::leave_out_whole(std::string_view type) const {
  ignore_rest();
  record_->notices.add(Notices::Kind::left_out, fmt::format("{}={}", without_indices(place_), type));
}

void Fields::note_unknown_fields() const {
  for (const auto& [object, place] : record_->opened) {
    const std::string prefix = place.empty() ? "" : without_indices(place) + ".";
    for (const auto& field : object->items()) {
      if (field.value().is_null() || record_->read.contains(&field.value())) continue;
      if (const std::string path = prefix + field.key(); !is_harmless_field(path))
        record_->notices.add(Notices::Kind::unknown_field, path);
    }
  }
}

Notices& Fields::notices() const { return record_->notices; }

RequestPictures& Fields::pictures() const { return record_->pictures; }

}  // namespace samovar
