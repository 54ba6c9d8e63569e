// The replies of Anthropic's /v1/messages.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "api/dialects.h"

namespace samovar {

// A client that does not want to see the reasoning still sends it back, inside the block's signature. Nothing for a
// signature that holds none, such as another server's.
std::optional<std::string> reasoning_in_signature(std::string_view signature);

}  // namespace samovar
