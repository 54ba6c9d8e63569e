// The flags that choose GPUs, and what goes to them.
#pragma once

#include <optional>
#include <string_view>

#include "cli/args/command.h"
#include "runtime/placement/device_options.h"

namespace samovar::cli {

// Parses the value of -ngl. Returns nullopt for "auto", which means as many layers as fit.
std::optional<size_t> read_gpu_layers(std::string_view value);

void declare_device_list(Command& command);
void declare_device(Command& command, DeviceOptions& options, const Reader& read_layers);

}  // namespace samovar::cli
