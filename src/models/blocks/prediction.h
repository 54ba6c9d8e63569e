// The multi-token prediction (MTP) block that DeepSeek V3 introduced, which GGUF calls NextN. It normalizes a token's
// embedding and the hidden row of the token before it, and projects the two to one row. One decoder layer with a KV
// cache of its own follows, and then a norm and the model's output head.
#pragma once

#include <functional>

#include "models/blocks/basic.h"

namespace samovar {

// Appends the draft pass, if the checkpoint has a block. Of several blocks, the first drafts all tokens.
void nextn_block(ModelBuilder& model, const std::function<Value(Scope layer, Value x)>& decoder_layer);

}  // namespace samovar
