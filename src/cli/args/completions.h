// Generates the shells' completion scripts, for commands, flags, choices and paths.
#pragma once

#include <string>

#include "cli/args/command_spec.h"

namespace samovar::cli {

std::string bash_completions(const CommandSpec& program);
std::string zsh_completions(const CommandSpec& program);
std::string fish_completions(const CommandSpec& program);

}  // namespace samovar::cli
