// Helpers for probing: rendering sample conversations to find out what a chat template can do.
#pragma once

#include <initializer_list>
#include <string>
#include <string_view>

#include "text/chat/conversation.h"
#include "text/chat/template_traits.h"

namespace samovar {

// render_unrepaired() with a fixed date. The text is empty if the template refuses the sample.
MarkedText render_sample(const ChatTemplate& chat_template, const TemplateTraits& traits, Conversation sample);

// A tool with the description "TOOL_DESCRIPTION" and one parameter, `some_key`.
Tool sample_tool(std::string name = "tool_name");

bool has_in_order(std::string_view text, std::initializer_list<std::string_view> parts);
std::string without_characters(std::string_view text, std::string_view unwanted);

}  // namespace samovar
