// Reaching into a value. What is not there is undefined, and reaching into the undefined is an error.
#pragma once

#include "text/jinja/value.h"

namespace samovar::jinja {

// owner.name prefers a method to a key of the same name, and owner[key] prefers the key.
Value attribute_of(const Value& owner, const Value& name);
Value item_of(const Value& owner, const Value& key);

// Follows a path such as "function.name" or "0", as filters take it.
Value item_at_path(const Value& owner, const Value& path);

// Each bound is an integer or none.
Value slice_of(const Value& owner, const Value& start, const Value& stop, const Value& step);

// Whether a method of that name would change a list or dict. As in jinja2's immutable sandbox, those are undefined.
bool is_changing_method(std::string_view name);

}  // namespace samovar::jinja
