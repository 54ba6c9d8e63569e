// The flags that choose a GPU, and what goes to it.
#pragma once

#include <optional>
#include <string_view>

#include "cli/args/command.h"
#include "runtime/placement/offload.h"

namespace samovar::cli {

// Of -ngl. Nothing stands for as many as fit.
std::optional<size_t> read_gpu_layers(std::string_view value);

void declare_device_list(Command& command);
void declare_device(Command& command, DeviceOptions& options, const Reader& read_layers);

// Whether llama.cpp would name a GPU so, in a back end that samovar lacks: CUDA0, say.
bool is_foreign_device(std::string_view name);

}  // namespace samovar::cli
