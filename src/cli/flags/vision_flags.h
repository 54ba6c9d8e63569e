// The flags that say whether and how a model takes pictures.
#pragma once

#include "cli/args/command.h"
#include "runtime/model_options.h"

namespace samovar::cli {

// Turns vision on, unless a flag says otherwise. Flags that are declared next are listed under the same heading.
void declare_vision(Command& command, VisionOptions& options);

}  // namespace samovar::cli
