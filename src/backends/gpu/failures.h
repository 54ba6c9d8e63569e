// What a user is told when a device fails, in the same words for every API.
#pragma once

#include <chrono>
#include <string_view>

#include "backends/gpu/device.h"

namespace samovar::gpu {

// How long a GPU may take for one submission, which is sized to take a second at most.
constexpr std::chrono::seconds kMaxDeviceWait{30};

// The advice to do without the GPU, as a clause.
const char* without_gpu();

[[noreturn]] void fail_out_of_memory(const DeviceInfo& device);
[[noreturn]] void fail_as_lost(const DeviceInfo& device);
[[noreturn]] void fail_as_hung(const DeviceInfo& device);
[[noreturn]] void fail_in_driver(const DeviceInfo& device, std::string_view cause);

}  // namespace samovar::gpu
