// Builds the server's catalog, which lists the models that it may load, each with its own settings. The models come
// from -m, -hf, --models-dir, --models-preset or the download cache.
#pragma once

#include <span>

#include "cli/flags/serve_flags.h"

namespace samovar::cli {

// Downloads missing models. Throws if a model cannot run and is named by -m or -hf, or is to be loaded at the start.
// Any other such model is left out with a warning. `options` are the model options after RankFlags::join(). `arguments`
// is the command line, which is parsed again for each model that has a preset.
PoolOptions pool_options_of(const ServeFlags& flags, const ModelOptions& options, const StorageOptions& storage,
                            size_t request_memory, std::span<char* const> arguments);

}  // namespace samovar::cli
