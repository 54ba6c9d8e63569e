// An open Vulkan device: its queue, its memory and its cache of pipelines. All models on a device share one Device, and
// may use it from any thread.
#pragma once

#include <map>
#include <mutex>

#include "backends/vulkan/instance.h"
#include "backends/vulkan/program.h"

namespace samovar::vulkan {

// Bytes of a Vulkan buffer. `address` is the device address of the first of them.
struct Range {
  vk::Buffer buffer;
  size_t offset = 0;
  size_t size = 0;
  uvec2 address = 0;

  Range part(size_t first, size_t count) const { return {buffer, offset + first, count, address + first}; }
};

// A Vulkan buffer with a memory allocation of its own.
struct Allocation {
  vk::raii::DeviceMemory memory = nullptr;
  vk::raii::Buffer buffer = nullptr;
  Range range;
  std::span<std::byte> mapped;  // empty unless it is in host memory
};

class Device {
 public:
  enum class Memory { device, host };

  // Returns the Device that is already open, unless that one has been lost.
  static std::shared_ptr<Device> open(const DeviceInfo& info);
  Device(std::shared_ptr<Instance> instance, const DeviceInfo& info);

  const vk::raii::Device& handle() const { return device_; }
  double seconds_per_tick() const { return physical_.getProperties().limits.timestampPeriod * 1e-9; }
  uint32_t queue_family() const { return queue_family_; }
  vk::DescriptorSetLayout set_layout() const { return *set_layout_; }
  vk::PipelineLayout pipeline_layout() const { return *pipeline_layout_; }

  Allocation allocate(size_t size, Memory where) const;
  vk::Pipeline pipeline(const Pipeline& wanted);  // compiles it on first use
  void submit(const std::vector<vk::CommandBuffer>& commands, vk::Fence done);
  void wait_until_idle();

  void note_loss() { is_lost_ = true; }
  bool has_validation_errors() const { return instance_->has_validation_errors(); }

 private:
  uint32_t memory_type(uint32_t allowed, Memory where) const;

  std::shared_ptr<Instance> instance_;
  vk::raii::PhysicalDevice physical_;
  uint32_t queue_family_;
  vk::raii::Device device_;
  vk::raii::DescriptorSetLayout set_layout_;
  vk::raii::PipelineLayout pipeline_layout_;
  std::atomic<bool> is_lost_ = false;

  std::mutex queue_mutex_;
  vk::raii::Queue queue_;
  std::mutex pipelines_mutex_;
  std::map<Pipeline, vk::raii::Pipeline> pipelines_;
};

}  // namespace samovar::vulkan
