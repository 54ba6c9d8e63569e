// The flags for speculative decoding.
#pragma once

#include "cli/args/command.h"
#include "runtime/model_options.h"

namespace samovar::cli {

// A draft model on the hub is downloaded once all flags have been read.
void declare_drafts(Command& command, ModelOptions& options);

}  // namespace samovar::cli
