// A whole number that does not fit 64 bits, such as an id or a hash. Json would round it to a double, so it is held as
// a binary value with its digits. `write_json` writes those, and `is_number()` is false for it.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "text/json.h"

namespace samovar {

// For the text of a number that a parser could only read as a double. Nothing if it has a fraction or an exponent.
std::optional<Json> long_integer_from(std::string_view number);

inline bool is_long_integer(const Json& json) { return json.is_binary(); }

// With the sign.
std::string digits_of(const Json& long_integer);

// Each long integer within it becomes the nearest double.
Json with_rounded_integers(Json json);

}  // namespace samovar
