// The Vulkan instance, and queries about physical devices. The instance lives only while it is used, so a model on the
// CPU keeps no driver loaded, unless keep_open() has been called.
#pragma once

#include <atomic>
#include <memory>

#include "backends/gpu/device_info.h"
#include "backends/vulkan/api.h"

namespace samovar::gpu::vulkan {

class Instance {
 public:
  // Throws if there is no loader or no driver. With SAMOVAR_VULKAN_VALIDATION set, the validation layer checks all
  // calls and their synchronization, and what it finds is logged.
  static std::shared_ptr<Instance> open();
  // Keeps the instance until the process ends. GPU drivers are slow to load, and some cannot be reloaded repeatedly.
  static void keep_open();
  Instance();

  std::vector<vk::raii::PhysicalDevice> devices() const { return instance_.enumeratePhysicalDevices(); }
  bool has_validation_errors() const { return has_validation_errors_; }

 private:
  std::atomic<bool> has_validation_errors_ = false;
  vk::raii::Context context_;
  vk::raii::Instance instance_ = nullptr;
  vk::raii::DebugUtilsMessengerEXT messenger_ = nullptr;
};

bool has_extension(const vk::raii::PhysicalDevice& device, std::string_view name);

DeviceInfo describe(const vk::raii::PhysicalDevice& device, size_t index);

// Prefers a queue family without graphics, so that the desktop stays responsive.
std::optional<uint32_t> compute_queue_family(const vk::raii::PhysicalDevice& device);

}  // namespace samovar::gpu::vulkan
