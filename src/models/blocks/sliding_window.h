// Sliding-window attention (SWA): which layers have a window, and how many tokens long it is.
#pragma once

#include <optional>
#include <vector>

#include "models/model_builder.h"

namespace samovar {

using SlidingWindows = std::vector<std::optional<size_t>>;  // [layer]; empty for full attention

// Unless the checkpoint has its own pattern, every `period`th layer has full attention and the others have the window.
// With a period of 0, all layers have it. If the checkpoint sets no window, no layer has one.
SlidingWindows read_sliding_windows(ModelBuilder& model, size_t period = 0);

// [layer]: 0 for every `period`th layer, and 1 for the others. A period of 4 gives 1, 1, 1, 0, 1, 1, 1, 0 and so on.
Settings::Integers periodic_layers(size_t layer_count, size_t period);

// [layer]: 1 where config.json's layer_types has `kind`, and 0 where it has "full_attention". Throws for any other
// type. Empty if there is no such list.
std::optional<Settings::Integers> layers_of_type(const ModelSettings& settings, std::string_view kind);

}  // namespace samovar
