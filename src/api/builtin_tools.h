// The tools that an API defines and its clients run: shells, editors and a memory. A request gives only their type,
// since the vendor's models know them by heart. Any other model needs a description and a schema.
#pragma once

#include <optional>
#include <string_view>

#include "text/reply/tools.h"

namespace samovar {

// `type` is as in "apply_patch", or "bash_20250124" with any date. Nothing for a type that is no such tool.
std::optional<Tool> builtin_tool(std::string_view type);

}  // namespace samovar
