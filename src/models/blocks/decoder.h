// What the families that descend from Llama share: their settings, and their names in Hugging Face checkpoints.
#pragma once

#include "models/blocks/attention.h"
#include "models/blocks/sliding_window.h"

namespace samovar {

struct DecoderConfig {
  size_t width;
  Activation activation;
  Heads heads;
  RopeId rope;
  Windows windows;

  static DecoderConfig read(ModelBuilder& model, Activation usual = Activation::silu, size_t window_period = 0);
  std::optional<size_t> window(Scope layer) const { return windows[layer.layer.value()]; }
  AttentionOptions attention(Scope layer) const { return {.heads = heads, .rope = rope, .window = window(layer)}; }
};

// Completes `family` with the usual aliases of each GGUF name for which it has none of its own.
Family with_decoder_names(Family family);

// Some checkpoints store each gain less 1. Those of recurrent layers are stored as they are.
Family with_gains_from_zero(Family family);

}  // namespace samovar
