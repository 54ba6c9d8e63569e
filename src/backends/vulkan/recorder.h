// Binds a program's kernels to their buffers, and records rounds of launches as command buffers.
#pragma once

#include <vector>

#include "backends/gpu/loading.h"
#include "backends/vulkan/vulkan_device.h"

namespace samovar::gpu::vulkan {

class CommandGraph final : public Graph {
 public:
  CommandGraph(VulkanDevice& device, vk::raii::CommandBuffer commands, vk::raii::QueryPool times, uint time_count)
      : device_(device), commands_(std::move(commands)), times_(std::move(times)), time_count_(time_count) {}

  vk::CommandBuffer commands() const { return *commands_; }
  std::vector<double> round_seconds() const override;

 private:
  VulkanDevice& device_;
  vk::raii::CommandBuffer commands_;
  vk::raii::QueryPool times_;  // timestamps of the start, and of each round's end; null unless it is timed
  uint time_count_;
};

class VulkanRecorder final : public Recorder {
 public:
  VulkanRecorder(VulkanDevice& device, const Program& program, const ProgramMemory& memory, ThreadTeam& team);

  std::unique_ptr<Graph> record(std::span<const Launches> rounds, bool is_timed) override;

 private:
  struct BoundKernel {
    vk::Pipeline pipeline;
    vk::DescriptorSet bindings;
    std::vector<Address> first_pieces;  // of a matmul
  };

  void record_launch(const vk::raii::CommandBuffer& commands, const Launch& launch) const;

  VulkanDevice& device_;
  vk::raii::DescriptorPool descriptors_ = nullptr;
  std::vector<BoundKernel> kernels_;
  vk::raii::CommandPool pool_;
};

}  // namespace samovar::gpu::vulkan
