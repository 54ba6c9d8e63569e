// Cooperative matrices, here called tiles. This is the only code that needs Vulkan's headers to know of them.
#pragma once

#include <vector>

#include "backends/vulkan/api.h"
#include "backends/vulkan/device_info.h"

namespace samovar::vulkan {

// With SAMOVAR_VULKAN_TILES=1, sets the device's tile shapes, or else its lack of them.
void find_tiles(const vk::raii::PhysicalDevice& device, DeviceInfo& info);

// What a device is opened with for them. It must last until then.
class TileFeatures {
 public:
  void enable(vk::PhysicalDeviceVulkan12Features& features, std::vector<const char*>& extensions);

 private:
  vk::PhysicalDeviceMaintenance4Features maintenance_;
#ifdef VK_KHR_cooperative_matrix
  vk::PhysicalDeviceCooperativeMatrixFeaturesKHR matrices_;
#endif
};

}  // namespace samovar::vulkan
