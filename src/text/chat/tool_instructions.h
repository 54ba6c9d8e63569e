// Adds tool descriptions, and instructions for calling tools, to the text of messages where the template has none.
#pragma once

#include "text/chat/conversation.h"
#include "text/chat/template_traits.h"

namespace samovar {

// Describes the conversation's tools in its system message if the template cannot list them, and each message's loaded
// tools at that message. The call syntax is explained with the first tools, unless the template covers it.
void add_tool_instructions(const TemplateTraits& traits, Conversation& conversation);

}  // namespace samovar
