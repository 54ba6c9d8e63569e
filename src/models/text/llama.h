// Llama's layers, for the families that differ from Llama at most in their attention options.
#pragma once

#include <functional>

#include "models/blocks/decoder.h"

namespace samovar {

// Describes the whole model: the token embedding, pre-norm layers of attention and a gated MLP, and the LM head.
// `attention_of` gives each layer's attention options.
void describe_llama_layers(ModelBuilder& model, const DecoderConfig& config,
                           const std::function<AttentionOptions(Scope)>& attention_of);

// The same, with the attention options that the checkpoint's settings give.
void describe_llama(ModelBuilder& model);

}  // namespace samovar
