// Parses the tools of OpenAI's /v1/responses, and the items that change them in the middle of a conversation.
#pragma once

#include "api/tool_set.h"

namespace samovar {

// Reads the list `parent[key]`. With a `message`, the tools are loaded at that message, and not listed from the start.
void read_response_tools(const Fields& parent, std::string_view key, ToolSet& tools, Message* message = nullptr);

// Applies the `tools` object of a configuration_update item: `add`, `remove` or `replace`.
void read_tool_update(const Fields& update, ToolSet& tools, Message& message);

}  // namespace samovar
