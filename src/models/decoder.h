// What the families that descend from Llama share: their settings, and their names in Hugging Face checkpoints.
#pragma once

#include "models/blocks.h"

namespace samovar {

struct DecoderConfig {
  size_t width;
  size_t hidden_width;
  Activation activation;
  Heads heads;
  RopeId rope;
  std::vector<std::optional<size_t>> windows;  // for each layer

  static DecoderConfig read(ModelBuilder& model);
  std::optional<size_t> window(Scope layer) const { return windows[layer.layer.value()]; }
};

// Completes `family` with the usual names.
Family with_decoder_names(Family family);

}  // namespace samovar
