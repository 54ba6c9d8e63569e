#include "text/jinja/access.h"

#include <algorithm>
#include <charconv>

#include "base/error.h"
#include "text/jinja/builtin.h"
#include "text/jinja/characters.h"
#include "text/jinja/loop.h"
#include "text/jinja/strings.h"

namespace samovar::jinja {
namespace {

bool is_mutating(Kind object, std::string_view method) {
  constexpr std::string_view kOfLists[] = {"append", "clear", "extend", "insert", "pop", "remove", "reverse", "sort"};
  constexpr std::string_view kOfDicts[] = {"clear", "pop", "popitem", "setdefault", "update"};
  if (object == Kind::list) return std::ranges::count(kOfLists, method) > 0;
  return object == Kind::dict && std::ranges::count(kOfDicts, method) > 0;
}

void check_defined(const Value& object) {
  if (object.is(Kind::undefined)) fail("{} has no attributes or items", object.describe());
}

// Python's getattr: a bound method, or an attribute of a namespace or loop. Returns nullopt if there is none.
std::optional<Value> python_attribute(const Value& object, const Value& name) {
  if (object.is(Kind::name_space)) {
    const Value* found = object.attributes().find(name);
    return found != nullptr ? *found : Value::undefined(name);
  }
  if (const Builtin* method = find_method(object, name.bytes())) {
    return Value::function([method, object](const Arguments& arguments) { return (*method)(object, arguments); },
                           object);
  }
  if (object.is(Kind::loop)) return object.as_loop().attribute(name);
  if (is_mutating(object.kind(), name.bytes())) return Value::undefined(name);
  return std::nullopt;
}

// Python's object[key]. Returns nullopt where Python would raise an error.
std::optional<Value> python_item(const Value& object, const Value& key) {
  if (object.is(Kind::dict) && !key.is(Kind::list) && !key.is(Kind::dict)) {
    const Value* found = object.dict().find(key);
    return found != nullptr ? std::optional(*found) : std::nullopt;
  }
  if (!key.is_integer() || !(object.is_indexable() || object.is_string())) return std::nullopt;
  const int64_t index = key.as_integer() + (key.as_integer() < 0 ? static_cast<int64_t>(object.length()) : 0);
  if (index < 0) return std::nullopt;
  if (object.is_indexable()) {
    return static_cast<size_t>(index) < object.items().size() ? std::optional(object.items()[index]) : std::nullopt;
  }
  const size_t offset = offset_of_character(object.bytes(), index);
  if (offset == object.bytes().size()) return std::nullopt;
  return Value(object.text().part({offset, character_at(object.bytes(), offset).end}), object.kind());
}

int64_t slice_bound(const Value& bound, int64_t length, int64_t stride, int64_t otherwise) {
  if (bound.is(Kind::none)) return otherwise;
  const int64_t index = bound.as_integer() + (bound.as_integer() < 0 ? length : 0);
  return stride > 0 ? std::clamp<int64_t>(index, 0, length) : std::clamp<int64_t>(index, -1, length - 1);
}

}  // namespace

Value get_attribute(const Value& object, const Value& name) {
  check_defined(object);
  if (auto found = python_attribute(object, name)) return std::move(*found);
  if (auto found = python_item(object, name)) return std::move(*found);
  return Value::undefined(name);
}

Value get_item(const Value& object, const Value& key) {
  check_defined(object);
  if (auto found = python_item(object, key)) return std::move(*found);
  if (auto found = key.is_string() ? python_attribute(object, key) : std::nullopt) return std::move(*found);
  return Value::undefined(key);
}

Value item_at_path(const Value& object, const Value& path) {
  if (!path.is_string()) return get_item(object, path);
  Value reached = object;
  for (const Value& part : split(path.text(), ".", -1, Side::left)) {
    const char* end = part.bytes().data() + part.bytes().size();
    uint32_t index = 0;
    const std::from_chars_result read = std::from_chars(part.bytes().data(), end, index);
    reached = get_item(reached, read.ec == std::errc() && read.ptr == end ? Value::integer(index) : part);
  }
  return reached;
}

Value slice_of(const Value& object, const Value& start, const Value& stop, const Value& step) {
  if (!object.is_indexable() && !object.is_string()) object.fail_expected("a list or string to slice");
  const auto length = static_cast<int64_t>(object.length());
  const int64_t stride = step.is(Kind::none) ? 1 : std::clamp(step.as_integer(), -length - 1, length + 1);
  if (stride == 0) fail("a slice's step is zero");
  const int64_t first = slice_bound(start, length, stride, stride > 0 ? 0 : length - 1);
  const int64_t end = slice_bound(stop, length, stride, stride > 0 ? length : -1);
  if (object.is_string() && stride == 1) {
    const ByteRange range{offset_of_character(object.bytes(), first), offset_of_character(object.bytes(), end)};
    return Value(object.text().part(range), object.kind());
  }
  const Value all = object.to_sequence();
  List chosen;
  for (int64_t i = first; stride > 0 ? i < end : i > end; i += stride) chosen.push(all.items()[i]);
  if (!object.is_string()) return Value(std::move(chosen), object.kind());
  Text text;
  for (const Value& character : chosen) text.append(character.text());
  return Value(std::move(text), object.kind());
}

bool is_mutating_method(std::string_view name) {
  return is_mutating(Kind::list, name) || is_mutating(Kind::dict, name);
}

}  // namespace samovar::jinja
