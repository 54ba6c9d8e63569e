// Renders a chat as a prompt. It merges the request's reasoning options and template variables with the model's
// defaults, and passes the result to the Prompter.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "text/chat/prompter.h"

namespace samovar {

struct ReasoningOptions {
  std::optional<bool> enabled;  // if not set, reasoning is on where the template has a switch for it
  std::string effort;           // "low", "high" and so on, or empty
  size_t budget = SIZE_MAX;     // in tokens
  bool is_inline = false;       // the reasoning stays in the answer's text, with its markers
};

struct Chat {
  Conversation conversation;
  ToolChoice choice;
  ReasoningOptions reasoning;

  // ConversationMemory sets these.
  bool has_chosen_date = false;           // a client has set the date, in this turn or an earlier one
  bool is_compaction = false;             // the chat asks for a summary of a cached history
  std::optional<Json> history_variables;  // see Prompter::render_keeping_history()
};

// Any number of threads may use one at once.
class ChatRenderer {
 public:
  ChatRenderer(Prompter prompter, ReasoningOptions reasoning, Json template_variables);

  const Prompter& prompter() const { return prompter_; }

  ReasoningOptions reasoning_of(const Chat& chat) const;
  Json variables_of(const Chat& chat) const;  // the template's variables, except those for the date
  ChatPrompt render(const Chat& chat) const;

  // The variables with which to render a compaction's history: those of an `earlier` turn, overridden wherever this
  // chat sets something that would otherwise not take effect.
  Json history_variables_of(const Chat& chat, Json earlier) const;

  // How the conversation's next prompt will most likely begin, once this reply is part of it.
  MarkedText render_next_turn(const Chat& chat, Message reply) const;

 private:
  Conversation conversation_of(const Chat& chat) const;

  Prompter prompter_;
  ReasoningOptions reasoning_;
  Json variables_;
};

}  // namespace samovar
