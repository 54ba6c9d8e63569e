// Stands in for this back end where the Vulkan headers or glslc are missing.
#include "backends/vulkan/vulkan_backend.h"

namespace samovar {

constexpr const char* kNeedsDevice = "only a listed device is used";

DeviceList list_devices() { return {{}, "this build has no Vulkan back end"}; }

VulkanFootprint vulkan_footprint(const Plan& /*plan*/, const BackendLimits& /*limits*/,
                                 const VulkanOptions& /*options*/) {
  abort_on_bug(kNeedsDevice);
}

std::map<size_t, std::string> vulkan_unsupported_ops(const Plan& /*plan*/, const BackendLimits& /*limits*/,
                                                     const VulkanOptions& /*options*/) {
  abort_on_bug(kNeedsDevice);
}

std::unique_ptr<PartitionBackend> make_vulkan_backend(const Plan& /*plan*/, const BackendLimits& /*limits*/,
                                                      const VulkanOptions& /*options*/) {
  abort_on_bug(kNeedsDevice);
}

}  // namespace samovar
