// The calling convention of filters, tests, methods and global functions. Each is a Builtin: a row in a table that
// lists its parameters, so that positional and keyword arguments are checked and bound in one place.
#pragma once

#include <array>
#include <optional>
#include <span>
#include <string_view>

#include "text/jinja/value.h"

namespace samovar::jinja {

class Call;

// A builtin with this as its only parameter accepts any arguments (*args, **kwargs), and checks them itself.
constexpr std::string_view kAnyArguments = "*";

struct Builtin {
  std::string_view name;
  Value (*run)(const Call&);
  std::array<std::string_view, 4> parameters;

  Value operator()(const Value& self, const Arguments& arguments) const;
};

// One call of a builtin. Looks up arguments by parameter name, whether they were passed by position or by keyword.
class Call {
 public:
  const Builtin& builtin;
  const Value& self;  // the value that is filtered or tested, or the method's object
  const Arguments& arguments;

  // Returns null if the argument was omitted.
  const Value* find(std::string_view parameter) const;
  // Returns null if the argument was omitted or is none.
  const Value* find_not_none(std::string_view parameter) const;
  const Value& required(std::string_view parameter) const;

  bool flag(std::string_view parameter) const;
  int64_t integer(std::string_view parameter, int64_t otherwise) const;
  std::optional<std::string_view> bytes(std::string_view parameter) const;
};

// These return null for an unknown name.
const Builtin* find_in(std::span<const Builtin> table, std::string_view name);
const Builtin* find_filter(std::string_view name);
const Builtin* find_list_filter(std::string_view name);
const Builtin* find_test(std::string_view name);
const Builtin* find_method(const Value& object, std::string_view name);

// These throw on an unknown name.
const Builtin& filter_named(std::string_view name);
const Builtin& test_named(std::string_view name);

}  // namespace samovar::jinja
