// A conversation in no client's dialect and no template's shape. Each dialect is read into this.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "text/reply/tools.h"

namespace samovar {

enum class Role { system, developer, user, assistant, tool };

struct Message {
  Role role = Role::user;
  std::string text;
  std::string reasoning;
  std::vector<ToolCall> calls;
  std::string call_id;  // of the call that a tool's message answers
  std::string name;     // of the tool, or of the participant
  std::string place;    // in the client's request, as in "messages[3]"
};

struct Conversation {
  std::vector<Message> messages;
  std::vector<Tool> tools;
  Json variables = Json::object();  // for the template, such as enable_thinking
};

}  // namespace samovar
