// Scripts with which the shells complete commands, flags, choices and paths.
#pragma once

#include <string>

#include "cli/args/outline.h"

namespace samovar::cli {

std::string bash_completions(const CommandOutline& program);
std::string zsh_completions(const CommandOutline& program);
std::string fish_completions(const CommandOutline& program);

}  // namespace samovar::cli
