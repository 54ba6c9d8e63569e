// A conversation in no client's dialect and no template's shape. Each dialect is read into this.
#pragma once

#include <ctime>
#include <optional>
#include <string>
#include <vector>

#include "text/chat/content.h"
#include "text/reply/tools.h"

namespace samovar {

enum class Role { system, developer, user, assistant, tool };

struct Message {
  Role role = Role::user;
  Content content;
  std::string reasoning;
  std::vector<ToolCall> calls;
  std::string call_id;  // of the call that a tool's message answers
  std::string name;     // of the tool, or of the participant
  std::string place;    // in the client's request, as in "messages[3]"

  // They can be called from here on. They are described here and are not among the conversation's `tools`, so that the
  // prompt before this message stays as it was.
  std::vector<Tool> loaded_tools;
};

// What follows the history in a prompt.
enum class LastTurn {
  continued,  // the assistant's turn: its last message goes on if it has no calls, and else a new one begins
  opened,     // a new turn of the assistant's, even after one of its own
  closed,     // nothing, as for `add_generation_prompt: false`
};

struct Conversation {
  std::vector<Message> messages;
  std::vector<Tool> tools;
  Json variables = Json::object();  // for the template, such as enable_thinking
  LastTurn last_turn = LastTurn::continued;
  std::optional<std::time_t> now;  // the date and time that the template sees, in place of the clock's

  // Whether the reply continues the last message, and does not begin a new one.
  bool continues_last_message() const {
    return last_turn == LastTurn::continued && !messages.empty() && messages.back().role == Role::assistant &&
           messages.back().calls.empty();
  }
};

}  // namespace samovar
