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

bool changes(Kind owner, std::string_view method) {
  constexpr std::string_view kOfLists[] = {"append", "clear", "extend", "insert", "pop", "remove", "reverse", "sort"};
  constexpr std::string_view kOfDicts[] = {"clear", "pop", "popitem", "setdefault", "update"};
  if (owner == Kind::list) return std::ranges::count(kOfLists, method) > 0;
  return owner == Kind::dict && std::ranges::count(kOfDicts, method) > 0;
}

void check_defined(const Value& owner) {
  if (owner.is(Kind::undefined)) fail("{} has no attributes or items", owner.describe());
}

std::optional<Value> python_attribute(const Value& owner, const Value& name) {
  if (owner.is(Kind::name_space)) {
    const Value* found = owner.attributes().find(name);
    return found != nullptr ? *found : Value::undefined(name);
  }
  if (const Builtin* method = find_method(owner, name.bytes())) {
    return Value::function([method, owner](const Arguments& arguments) { return (*method)(owner, arguments); }, owner);
  }
  if (owner.is(Kind::loop)) return owner.as_loop().attribute(name);
  if (changes(owner.kind(), name.bytes())) return Value::undefined(name);
  return std::nullopt;
}

std::optional<Value> python_item(const Value& owner, const Value& key) {
  if (owner.is(Kind::dict) && !key.is(Kind::list) && !key.is(Kind::dict)) {
    const Value* found = owner.dict().find(key);
    return found != nullptr ? std::optional(*found) : std::nullopt;
  }
  if (!key.is_integer() || !(owner.is_indexed() || owner.is_string())) return std::nullopt;
  const int64_t index = key.as_integer() + (key.as_integer() < 0 ? static_cast<int64_t>(owner.length()) : 0);
  if (index < 0) return std::nullopt;
  if (owner.is_indexed()) {
    return static_cast<size_t>(index) < owner.items().size() ? std::optional(owner.items()[index]) : std::nullopt;
  }
  const size_t offset = offset_of_character(owner.bytes(), index);
  if (offset == owner.bytes().size()) return std::nullopt;
  return Value(owner.text().part({offset, character_at(owner.bytes(), offset).end}), owner.kind());
}

int64_t slice_bound(const Value& bound, int64_t length, int64_t stride, int64_t otherwise) {
  if (bound.is(Kind::none)) return otherwise;
  const int64_t index = bound.as_integer() + (bound.as_integer() < 0 ? length : 0);
  return stride > 0 ? std::clamp<int64_t>(index, 0, length) : std::clamp<int64_t>(index, -1, length - 1);
}

}  // namespace

Value attribute_of(const Value& owner, const Value& name) {
  check_defined(owner);
  if (auto found = python_attribute(owner, name)) return std::move(*found);
  if (auto found = python_item(owner, name)) return std::move(*found);
  return Value::undefined(name);
}

Value item_of(const Value& owner, const Value& key) {
  check_defined(owner);
  if (auto found = python_item(owner, key)) return std::move(*found);
  if (auto found = key.is_string() ? python_attribute(owner, key) : std::nullopt) return std::move(*found);
  return Value::undefined(key);
}

Value item_at_path(const Value& owner, const Value& path) {
  if (!path.is_string()) return item_of(owner, path);
  Value reached = owner;
  for (const Value& part : split(path.text(), ".", -1, Side::left)) {
    const char* end = part.bytes().data() + part.bytes().size();
    uint32_t index = 0;
    const std::from_chars_result read = std::from_chars(part.bytes().data(), end, index);
    reached = item_of(reached, read.ec == std::errc() && read.ptr == end ? Value::integer(index) : part);
  }
  return reached;
}

Value slice_of(const Value& owner, const Value& start, const Value& stop, const Value& step) {
  if (!owner.is_indexed() && !owner.is_string()) owner.fail_expected("a list or string to slice");
  const auto length = static_cast<int64_t>(owner.length());
  const int64_t stride = step.is(Kind::none) ? 1 : std::clamp(step.as_integer(), -length - 1, length + 1);
  if (stride == 0) fail("a slice's step is zero");
  const int64_t first = slice_bound(start, length, stride, stride > 0 ? 0 : length - 1);
  const int64_t end = slice_bound(stop, length, stride, stride > 0 ? length : -1);
  if (owner.is_string() && stride == 1) {
    const ByteRange range{offset_of_character(owner.bytes(), first), offset_of_character(owner.bytes(), end)};
    return Value(owner.text().part(range), owner.kind());
  }
  const Value all = owner.iterated();
  List chosen;
  for (int64_t i = first; stride > 0 ? i < end : i > end; i += stride) chosen.push(all.items()[i]);
  if (!owner.is_string()) return Value(std::move(chosen), owner.kind());
  Text text;
  for (const Value& character : chosen) text.append(character.text());
  return Value(std::move(text), owner.kind());
}

bool is_changing_method(std::string_view name) { return changes(Kind::list, name) || changes(Kind::dict, name); }

}  // namespace samovar::jinja
