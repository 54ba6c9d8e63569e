// Renders a client's chat as a prompt, with the server's defaults for reasoning and for the template's variables.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "text/chat/prompter.h"

namespace samovar {

struct ReasoningOptions {
  std::optional<bool> enabled;  // without it, on where the template has a switch
  std::string effort;           // "low", "high" and so on, or empty
  size_t budget = SIZE_MAX;     // in tokens
  bool is_inline = false;       // it stays in the text, with its markers
};

struct Chat {
  Conversation conversation;
  ToolChoice choice;
  ReasoningOptions reasoning;

  // ConversationMemory sets these.
  bool has_chosen_date = false;           // a client gave it, in this turn or an earlier one
  bool is_compaction = false;             // it asks for a summary of a cached history
  std::optional<Json> history_variables;  // see Prompter::render_aside()
};

// Any number of threads may use one at once.
class ChatRenderer {
 public:
  ChatRenderer(ChatTemplate chat_template, ReasoningOptions reasoning, Json template_variables);

  const Prompter& prompter() const { return prompter_; }

  ReasoningOptions reasoning_of(const Chat& chat) const;
  Json variables_of(const Chat& chat) const;  // for the template, but for the date's
  ChatPrompt render(const Chat& chat) const;

  // An earlier turn's variables, changed so that all that this chat sets takes effect if its history is rendered with
  // them.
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
