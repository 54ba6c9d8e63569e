// The non-mutating methods of Python's strings, lists and dicts, and the methods of `loop`.
#include <algorithm>

#include "base/error.h"
#include "text/jinja/access.h"
#include "text/jinja/builtin.h"
#include "text/jinja/characters.h"
#include "text/jinja/formatting.h"
#include "text/jinja/loop.h"
#include "text/jinja/strings.h"

namespace samovar::jinja {
namespace {

template <Side side>
Value strip(const Call& call) {
  return Value(call.self.text().part(strip_range(call.self.bytes(), side, call.bytes("chars"))), call.self.kind());
}

template <Side from>
Value split_string(const Call& call) {
  return Value(split(call.self.text(), call.bytes("sep"), call.integer("maxsplit", -1), from));
}

Value lines(const Call& call) { return Value(split_lines(call.self.text(), call.flag("keepends"))); }

template <Side from>
Value partition(const Call& call) {
  const Text& text = call.self.text();
  const std::string_view separator = call.required("sep").bytes();
  if (separator.empty()) fail("a string cannot be split at an empty separator");
  const size_t at = from == Side::left ? find_first(text.bytes(), separator) : find_last(text.bytes(), separator);
  const size_t edge = from == Side::left ? text.size() : 0;
  const ByteRange gap = at == kNotFound ? ByteRange{edge, edge} : ByteRange{at, at + separator.size()};
  List parts;
  for (const ByteRange range : {ByteRange{0, gap.begin}, gap, ByteRange{gap.end, text.size()}}) {
    parts.push(Value(text.part(range)));
  }
  return Value(std::move(parts), Kind::tuple);
}

// The slice of the string that the optional arguments `start` and `end` select.
Value searched_part(const Call& call) {
  if (call.find_not_none("start") == nullptr && call.find_not_none("end") == nullptr) return call.self;
  return slice_of(call.self, Value::integer(call.integer("start", 0)),
                  Value::integer(call.integer("end", kLongestText)), Value::none());
}

bool has_at_side(std::string_view bytes, std::string_view affix, Side side) {
  Budget::spend_on_bytes(affix.size());
  return side == Side::left ? bytes.starts_with(affix) : bytes.ends_with(affix);
}

template <Side side>
Value has_affix(const Call& call) {
  const Value part = searched_part(call);
  const Value& wanted = call.required("affix");
  const auto matches = [&](const Value& affix) { return has_at_side(part.bytes(), affix.bytes(), side); };
  if (!wanted.is(Kind::tuple)) return Value::boolean(matches(wanted));
  return Value::boolean(std::any_of(wanted.items().begin(), wanted.items().end(), matches));
}

template <Side side>
Value remove_affix(const Call& call) {
  const Text& text = call.self.text();
  const std::string_view affix = call.required("affix").bytes();
  if (!has_at_side(text.bytes(), affix, side)) return call.self;
  return Value(
      text.part(side == Side::left ? ByteRange{affix.size(), text.size()} : ByteRange{0, text.size() - affix.size()}));
}

template <Side from>
Value find(const Call& call) {
  const Value part = searched_part(call);
  const std::string_view needle = call.required("sub").bytes();
  const size_t at = from == Side::left ? find_first(part.bytes(), needle) : find_last(part.bytes(), needle);
  if (at == kNotFound) return Value::integer(-1);
  const auto length = static_cast<int64_t>(call.self.length());
  const int64_t start = call.integer("start", 0);
  if (start > length) return Value::integer(-1);
  const int64_t skipped = start < 0 ? std::max<int64_t>(start + length, 0) : start;
  return Value::integer(skipped + static_cast<int64_t>(count_characters(part.bytes().substr(0, at))));
}

template <Side from>
Value index_in_string(const Call& call) {
  Value index = find<from>(call);
  if (index.as_integer() < 0) fail("index does not find {}", quote(call.required("sub").bytes()));
  return index;
}

Value count_in_string(const Call& call) {
  const Value part = searched_part(call);
  const std::string_view needle = call.required("sub").bytes();
  if (needle.empty()) return Value::integer(static_cast<int64_t>(part.length()) + 1);
  int64_t count = 0;
  for (size_t at = 0; (at = find_first(part.bytes(), needle, at)) != kNotFound; at += needle.size()) ++count;
  return Value::integer(count);
}

Value replace_method(const Call& call) {
  const std::string_view old = call.required("old").bytes();
  return Value(replaced(call.self.text(), old, call.required("new").text(), call.integer("count", -1)));
}

Value join_method(const Call& call) {
  const Value parts = call.required("iterable").to_sequence();
  Text text;
  for (const Value& part : parts.items()) {
    if (&part != parts.items().begin()) text.append(call.self.text());
    text.append(part.text());
  }
  return Value(std::move(text));
}

Value format_method(const Call& call) { return Value(format_with_braces(call.self.text(), call.arguments)); }

template <Casing casing>
Value change_case(const Call& call) {
  return Value(with_casing(call.self.text(), casing), call.self.kind());
}

template <bool (*holds)(std::string_view)>
Value whole_string(const Call& call) {
  return Value::boolean(holds(call.self.bytes()));
}

template <bool (*holds)(char32_t)>
Value every_character(const Call& call) {
  bool all = call.self.is_truthy();
  for_each_character(call.self.bytes(), [&](Character character) { all = all && holds(character.code); });
  return Value::boolean(all);
}

template <Side side>
Value pad(const Call& call) {
  const int64_t width = call.required("width").as_integer();
  return Value(padded(call.self.text(), width, side, call.bytes("fillchar").value_or(" ")));
}

Value fill_with_zeros(const Call& call) {
  const Text& text = call.self.text();
  const int64_t sign = text.bytes().starts_with('-') || text.bytes().starts_with('+') ? 1 : 0;
  const int64_t width = std::max(call.required("width").as_integer(), sign) - sign;
  Text result = text.part({0, static_cast<size_t>(sign)});
  result.append(padded(text.part({result.size(), text.size()}), width, Side::left, "0"));
  return Value(std::move(result));
}

Value index_in_list(const Call& call) {
  const List& items = call.self.items();
  const Value& wanted = call.required("value");
  const Value* found = std::find_if(items.begin(), items.end(), [&](const Value& item) { return equal(item, wanted); });
  if (found == items.end()) fail("index does not find the value in the list");
  return Value::integer(found - items.begin());
}

Value count_in_list(const Call& call) {
  const List& items = call.self.items();
  const Value& wanted = call.required("value");
  return Value::integer(
      std::count_if(items.begin(), items.end(), [&](const Value& item) { return equal(item, wanted); }));
}

Value itself(const Call& call) { return call.self; }

Value get(const Call& call) {
  const Value* found = call.self.dict().find(call.required("key"));
  if (found == nullptr) found = call.find("default");
  return found != nullptr ? *found : Value::none();
}

Value pairs(const Call& call) { return Value(call.self.dict().pairs(), Kind::view); }

template <Value Dict::Entry::*member>
Value dict_view(const Call& call) {
  List items;
  for (const Dict::Entry& entry : call.self.dict()) items.push(entry.*member);
  return Value(std::move(items), Kind::view);
}

Value cycle(const Call& call) {
  const List& choices = call.arguments.positional;
  if (choices.empty()) fail("loop.cycle needs values");
  return choices[call.self.as_loop().index() % choices.size()];
}

Value changed(const Call& call) { return Value::boolean(call.self.as_loop().changed(call.arguments.positional)); }

constexpr Builtin kStringMethods[] = {
    {"strip", strip<Side::both>, {"chars"}},
    {"lstrip", strip<Side::left>, {"chars"}},
    {"rstrip", strip<Side::right>, {"chars"}},
    {"split", split_string<Side::left>, {"sep", "maxsplit"}},
    {"rsplit", split_string<Side::right>, {"sep", "maxsplit"}},
    {"splitlines", lines, {"keepends"}},
    {"partition", partition<Side::left>, {"sep"}},
    {"rpartition", partition<Side::right>, {"sep"}},
    {"startswith", has_affix<Side::left>, {"affix", "start", "end"}},
    {"endswith", has_affix<Side::right>, {"affix", "start", "end"}},
    {"removeprefix", remove_affix<Side::left>, {"affix"}},
    {"removesuffix", remove_affix<Side::right>, {"affix"}},
    {"find", find<Side::left>, {"sub", "start", "end"}},
    {"rfind", find<Side::right>, {"sub", "start", "end"}},
    {"index", index_in_string<Side::left>, {"sub", "start", "end"}},
    {"rindex", index_in_string<Side::right>, {"sub", "start", "end"}},
    {"count", count_in_string, {"sub", "start", "end"}},
    {"replace", replace_method, {"old", "new", "count"}},
    {"join", join_method, {"iterable"}},
    {"format", format_method, {kAnyArguments}},
    {"lower", change_case<Casing::lower>},
    {"upper", change_case<Casing::upper>},
    {"capitalize", change_case<Casing::capitalized>},
    {"title", change_case<Casing::title>},
    {"islower", whole_string<is_all_lower>},
    {"isupper", whole_string<is_all_upper>},
    {"isalpha", every_character<is_letter>},
    {"isalnum", every_character<is_letter_or_number>},
    {"isdigit", every_character<is_digit>},
    {"isdecimal", every_character<is_digit>},
    {"isspace", every_character<is_space>},
    {"ljust", pad<Side::right>, {"width", "fillchar"}},
    {"rjust", pad<Side::left>, {"width", "fillchar"}},
    {"center", pad<Side::both>, {"width", "fillchar"}},
    {"zfill", fill_with_zeros, {"width"}},
};

constexpr Builtin kListMethods[] = {
    {"index", index_in_list, {"value"}},
    {"count", count_in_list, {"value"}},
    {"copy", itself},
};

constexpr Builtin kDictMethods[] = {
    {"get", get, {"key", "default"}},           {"items", pairs}, {"keys", dict_view<&Dict::Entry::key>},
    {"values", dict_view<&Dict::Entry::value>}, {"copy", itself},
};

constexpr Builtin kLoopMethods[] = {
    {"cycle", cycle, {kAnyArguments}},
    {"changed", changed, {kAnyArguments}},
};

}  // namespace

const Builtin* find_method(const Value& object, std::string_view name) {
  if (object.is_string()) return find_in(kStringMethods, name);
  if (object.is_indexable()) return find_in(kListMethods, name);
  if (object.is(Kind::dict)) return find_in(kDictMethods, name);
  return object.is(Kind::loop) ? find_in(kLoopMethods, name) : nullptr;
}

}  // namespace samovar::jinja
