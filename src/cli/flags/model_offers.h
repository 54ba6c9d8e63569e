// From serve's flags to the models that the server offers, each with its own settings.
#pragma once

#include <span>

#include "cli/flags/serve_flags.h"

namespace samovar::cli {

// Downloads what is missing. Throws for a model that -m or -hf names and that cannot run; any other is left out with a
// warning. `options` are those of `flags` on the joined ranks. `arguments` are the program's, which are read again for
// each model that has a preset.
PoolOptions pool_options_of(const ServeFlags& flags, const ModelOptions& options, const StorageOptions& storage,
                            size_t request_memory, std::span<char* const> arguments);

}  // namespace samovar::cli
