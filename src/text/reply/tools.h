// The types of tool calling: a function that the model may call, a call to one, and the request's tool choice.
#pragma once

#include <string>
#include <vector>

#include "text/json.h"

namespace samovar {

struct Tool {
  std::string name;
  std::string description;
  Json parameters;      // a JSON schema
  bool strict = false;  // the arguments must satisfy it
};

struct ToolCall {
  std::string id;
  std::string name;
  std::string arguments;  // JSON text; in a conversation's history it may be any text
  bool operator==(const ToolCall&) const = default;
};

struct ToolChoice {
  enum class Kind { automatic, none, required };

  Kind kind = Kind::automatic;
  std::vector<std::string> names;  // if there are any, only these tools may be called
  bool parallel = true;            // whether a reply may hold several calls
};

}  // namespace samovar
