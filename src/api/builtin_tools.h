// The tools that a vendor's API defines and its clients run: shells, editors and a memory. A request gives only their
// type, because the vendor's models were trained on them. Any other model needs the description and schema given here.
#pragma once

#include <optional>
#include <string_view>

#include "text/reply/tools.h"

namespace samovar {

// `type` is a name such as "apply_patch", with or without a date as in "bash_20250124". Returns nothing for other
// types.
std::optional<Tool> builtin_tool(std::string_view type);

}  // namespace samovar
