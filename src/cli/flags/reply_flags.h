// The flags for reasoning and for a reply's form. They are the defaults of the service, and so mean the same in
// `serve`, `chat` and `run`.
#pragma once

#include "cli/args/command.h"
#include "service/served_model.h"

namespace samovar::cli {

// The template's variables, and whether and how long the model reasons.
void declare_reasoning(Command& command, ModelDefaults& defaults);

// A grammar or a schema, stop texts, and control tokens.
void declare_output_format(Command& command, ModelDefaults& defaults);

}  // namespace samovar::cli
