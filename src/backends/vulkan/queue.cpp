#include "backends/vulkan/queue.h"

#include "backends/gpu/failures.h"
#include "backends/vulkan/recorder.h"

namespace samovar::gpu::vulkan {

void record_full_barrier(const vk::raii::CommandBuffer& commands) {
  using Access = vk::AccessFlagBits;
  using Stages = vk::PipelineStageFlagBits;
  const vk::AccessFlags writes = Access::eTransferWrite | Access::eShaderWrite;
  const vk::PipelineStageFlags work = Stages::eTransfer | Stages::eComputeShader;
  const vk::MemoryBarrier all(writes, writes | Access::eTransferRead | Access::eShaderRead | Access::eHostRead);
  commands.pipelineBarrier(work, work | Stages::eHost, {}, all, {}, {});
}

VulkanQueue::VulkanQueue(VulkanDevice& device)
    : device_(device),
      pool_(device.handle(), {vk::CommandPoolCreateFlagBits::eTransient, device.queue_family()}),
      flights_{Flight{device.handle().createFence({})}, Flight{device.handle().createFence({})}} {}

VulkanQueue::~VulkanQueue() {
  try {
    for (const Flight& flight : flights_) {
      while (flight.is_under_way &&
             device_.handle().waitForFences(*flight.done, VK_TRUE, UINT64_MAX) == vk::Result::eTimeout)
        continue;
    }
  } catch (const std::exception&) {
    device_.note_loss();  // a lost device no longer uses the buffers
  }
}

const vk::raii::CommandBuffer& VulkanQueue::transfers() {
  if (!is_recording_) {
    if (used_buffers_ == buffers_.size())
      buffers_.push_back(
          std::move(device_.handle().allocateCommandBuffers({*pool_, vk::CommandBufferLevel::ePrimary, 1}).front()));
    buffers_[used_buffers_++].begin({vk::CommandBufferUsageFlagBits::eOneTimeSubmit});
    is_recording_ = true;
  }
  return buffers_[used_buffers_ - 1];
}

void VulkanQueue::end_transfers() {
  if (!is_recording_) return;
  record_full_barrier(transfers());
  transfers().end();
  unsent_.push_back(*transfers());
  is_recording_ = false;
}

void VulkanQueue::copy(Range from, Range to) {
  device_.checked(
      [&] { transfers().copyBuffer(buffer_of(from), buffer_of(to), vk::BufferCopy(from.offset, to.offset, to.size)); });
}

void VulkanQueue::fill_with_zeros(Range range) {
  device_.checked([&] { transfers().fillBuffer(buffer_of(range), range.offset, range.size, 0); });
}

void VulkanQueue::barrier() {
  device_.checked([&] { record_full_barrier(transfers()); });
}

void VulkanQueue::run(const Graph& graph) {
  device_.checked([&] { end_transfers(); });
  unsent_.push_back(static_cast<const CommandGraph&>(graph).commands());
}

void VulkanQueue::submit() {
  device_.checked([&] {
    end_transfers();
    if (unsent_.empty()) return;
    await(flights_.front());
    std::swap(flights_.front(), flights_.back());
    device_.submit(unsent_, *flights_.back().done);
    flights_.back().is_under_way = true;
    unsent_.clear();
  });
}

// A software device compiles shaders as it runs them, which can take minutes, so only a GPU has a time limit.
void VulkanQueue::await(Flight& flight) {
  if (!flight.is_under_way) return;
  const bool has_limit = device_.info().kind != DeviceInfo::Kind::software;
  const uint64_t limit = has_limit ? std::chrono::nanoseconds(kMaxDeviceWait).count() : UINT64_MAX;
  if (has_hung_ || device_.handle().waitForFences(*flight.done, VK_TRUE, limit) == vk::Result::eTimeout) {
    has_hung_ = true;
    device_.note_loss();
    fail_as_hung(device_.info());
  }
  flight.is_under_way = false;
  device_.handle().resetFences(*flight.done);
}

void VulkanQueue::await_both() {
  device_.checked([&] {
    for (Flight& flight : flights_) await(flight);
  });
}

void VulkanQueue::wait() {
  ensure(!is_recording_ && unsent_.empty(), "work is submitted before it is waited for");
  await_both();
  if (std::exchange(used_buffers_, 0) > 0) device_.checked([&] { pool_.reset(); });
  if (device_.has_validation_errors()) fail_in_driver(device_.info(), "the log has the validation layer's findings");
}

bool VulkanQueue::drain() noexcept {
  try {
    await_both();
    return true;
  } catch (const std::exception&) {
    return !has_hung_;
  }
}

}  // namespace samovar::gpu::vulkan
