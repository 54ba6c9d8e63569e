#include "text/jinja/builtin.h"

#include <algorithm>

#include "base/error.h"

namespace samovar::jinja {
namespace {

size_t position_of(const Builtin& builtin, std::string_view parameter) {
  return std::find(builtin.parameters.begin(), builtin.parameters.end(), parameter) - builtin.parameters.begin();
}

void check_arguments(const Builtin& builtin, const Arguments& arguments) {
  if (builtin.parameters[0] == kAnyArguments) return;
  const size_t count = position_of(builtin, "");
  if (arguments.positional.size() > count) fail("{} takes at most {} arguments", builtin.name, count);
  for (const Dict::Entry& entry : arguments.keywords) {
    const size_t position = position_of(builtin, entry.key.bytes());
    if (position >= count) fail("{} has no parameter {}", builtin.name, quote(entry.key.bytes()));
    if (position < arguments.positional.size()) fail("{} is given {} twice", builtin.name, quote(entry.key.bytes()));
  }
}

}  // namespace

Value Builtin::operator()(const Value& self, const Arguments& arguments) const {
  // Builtins can call each other without going through the interpreter, as in map('map', 'map', ...), so they need a
  // depth limit of their own.
  thread_local size_t depth = 0;
  const DepthGuard guard(depth, kDeepestSyntax, "filters");
  Budget::spend();
  check_arguments(*this, arguments);
  return run(Call{*this, self, arguments});
}

const Value* Call::find(std::string_view parameter) const {
  const size_t position = position_of(builtin, parameter);
  const bool by_position = position < std::min(builtin.parameters.size(), arguments.positional.size());
  return by_position ? &arguments.positional[position] : arguments.keywords.find(parameter);
}

const Value* Call::find_not_none(std::string_view parameter) const {
  const Value* value = find(parameter);
  return value != nullptr && !value->is(Kind::none) ? value : nullptr;
}

const Value& Call::required(std::string_view parameter) const {
  const Value* value = find(parameter);
  if (value == nullptr) fail("{} needs the argument '{}'", builtin.name, parameter);
  return *value;
}

bool Call::flag(std::string_view parameter) const {
  const Value* value = find(parameter);
  return value != nullptr && value->is_truthy();
}

int64_t Call::integer(std::string_view parameter, int64_t otherwise) const {
  const Value* value = find_not_none(parameter);
  return value != nullptr ? value->as_integer() : otherwise;
}

std::optional<std::string_view> Call::bytes(std::string_view parameter) const {
  const Value* value = find_not_none(parameter);
  return value != nullptr ? std::optional(value->bytes()) : std::nullopt;
}

const Builtin* find_in(std::span<const Builtin> table, std::string_view name) {
  const auto found = std::find_if(table.begin(), table.end(), [&](const Builtin& row) { return row.name == name; });
  return found != table.end() ? &*found : nullptr;
}

const Builtin& filter_named(std::string_view name) {
  const Builtin* filter = find_filter(name);
  if (filter == nullptr) fail("the filter {} is not supported", quote(name));
  return *filter;
}

const Builtin& test_named(std::string_view name) {
  const Builtin* test = find_test(name);
  if (test == nullptr) fail("the test {} is not supported", quote(name));
  return *test;
}

}  // namespace samovar::jinja
