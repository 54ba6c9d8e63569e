// Some vocabularies have no token for a few bytes: SmolLM2's lacks six control characters. Their tokenizers drop those,
// as the publishers' own do. A refusal would stop an agent whose history holds one, so the reply names them instead.
#pragma once

#include "api/notices.h"
#include "text/json.h"
#include "text/tokenizer/tokenizer.h"

namespace samovar {

// Adds a name such as `byte=0x04` for each byte in the request's texts that the tokenizer drops.
void name_lost_bytes(const Json& body, const Tokenizer& tokenizer, Notices& notices);

}  // namespace samovar
