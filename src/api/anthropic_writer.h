// Writes the replies of Anthropic's /v1/messages. dialects.h declares the writer's factory, make_message_writer().
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "api/dialects.h"

namespace samovar {

// With `"display": "omitted"`, a thinking block has no text. Its reasoning is encoded in its signature instead, which
// the client sends back in the next turn. Returns that reasoning, or nothing if the signature is another server's.
std::optional<std::string> reasoning_in_signature(std::string_view signature);

}  // namespace samovar
