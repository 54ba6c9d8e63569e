// An open Vulkan device: its memory, its queue and its pipelines.
#pragma once

#include <mutex>

#include "backends/gpu/device.h"
#include "backends/vulkan/instance.h"
#include "backends/vulkan/pipeline_cache.h"

namespace samovar::gpu::vulkan {

// A Vulkan buffer with a memory allocation of its own.
struct Buffer final : Allocation {
  vk::raii::DeviceMemory memory = nullptr;
  vk::raii::Buffer buffer = nullptr;
};

inline vk::Buffer buffer_of(Range range) { return *static_cast<const Buffer*>(range.allocation)->buffer; }

class VulkanDevice final : public Device {
 public:
  // Returns the device that is already open, unless that one has been lost.
  static std::shared_ptr<VulkanDevice> open(const DeviceInfo& info);
  VulkanDevice(std::shared_ptr<Instance> instance, const DeviceInfo& wanted);

  std::unique_ptr<Allocation> allocate(size_t size, Memory where) override;
  std::unique_ptr<Queue> make_queue() override;
  std::unique_ptr<Recorder> make_recorder(const Program& program, const ProgramMemory& memory,
                                          ThreadTeam& team) override;

  const DeviceInfo& info() const { return info_; }
  const vk::raii::Device& handle() const { return device_; }
  uint32_t timestamp_bits() const { return physical_.getQueueFamilyProperties()[queue_family_].timestampValidBits; }
  double seconds_between(uint64_t first_tick, uint64_t last_tick) const;
  uint32_t queue_family() const { return queue_family_; }
  PipelineCache& pipelines() { return pipelines_; }

  void submit(std::span<const vk::CommandBuffer> commands, vk::Fence done);
  void note_loss() { is_lost_ = true; }
  bool has_validation_errors() const { return instance_->has_validation_errors(); }

  // Makes Vulkan calls, and turns their errors into a BackendFailure.
  template <class Calls>
  auto checked(const Calls& calls) {
    try {
      return calls();
    } catch (const vk::SystemError& error) {
      if (error.code() == vk::Result::eErrorDeviceLost) note_loss();
      fail_with(error, info_);
    }
  }

 private:
  [[noreturn]] static void fail_with(const vk::SystemError& error, const DeviceInfo& info);
  std::vector<uint32_t> memory_types(const vk::MemoryRequirements& needs, Memory where) const;
  vk::raii::DeviceMemory allocate_memory(const vk::MemoryRequirements& needs, Memory where) const;

  std::shared_ptr<Instance> instance_;
  vk::raii::PhysicalDevice physical_;
  DeviceInfo info_;  // with all that the device can do, also what a back end leaves unused
  uint32_t queue_family_;
  vk::raii::Device device_;
  PipelineCache pipelines_;
  std::atomic<bool> is_lost_ = false;

  std::mutex queue_mutex_;
  vk::raii::Queue queue_;
};

}  // namespace samovar::gpu::vulkan
