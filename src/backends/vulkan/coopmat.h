// Finds and enables cooperative matrices (tensor cores). This is the only code that depends on whether
// the Vulkan headers are new enough to have them.
#pragma once

#include <vector>

#include "backends/gpu/device_info.h"
#include "backends/vulkan/api.h"

namespace samovar::gpu::vulkan {

// Sets the device's cooperative matrix shapes, if it has any, unless SAMOVAR_VULKAN_TILES is 0.
void find_coopmat(const vk::raii::PhysicalDevice& device, DeviceInfo& info);

// For a device with cooperative matrices: whether their pipelines must ask for a subgroup size.
bool has_several_subgroup_sizes(const vk::raii::PhysicalDevice& device);

// The feature structs that enable cooperative matrices. They must stay alive until the device has been created.
class CoopmatFeatures {
 public:
  void enable(vk::PhysicalDeviceVulkan12Features& features, std::vector<const char*>& extensions);

 private:
  vk::PhysicalDeviceMaintenance4Features maintenance_;
  vk::PhysicalDeviceSubgroupSizeControlFeatures subgroups_;
#ifdef VK_KHR_cooperative_matrix
  vk::PhysicalDeviceCooperativeMatrixFeaturesKHR matrices_;
#endif
};

}  // namespace samovar::gpu::vulkan
