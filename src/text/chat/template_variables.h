// Converts a conversation's JSON to Jinja variables. Every string and key is marked as coming from a message, except
// the usual role names: templates build control tokens from those, as in '<|' + role + '|>'.
#pragma once

#include <span>

#include "text/chat/chat_template.h"
#include "text/jinja/value.h"

namespace samovar {

// Both set `messages`, `tools`, `documents` and `add_generation_prompt`, and throw if the conversation is malformed.
jinja::Dict conversation_variables(const ChatInput& input);
jinja::Dict conversation_variables(std::span<const ChatMessage> messages, bool add_generation_prompt);

}  // namespace samovar
