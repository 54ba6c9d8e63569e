// samovar(1), in roff.
#pragma once

#include <string>

#include "cli/args/outline.h"

namespace samovar::cli {

std::string manual_page(const CommandOutline& program, const std::string& version);

}  // namespace samovar::cli
