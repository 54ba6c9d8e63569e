// Parses and writes the JSON that clients and models send, within limits that make untrusted input safe. Objects keep
// the order of their keys.
#pragma once

#include <nlohmann/json.hpp>
#include <string>
#include <string_view>

// nlohmann's destructor allocates a stack so that it can free any depth without recursion, and so aborts the process
// when memory is short. This specialization recurses instead. Code that builds a Json from outside input must therefore
// limit its depth.
template <>
void nlohmann::ordered_json::json_value::destroy(value_t t);

namespace samovar {

using Json = nlohmann::ordered_json;

constexpr size_t kDeepestJson = 100;

// Parses a client's JSON; all such input must come through here. The limits on depth, values and keys are checked
// before anything is built. Lone surrogates and invalid UTF-8 become U+FFFD. `what` names the text in error messages,
// which never quote the text itself.
Json parse_json(std::string_view text, std::string_view what);

// Like object[key], but moves the members when the object's storage grows. operator[] would deep-copy all of them.
Json& member_to_write(Json& object, const std::string& key);

// Writes compact JSON on one line. Invalid UTF-8 becomes U+FFFD.
std::string write_json(const Json& json);

// Like write_json, with a space after each comma and colon, as chat templates write JSON.
std::string write_spaced_json(const Json& json);

}  // namespace samovar
