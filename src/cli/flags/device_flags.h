// The flags that choose a GPU, and what goes to it.
#pragma once

#include <optional>
#include <string_view>

#include "cli/args/command.h"
#include "runtime/placement/offload.h"

namespace samovar::cli {

// Parses the value of -ngl. Returns nullopt for "auto", which means as many layers as fit.
std::optional<size_t> read_gpu_layers(std::string_view value);

void declare_device_list(Command& command);
void declare_device(Command& command, DeviceOptions& options, const Reader& read_layers);

// Whether this is llama.cpp's name for a GPU of a back end that samovar lacks, such as CUDA0.
bool is_foreign_device(std::string_view name);

}  // namespace samovar::cli
