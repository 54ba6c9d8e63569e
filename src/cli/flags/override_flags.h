// The flags that replace settings of a model: RoPE's, and any other by its GGUF key.
#pragma once

#include "cli/args/command.h"
#include "formats/settings.h"

namespace samovar::cli {

void declare_overrides(Command& command, Settings& overrides);

}  // namespace samovar::cli
