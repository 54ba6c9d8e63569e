// Integers that do not fit in 64 bits, such as ids and hashes. Json would round one to a double, so it is stored as a
// binary value that holds its digits. `write_json` writes the digits as a number, and `is_number()` is false for it.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "text/json.h"

namespace samovar {

// Takes the text of a number that a parser could read only as a double. Returns nullopt if the text has a fraction or
// an exponent.
std::optional<Json> long_integer_from(std::string_view number);

inline bool is_long_integer(const Json& json) { return json.is_binary(); }

// The decimal digits, with the minus sign if there is one.
std::string digits_of(const Json& long_integer);

// Replaces each long integer in `json`, at any depth, with the nearest double.
Json with_rounded_integers(Json json);

}  // namespace samovar
