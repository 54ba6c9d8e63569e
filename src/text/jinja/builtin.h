// Filters, tests and methods. Each is a row in a table that names its parameters, so that arguments are checked and
// found by name in one place.
#pragma once

#include <array>
#include <optional>
#include <span>
#include <string_view>

#include "text/jinja/value.h"

namespace samovar::jinja {

class Call;

// As a builtin's only parameter: it takes any arguments and reads them itself.
constexpr std::string_view kAnyArguments = "*";

struct Builtin {
  std::string_view name;
  Value (*run)(const Call&);
  std::array<std::string_view, 4> parameters;

  Value operator()(const Value& self, const Arguments& arguments) const;
};

class Call {
 public:
  const Builtin& builtin;
  const Value& self;
  const Arguments& arguments;

  // Null where the argument was left out.
  const Value* find(std::string_view parameter) const;
  // Null also where it is none.
  const Value* given(std::string_view parameter) const;
  const Value& required(std::string_view parameter) const;

  bool flag(std::string_view parameter) const;
  int64_t integer(std::string_view parameter, int64_t otherwise) const;
  std::optional<std::string_view> bytes(std::string_view parameter) const;
};

// Each gives null for a name that it does not know.
const Builtin* find_in(std::span<const Builtin> table, std::string_view name);
const Builtin* find_filter(std::string_view name);
const Builtin* find_list_filter(std::string_view name);
const Builtin* find_test(std::string_view name);
const Builtin* find_method(const Value& owner, std::string_view name);

// These throw instead.
const Builtin& filter_named(std::string_view name);
const Builtin& test_named(std::string_view name);

}  // namespace samovar::jinja
