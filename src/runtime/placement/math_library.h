// RoPE, routers and recurrent gates call the system's mathematics library, whose last bits vary between systems.
#pragma once

#include <string>

namespace samovar {

// A hash of what those functions give for a fixed set of arguments.
const std::string& math_library_hash();

}  // namespace samovar
