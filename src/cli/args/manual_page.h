// Generates the manual page samovar(1), in roff.
#pragma once

#include <string>

#include "cli/args/command_spec.h"

namespace samovar::cli {

std::string manual_page(const CommandSpec& program, const std::string& version);

}  // namespace samovar::cli
