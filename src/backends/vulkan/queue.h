// One back end's submissions to a Vulkan device. Transfers are recorded into command buffers of their own, which are
// submitted together with the graphs' command buffers.
#pragma once

#include <array>
#include <vector>

#include "backends/vulkan/vulkan_device.h"

namespace samovar::gpu::vulkan {

// Makes all earlier writes visible to all later work, and to the host.
void record_full_barrier(const vk::raii::CommandBuffer& commands);

class VulkanQueue final : public Queue {
 public:
  explicit VulkanQueue(VulkanDevice& device);
  ~VulkanQueue() override;

  void copy(Range from, Range to) override;
  void fill_with_zeros(Range range) override;
  void barrier() override;
  void run(const Graph& graph) override;
  void submit() override;
  void wait() override;
  bool drain() noexcept override;

 private:
  // One of the two submissions that may be under way.
  struct Flight {
    vk::raii::Fence done;
    bool is_under_way = false;
  };

  const vk::raii::CommandBuffer& transfers();
  void end_transfers();
  void await(Flight& flight);
  void await_both();

  VulkanDevice& device_;
  vk::raii::CommandPool pool_;
  std::vector<vk::raii::CommandBuffer> buffers_;  // command buffers for transfers
  size_t used_buffers_ = 0;                       // since the last wait
  bool is_recording_ = false;                     // into the last of those
  std::vector<vk::CommandBuffer> unsent_;
  std::array<Flight, 2> flights_;  // the older one first
  bool has_hung_ = false;
};

}  // namespace samovar::gpu::vulkan
