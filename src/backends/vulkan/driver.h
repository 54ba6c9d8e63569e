// GPUs through Vulkan. This folder implements the interfaces of backends/gpu: vulkan_device.h is the device, and
// shader_kernels.h has the kernels. This header needs none of Vulkan's.
#pragma once

#include "backends/gpu/driver.h"

namespace samovar {

// Null in a build without Vulkan.
const gpu::Driver* vulkan_driver();

}  // namespace samovar
