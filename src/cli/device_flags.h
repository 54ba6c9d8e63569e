// The flags that choose a GPU, and what goes to it.
#pragma once

#include <optional>
#include <string_view>

#include "cli/command.h"
#include "engine/offload.h"

namespace samovar::cli {

// Of -ngl. Nothing stands for as many as fit.
std::optional<size_t> read_gpu_layers(std::string_view value);

void declare_device_list(Command& command);
void declare_device(Command& command, DeviceOptions& options, const Reader& read_layers);

}  // namespace samovar::cli
