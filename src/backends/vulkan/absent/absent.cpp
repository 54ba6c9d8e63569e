// Stands in for this folder where the Vulkan headers or glslc are missing.
#include "backends/vulkan/driver.h"

namespace samovar {

const gpu::Driver* vulkan_driver() { return nullptr; }

}  // namespace samovar
