// The tools of OpenAI's /v1/responses, and the items that change them.
#pragma once

#include "api/tool_set.h"

namespace samovar {

// Reads the list `holder[key]`. With a message, its tools are loaded there.
void read_response_tools(const Fields& holder, std::string_view key, ToolSet& tools, Message* message = nullptr);

// The `tools` of a configuration_update item: `add`, `remove` or `replace`.
void read_tool_update(const Fields& update, ToolSet& tools, Message& message);

}  // namespace samovar
