// A conversation as the JSON that chat templates expect.
#pragma once

#include "text/chat/conversation.h"
#include "text/chat/template_traits.h"

namespace samovar {

// Gives the template the conversation as it stands, in the shapes that the traits name.
MarkedText render_unrepaired(const ChatTemplate& chat_template, const TemplateTraits& traits,
                             const Conversation& conversation);

// As much of a call's arguments as can be read, always as an object.
Json arguments_of(const ToolCall& call);

Json describe_tool(const Tool& tool);

}  // namespace samovar
