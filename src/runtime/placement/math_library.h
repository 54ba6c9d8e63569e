// Identifies the system's math library (libm). RoPE, MoE routers and recurrent gates call it, and the last bits of its
// results vary between systems, so KV pages on disk are valid only with the library that computed them.
#pragma once

#include <string>

namespace samovar {

// A hash of the results of sin, cos, pow, log and exp and their variants on a fixed set of arguments.
const std::string& math_library_hash();

}  // namespace samovar
