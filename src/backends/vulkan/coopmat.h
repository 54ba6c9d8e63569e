// Finds and enables cooperative matrices (tensor cores), which SAMOVAR_VULKAN_TILES asks for. This is the only code
// that depends on whether the Vulkan headers are new enough to have them.
#pragma once

#include <vector>

#include "backends/vulkan/api.h"
#include "backends/vulkan/device_info.h"

namespace samovar::vulkan {

// With SAMOVAR_VULKAN_TILES=1, sets the device's cooperative matrix shapes, or sets `info.lack` if it has none.
void find_coopmat(const vk::raii::PhysicalDevice& device, DeviceInfo& info);

// The feature structs that enable cooperative matrices. They must stay alive until the device has been created.
class CoopmatFeatures {
 public:
  void enable(vk::PhysicalDeviceVulkan12Features& features, std::vector<const char*>& extensions);

 private:
  vk::PhysicalDeviceMaintenance4Features maintenance_;
#ifdef VK_KHR_cooperative_matrix
  vk::PhysicalDeviceCooperativeMatrixFeaturesKHR matrices_;
#endif
};

}  // namespace samovar::vulkan
