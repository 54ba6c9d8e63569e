// The way to the drivers. It is open only while it is used, so a model on the CPU keeps none of them loaded.
#pragma once

#include <atomic>
#include <memory>

#include "backends/vulkan/api.h"
#include "backends/vulkan/device_info.h"

namespace samovar::vulkan {

class Instance {
 public:
  // Throws if there is no loader or no driver. With SAMOVAR_VULKAN_VALIDATION set, the validation layer checks all
  // calls and their synchronization, and what it finds is logged.
  static std::shared_ptr<Instance> open();
  // To the process's end. A GPU's driver is slow to load, and not every one can be loaded again and again.
  static void keep_open();
  Instance();

  std::vector<vk::raii::PhysicalDevice> devices() const { return instance_.enumeratePhysicalDevices(); }
  bool has_complaints() const { return has_complaints_; }

 private:
  std::atomic<bool> has_complaints_ = false;
  vk::raii::Context context_;
  vk::raii::Instance instance_ = nullptr;
  vk::raii::DebugUtilsMessengerEXT messenger_ = nullptr;
};

bool has_extension(const vk::raii::PhysicalDevice& device, std::string_view name);

DeviceInfo describe(const vk::raii::PhysicalDevice& device, size_t index);

// One that has no graphics if possible, so that the desktop stays responsive.
std::optional<uint32_t> compute_queue_family(const vk::raii::PhysicalDevice& device);

}  // namespace samovar::vulkan
