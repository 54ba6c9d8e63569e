// Converts a Conversation to the JSON that chat templates expect.
#pragma once

#include "text/chat/conversation.h"
#include "text/chat/template_traits.h"

namespace samovar {

// Renders the conversation without repairs, in the JSON shapes that the traits call for.
MarkedText render_unrepaired(const ChatTemplate& chat_template, const TemplateTraits& traits,
                             const Conversation& conversation);

// As much of a call's arguments as can be parsed. The result is always an object.
Json arguments_of(const ToolCall& call);

Json describe_tools(const std::vector<Tool>& tools, ToolListing::Shape shape);

// The variables from which templates read today's date, if not from strftime_now.
Json date_variables(std::time_t now);

// The variables that tell templates whether to keep the reasoning of earlier turns.
Json preserving_variables(bool preserves);

// Whether this is a system or developer message.
inline bool instructs(const Message& message) {
  return message.role == Role::system || message.role == Role::developer;
}

}  // namespace samovar
