// What Llama-style decoders share: their hyperparameters, and the names of their settings and tensors in Hugging Face
// checkpoints.
#pragma once

#include "models/blocks/attention.h"
#include "models/blocks/sliding_window.h"

namespace samovar {

struct DecoderConfig {
  size_t width;  // hidden_size
  Activation activation;
  Heads heads;
  RopeId rope;
  SlidingWindows windows;

  // `window_period` is as for read_sliding_windows().
  static DecoderConfig read(ModelBuilder& model, Activation default_activation = Activation::silu,
                            size_t window_period = 0);
  std::optional<size_t> window(Scope layer) const { return windows[layer.layer.value()]; }
  AttentionOptions attention(Scope layer) const { return {.heads = heads, .rope = rope, .window = window(layer)}; }
};

// If the model is to take pictures, their rows replace those of `embedded`, the tokens' embeddings.
Value with_media_rows(ModelBuilder& model, Value embedded);

// Adds the standard Llama-style aliases to `family`, for each GGUF name that it has no alias of its own for.
Family with_decoder_aliases(Family family);

// For Hugging Face checkpoints whose RMSNorm multiplies by (1 + weight), as Gemma 3's and Qwen3.5's do: adds 1 to each
// stored gain. The norm inside a recurrent layer (ssm_norm) is an ordinary one, and stays as it is.
Family with_zero_centered_norms(Family family);

}  // namespace samovar
