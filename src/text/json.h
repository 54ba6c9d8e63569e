// JSON that comes from clients and from models. Objects keep the order of their keys.
#pragma once

#include <nlohmann/json.hpp>
#include <string>
#include <string_view>

// The library's destructor allocates, to take apart any depth without recursion, and so aborts the process when memory
// is short. This one recurses instead. Whatever builds a Json from outside input must therefore limit its depth.
template <>
void nlohmann::ordered_json::json_value::destroy(value_t t);

namespace samovar {

using Json = nlohmann::ordered_json;

constexpr size_t kDeepestJson = 100;

// The one way in for a client's JSON. It limits depth, values and keys before it builds anything. Half a surrogate
// pair and broken UTF-8 become U+FFFD. `what` names the text in errors, which never quote it.
Json parse_json(std::string_view text, std::string_view what);

// As object[key], which would copy all members whole each time that the object outgrows its storage.
Json& member_to_write(Json& object, const std::string& key);

// On one line. Broken UTF-8 becomes U+FFFD.
std::string write_json(const Json& json);

// The same with a space after each comma and colon, as chat templates write it.
std::string write_spaced_json(const Json& json);

}  // namespace samovar
