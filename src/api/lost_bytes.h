// Some vocabularies have no token for a few bytes: SmolLM2's lacks six control characters. The tokenizer drops such
// bytes, as the publisher's own does. Refusing the request would stop an agent whose history holds one, so the reply
// carries a notice instead.
#pragma once

#include "api/notices.h"
#include "text/json.h"
#include "text/tokenizer/tokenizer.h"

namespace samovar {

// Adds a notice such as `byte=0x04` for each byte in the body's strings that the tokenizer drops.
void note_lost_bytes(const Json& body, const Tokenizer& tokenizer, Notices& notices);

}  // namespace samovar
