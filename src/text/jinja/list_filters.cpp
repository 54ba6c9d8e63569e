// The built-in filters for sequences and other iterables. filters.cpp has those for strings and numbers.
#include <algorithm>
#include <numeric>

#include "base/error.h"
#include "text/jinja/access.h"
#include "text/jinja/builtin.h"
#include "text/jinja/characters.h"
#include "text/jinja/operators.h"
#include "text/jinja/printing.h"
#include "text/jinja/strings.h"

namespace samovar::jinja {
namespace {

// The attribute of `item` that the filter's `attribute` argument names, or `item` itself without that argument.
Value attribute_or_item(const Call& call, const Value& item) {
  const Value* path = call.find_not_none("attribute");
  return path != nullptr ? item_at_path(item, *path) : item;
}

// The key to compare by: strings are lowercased unless the filter's `case_sensitive` argument is true.
Value sort_key(const Call& call, const Value& key) {
  return key.is_string() && !call.flag("case_sensitive") ? Value(with_casing(key.text(), Casing::lower)) : key;
}

template <class KeyOf>
List sorted(const Call& call, const List& items, KeyOf key_of) {
  List keys;
  for (const Value& item : items) keys.push(key_of(item));
  std::vector<size_t> order(items.size());
  std::iota(order.begin(), order.end(), 0);
  const bool descending = call.flag("reverse");
  std::stable_sort(order.begin(), order.end(),
                   [&](size_t a, size_t b) { return descending ? less(keys[b], keys[a]) : less(keys[a], keys[b]); });
  List result;
  for (const size_t index : order) result.push(items[index]);
  return result;
}

// The arguments that map or select forwards to the filter or test that it names. The first `own` positional arguments
// belong to map or select itself.
Arguments arguments_after(const Call& call, size_t own) {
  Arguments rest;
  for (size_t i = own; i < call.arguments.positional.size(); ++i) rest.positional.push(call.arguments.positional[i]);
  for (const Dict::Entry& entry : call.arguments.keywords) rest.keywords.set(entry.key, entry.value);
  return rest;
}

Value length(const Call& call) { return Value::integer(static_cast<int64_t>(call.self.length())); }

Value list(const Call& call) {
  Value result{List()};
  result.extend(call.self.to_sequence().items());
  return result;
}

Value first(const Call& call) {
  if (call.self.is_string()) return get_item(call.self, Value::integer(0));
  const Value all = call.self.to_sequence(1);
  return all.items().empty() ? Value() : all.items()[0];
}

Value last(const Call& call) {
  if (call.self.is_string()) return get_item(call.self, Value::integer(-1));
  if (call.self.is(Kind::generator)) call.self.fail_expected("a list");
  const Value all = call.self.to_sequence();
  return all.items().empty() ? Value() : all.items()[all.items().size() - 1];
}

Value reverse(const Call& call) {
  if (call.self.is_string()) return slice_of(call.self, Value::none(), Value::none(), Value::integer(-1));
  const Value all = call.self.to_sequence();
  List result;
  for (size_t i = all.items().size(); i-- > 0;) result.push(all.items()[i]);
  return Value(std::move(result), call.self.is(Kind::generator) ? Kind::list : Kind::generator);
}

Value join(const Call& call) {
  const Value all = call.self.to_sequence();
  const Value* separator = call.find("d");
  Text text;
  for (const Value& item : all.items()) {
    if (&item != all.items().begin() && separator != nullptr) print(*separator, text);
    Budget::spend();
    print(attribute_or_item(call, item), text);
  }
  return Value(std::move(text));
}

Value items(const Call& call) {
  return Value(call.self.is(Kind::undefined) ? List() : call.self.dict().pairs(), Kind::generator);
}

Value sort(const Call& call) {
  const Value* paths = call.find_not_none("attribute");
  return Value(sorted(call, call.self.to_sequence().items(), [&](const Value& item) {
    List key;
    if (paths != nullptr && paths->is_string()) {
      for (const Value& path : split(paths->text(), ",", -1, Side::left))
        key.push(sort_key(call, item_at_path(item, path)));
    } else {
      key.push(sort_key(call, attribute_or_item(call, item)));
    }
    return Value(std::move(key));
  }));
}

Value sort_dict(const Call& call) {
  const std::string_view by = call.bytes("by").value_or("key");
  if (by != "key" && by != "value") fail("dictsort sorts by 'key' or by 'value'");
  return Value(sorted(call, call.self.dict().pairs(),
                      [&](const Value& pair) { return sort_key(call, pair.items()[by == "key" ? 0 : 1]); }));
}

Value unique(const Call& call) {
  const Value all = call.self.to_sequence();
  Dict seen;
  List result;
  for (const Value& item : all.items()) {
    seen.set(sort_key(call, attribute_or_item(call, item)), Value::none());
    if (seen.size() > result.size()) result.push(item);
  }
  return Value(std::move(result), Kind::generator);
}

template <Operator better>
Value min_or_max(const Call& call) {
  const Value all = call.self.to_sequence();
  Value best;
  Value best_key;
  for (const Value& item : all.items()) {
    Value key = sort_key(call, attribute_or_item(call, item));
    if (&item != all.items().begin() && !apply_operator(better, key, best_key).is_truthy()) continue;
    best = item;
    best_key = std::move(key);
  }
  return best;
}

Value sum(const Call& call) {
  const Value all = call.self.to_sequence();
  Value total = call.find("start") != nullptr ? call.required("start") : Value::integer(0);
  Budget::spend(all.items().size());
  for (const Value& item : all.items())
    total = apply_operator(Operator::add, std::move(total), attribute_or_item(call, item));
  return total;
}

Value batch(const Call& call) {
  const Value all = call.self.to_sequence();
  const auto size = static_cast<size_t>(call.required("linecount").as_integer());
  List batches;
  List open;
  for (const Value& item : all.items()) {
    if (open.size() == size) batches.push(Value(std::exchange(open, List())));
    open.push(item);
  }
  const Value* filling = call.find_not_none("fill_with");
  while (filling != nullptr && !open.empty() && open.size() < size) open.push(*filling);
  if (!open.empty()) batches.push(Value(std::move(open)));
  return Value(std::move(batches), Kind::generator);
}

Value map(const Call& call) {
  List result;
  if (!call.self.is_truthy()) return Value(std::move(result), Kind::generator);
  const Value all = call.self.to_sequence();
  if (call.arguments.positional.empty()) {
    const Value& path = call.required("attribute");
    const Value* fallback = call.find_not_none("default");
    for (const Value& item : all.items()) {
      const Value part = item_at_path(item, path);
      result.push(part.is(Kind::undefined) && fallback != nullptr ? *fallback : part);
    }
  } else {
    const Builtin& filter = filter_named(call.arguments.positional[0].bytes());
    const Arguments arguments = arguments_after(call, 1);
    for (const Value& item : all.items()) result.push(filter(item, arguments));
  }
  return Value(std::move(result), Kind::generator);
}

enum class Keep { passing, failing };
enum class TestOn { item, attribute };

template <Keep keep, TestOn test_on>
Value select(const Call& call) {
  List result;
  if (!call.self.is_truthy()) return Value(std::move(result), Kind::generator);
  const List& given = call.arguments.positional;
  const size_t test_position = test_on == TestOn::attribute ? 1 : 0;
  if (given.size() < test_position) fail("{} needs the name of an attribute", call.builtin.name);
  const Builtin* test = given.size() > test_position ? &test_named(given[test_position].bytes()) : nullptr;
  const Arguments arguments = arguments_after(call, test_position + 1);
  const Value all = call.self.to_sequence();
  Budget::spend(all.items().size());
  for (const Value& item : all.items()) {
    const Value subject = test_on == TestOn::attribute ? item_at_path(item, given[0]) : item;
    const bool passes = (test != nullptr ? (*test)(subject, arguments) : subject).is_truthy();
    if (passes == (keep == Keep::passing)) result.push(item);
  }
  return Value(std::move(result), Kind::generator);
}

constexpr Builtin kListFilters[] = {
    {"length", length},
    {"count", length},
    {"list", list},
    {"first", first},
    {"last", last},
    {"reverse", reverse},
    {"join", join, {"d", "attribute"}},
    {"items", items},
    {"sort", sort, {"reverse", "case_sensitive", "attribute"}},
    {"dictsort", sort_dict, {"case_sensitive", "by", "reverse"}},
    {"unique", unique, {"case_sensitive", "attribute"}},
    {"min", min_or_max<Operator::less>, {"case_sensitive", "attribute"}},
    {"max", min_or_max<Operator::greater>, {"case_sensitive", "attribute"}},
    {"sum", sum, {"attribute", "start"}},
    {"batch", batch, {"linecount", "fill_with"}},
    {"map", map, {kAnyArguments}},
    {"select", select<Keep::passing, TestOn::item>, {kAnyArguments}},
    {"reject", select<Keep::failing, TestOn::item>, {kAnyArguments}},
    {"selectattr", select<Keep::passing, TestOn::attribute>, {kAnyArguments}},
    {"rejectattr", select<Keep::failing, TestOn::attribute>, {kAnyArguments}},
};

}  // namespace

const Builtin* find_list_filter(std::string_view name) { return find_in(kListFilters, name); }

}  // namespace samovar::jinja
