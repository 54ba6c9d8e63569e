#include "backends/vulkan/driver.h"

#include "backends/vulkan/shader_kernels.h"
#include "backends/vulkan/vulkan_device.h"

namespace samovar::gpu::vulkan {
namespace {

class VulkanDriver final : public Driver {
 public:
  DeviceList list_devices() const override {
    DeviceList list{{}, "the Vulkan drivers have found no device"};
    try {
      const auto instance = Instance::open();
      for (const auto& device : instance->devices()) {
        list.devices.push_back(describe(device, list.devices.size()));
        if (list.devices.back().kind != DeviceInfo::Kind::software) Instance::keep_open();
      }
    } catch (const vk::LayerNotPresentError&) {
      fail("SAMOVAR_VULKAN_VALIDATION is set, but the validation layer is not installed. Install it, or unset that.");
    } catch (const vk::SystemError& error) {
      list = {{}, fmt::format("no Vulkan driver works ({})", error.code().message())};
    } catch (const std::runtime_error&) {
      list = {{}, "the Vulkan loader is not installed"};
    }
    return list;
  }

  std::shared_ptr<Device> open(const DeviceInfo& info) const override { return VulkanDevice::open(info); }
  const Kernels& kernels() const override { return kernels_; }
  std::string kernels_hash() const override { return shaders_hash(); }

 private:
  ShaderKernels kernels_;
};

}  // namespace
}  // namespace samovar::gpu::vulkan

namespace samovar {

const gpu::Driver* vulkan_driver() {
  static const gpu::vulkan::VulkanDriver kDriver;
  return &kDriver;
}

}  // namespace samovar
