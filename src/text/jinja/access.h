// Attribute access, subscripts and slices, as in jinja2's sandbox. A missing attribute or item is undefined, and any
// access to an undefined value is an error.
#pragma once

#include "text/jinja/value.h"

namespace samovar::jinja {

// jinja2's getattr and getitem: object.name tries a method first and then a key, and object[key] does the reverse.
Value get_attribute(const Value& object, const Value& name);
Value get_item(const Value& object, const Value& key);

// Follows a dotted path such as "function.name" or "0", as given in a filter's `attribute` argument.
Value item_at_path(const Value& object, const Value& path);

// object[start:stop:step], where each of the three is an integer or none.
Value slice_of(const Value& object, const Value& start, const Value& stop, const Value& step);

// Whether a method of that name would mutate a list or dict. As in jinja2's ImmutableSandboxedEnvironment, such methods
// are undefined.
bool is_mutating_method(std::string_view name);

}  // namespace samovar::jinja
