// Probes how a template takes the tools that it lists, and which call syntax its listing tells the model to use.
#pragma once

#include <optional>

#include "text/chat/template_traits.h"

namespace samovar {

// Tries `tools`, and then the template's other names, each in every shape. Returns nothing if it lists no tools.
std::optional<ToolListing> find_tool_listing(const ChatTemplate& chat_template);

// The call syntax that the text around the listing explains. Null if that is none of the known syntaxes.
const CallSyntax* find_explained_syntax(const ChatTemplate& chat_template, const ToolListing& listing);

}  // namespace samovar
