// A conversation, independent of any API dialect and of any chat template. Every adapter translates into this.
#pragma once

#include <ctime>
#include <optional>
#include <string>
#include <vector>

#include "text/chat/content.h"
#include "text/chat/picture_set.h"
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

  // Tools that become callable at this message. They are described here and not among the conversation's `tools`, so
  // that the prompt before this message stays the same, and stays cached.
  std::vector<Tool> loaded_tools;
};

// What follows the history in a prompt.
enum class LastTurn {
  continued,  // a last assistant message without calls is continued; otherwise a new turn begins
  opened,     // a new assistant turn, even directly after another
  closed,     // nothing, as for `add_generation_prompt: false`
};

struct Conversation {
  std::vector<Message> messages;
  std::vector<Tool> tools;
  Json variables = Json::object();  // for the template, such as enable_thinking
  LastTurn last_turn = LastTurn::continued;
  std::optional<std::time_t> now;  // the date and time that the template sees, in place of the clock's
  PictureSet pictures;             // those whose marks are in the messages

  // Whether the reply continues the last message, and does not begin a new one.
  bool continues_last_message() const {
    return last_turn == LastTurn::continued && !messages.empty() && messages.back().role == Role::assistant &&
           messages.back().calls.empty();
  }
};

}  // namespace samovar
