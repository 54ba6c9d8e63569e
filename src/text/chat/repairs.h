// Repairs: edits that turn a conversation into one that a given template accepts, without losing any text or picture. A
// repair depends only on a message and its neighbours, so a growing conversation keeps its prompt prefix.
// docs/chat-templates.md lists the repairs.
#pragma once

#include "text/chat/conversation.h"
#include "text/chat/template_traits.h"

namespace samovar {

MarkedText render_repaired(const ChatTemplate& chat_template, const TemplateTraits& traits,
                           const Conversation& conversation);

// Claude Code starts its system prompt with a line that changes with each request, and is not meant for the model.
std::string_view without_billing_header(std::string_view text);

}  // namespace samovar
