// The flags for speculative decoding.
#pragma once

#include "cli/args/command.h"
#include "runtime/model_options.h"

namespace samovar::cli {

// A draft model on the hub is downloaded once all flags have been read.
// `hub_name` gives the value of -hf once the flags are parsed, if one model is named. Multi-token prediction becomes
// automatic, unless a flag says otherwise.
void declare_drafts(Command& command, ModelOptions& options, std::function<std::string()> hub_name);

}  // namespace samovar::cli
