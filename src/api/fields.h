// Typed access to one JSON object of a request. A null counts as absent. A value of the wrong type throws an error that
// names its place, which is its path in the request, as in "messages[3].name".
//
// All Fields of one request share a record of which values were read, so that no field is dropped unnoticed.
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

struct RequestPictures;

class Fields {
 public:
  // `object` must outlive the Fields. `place` is empty for the request's top-level object.
  Fields(const Json& object, std::string place);

  const Json& json() const { return *object_; }
  const std::string& place() const { return place_; }
  std::string place_of(std::string_view key) const;

  const Json* find(std::string_view key) const;
  bool holds_text(std::string_view key) const;  // whether it is a string; other types are not marked as read

  std::optional<bool> flag(std::string_view key) const;
  std::optional<int64_t> integer(std::string_view key, int64_t lowest, int64_t highest = INT64_MAX) const;
  std::optional<float> real(std::string_view key) const;
  std::optional<std::string> text(std::string_view key) const;
  std::string required_text(std::string_view key) const;
  std::optional<std::string> one_of(std::string_view key, std::initializer_list<std::string_view> choices) const;
  std::optional<std::vector<std::string>> texts(std::string_view key) const;  // one string, or a list of strings
  std::optional<Fields> object(std::string_view key) const;
  Fields required_object(std::string_view key) const;
  std::vector<Fields> objects(std::string_view key) const;
  Fields item(std::string_view key, size_t index, const Json& object) const;  // an element of the list `key`
  // Returns an object whose keys are the client's own, such as a schema. Its keys are never reported as unknown.
  const Json* whole_object(std::string_view key) const;

  // Throws "'PLACE' must be EXPECTED.", where `expected` is a phrase such as "a list".
  [[noreturn]] void refuse(std::string_view key, std::string_view expected) const;

  // Mark fields as read, so that they are not reported as unknown. For fields that do not affect the reply.
  void ignore(std::initializer_list<std::string_view> keys) const;
  void ignore_rest() const;

  // Both add a notice that something does not reach the model: a member of this object, or the whole object with the
  // given type. leave_out_whole() also marks all its fields as read.
  void leave_out(std::string_view what) const;
  void leave_out_whole(std::string_view type) const;

  // Adds a notice for each field, in any object visited so far, that was not read and is not known to be harmless.
  void note_unknown_fields() const;
  Notices& notices() const;
  RequestPictures& pictures() const;

 private:
  struct Record;

  Fields(const Json& object, std::string place, std::shared_ptr<Record> record);
  const Json* typed(std::string_view key, bool (Json::*has_kind)() const noexcept, std::string_view expected) const;

  const Json* object_;
  std::string place_;
  std::shared_ptr<Record> record_;
};

}  // namespace samovar
