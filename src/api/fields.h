// Reads a JSON object of a request. A null counts as absent. A value of the wrong kind is an error that names its
// place. The objects of one request keep a common record of what was read, so that no field is dropped unnoticed.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "api/notices.h"
#include "text/json.h"

namespace samovar {

class Fields {
 public:
  // The object must outlive this. `place` is empty for the request itself.
  Fields(const Json& object, std::string place);

  const Json& json() const { return *object_; }
  const std::string& place() const { return place_; }
  std::string place_of(std::string_view key) const;

  const Json* find(std::string_view key) const;
  bool holds_text(std::string_view key) const;  // a value of another kind does not count as read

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
  Fields item(std::string_view key, size_t index, const Json& object) const;  // of the list under that key
  const Json* whole_object(std::string_view key) const;  // whose keys are the client's own, as in a schema

  // `expected` is as in "a list".
  [[noreturn]] void refuse(std::string_view key, std::string_view expected) const;

  // For fields that ask nothing of the model.
  void ignore(std::initializer_list<std::string_view> keys) const;
  void ignore_rest() const;

  // Both name something within this object in the reply's header. After the second, none of its fields is unknown.
  void leave_out(std::string_view what) const;
  void leave_out_whole(std::string_view type) const;

  // Adds to the omissions those fields, of any object that was opened, that were not read and are not harmless.
  void note_unknown_fields() const;
  Notices& notices() const;

 private:
  struct Record;

  Fields(const Json& object, std::string place, std::shared_ptr<Record> record);
  const Json* typed(std::string_view key, bool (Json::*has_kind)() const noexcept, std::string_view expected) const;

  const Json* object_;
  std::string place_;
  std::shared_ptr<Record> record_;
};

}  // namespace samovar
