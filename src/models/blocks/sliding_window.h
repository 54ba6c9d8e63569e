// Which layers attend within a sliding window, and how long it is.
#pragma once

#include <optional>
#include <vector>

#include "models/model_builder.h"

namespace samovar {

using Windows = std::vector<std::optional<size_t>>;  // for each layer

// Unless the checkpoint says otherwise, each `period`th layer sees everything. With 0, all layers have the window.
Windows read_windows(ModelBuilder& model, size_t period = 0);

// For each layer, 1 unless it is the last of its period.
Settings::Integers periodic_layers(size_t layer_count, size_t period);

// For each layer, 1 if config.json's layer_types has `kind` for it. Nothing if there is no such list. Throws for a type
// that is neither this nor full attention.
std::optional<Settings::Integers> layers_of_type(const ModelSettings& settings, std::string_view kind);

}  // namespace samovar
