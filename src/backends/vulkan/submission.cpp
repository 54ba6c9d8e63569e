#include "backends/vulkan/submission.h"

#include <algorithm>

#include "backends/vulkan/step_tables.h"

namespace samovar::vulkan {

void record_full_barrier(const vk::raii::CommandBuffer& commands) {
  using Access = vk::AccessFlagBits;
  using Stages = vk::PipelineStageFlagBits;
  const vk::AccessFlags writes = Access::eTransferWrite | Access::eShaderWrite;
  const vk::PipelineStageFlags work = Stages::eTransfer | Stages::eComputeShader;
  const vk::MemoryBarrier all(writes, writes | Access::eTransferRead | Access::eShaderRead | Access::eHostRead);
  commands.pipelineBarrier(work, work | Stages::eHost, {}, all, {}, {});
}

Submission::Submission(Device& device, size_t upload_bytes)
    : device_(device),
      pool_(device.handle(), {vk::CommandPoolCreateFlagBits::eTransient, device.queue_family()}),
      done_(device.handle(), vk::FenceCreateInfo()),
      uploads_(device.allocate(upload_bytes, Device::Memory::host)) {}

Submission::~Submission() {
  try {
    if (has_unfenced_parts_) device_.wait_until_idle();  // a failure has interrupted a step
    await();
  } catch (const std::exception&) {
    device_.note_loss();  // a lost device no longer uses the buffers
  }
}

// Starts a new batch of work, unless one is open. It waits for the previous batch, whose buffers it reuses.
void Submission::gather() {
  if (state_ == State::gathering) return;
  await();
  pool_.reset();
  state_ = State::gathering;
  used_buffers_ = 0;
  uploaded_ = 0;
}

const vk::raii::CommandBuffer& Submission::commands() {
  gather();
  if (!std::exchange(is_recording_, true)) {
    if (used_buffers_ == buffers_.size())
      buffers_.push_back(
          std::move(device_.handle().allocateCommandBuffers({*pool_, vk::CommandBufferLevel::ePrimary, 1}).front()));
    buffers_[used_buffers_++].begin({vk::CommandBufferUsageFlagBits::eOneTimeSubmit});
  }
  return buffers_[used_buffers_ - 1];
}

void Submission::end_commands() {
  if (!is_recording_) return;
  barrier();
  commands().end();
  unsent_.push_back(*commands());
  is_recording_ = false;
}

void Submission::barrier() {
  record_full_barrier(commands());
  read_.clear();
  written_.clear();
}

std::span<std::byte> Submission::upload(Range to) {
  ensure(to.size <= largest_upload(), "an upload fits its buffer");
  if (to.size == 0) return {};
  if (uploaded_ + to.size > largest_upload()) finish();
  gather();
  const size_t offset = std::exchange(uploaded_, uploaded_ + round_up(to.size, kTransferAlignment));
  copy(uploads_.range.part(offset, to.size), to);
  return uploads_.mapped.subspan(offset, to.size);
}

void Submission::copy(Range from, Range to) {
  if (to.size == 0) return;
  const auto holds = [](const std::vector<Range>& ranges, Range range) {
    return std::ranges::any_of(ranges,
                               [&](Range one) { return one.buffer == range.buffer && one.offset == range.offset; });
  };
  if (holds(written_, from) || holds(written_, to) || holds(read_, to)) barrier();
  commands().copyBuffer(from.buffer, to.buffer, vk::BufferCopy(from.offset, to.offset, to.size));
  read_.push_back(from);
  written_.push_back(to);
}

void Submission::clear(Range range) {
  commands().fillBuffer(range.buffer, range.offset, range.size, 0);
  barrier();
}

void Submission::run(std::span<const vk::raii::CommandBuffer> parts) {
  gather();
  end_commands();
  for (const vk::raii::CommandBuffer& part : parts) {
    unsent_.push_back(*part);
    if (&part == &parts.back()) return;
    has_unfenced_parts_ = true;
    device_.submit(std::exchange(unsent_, {}), nullptr);
  }
}

void Submission::send() {
  if (state_ != State::gathering) return;
  end_commands();
  state_ = State::empty;
  device_.submit(std::exchange(unsent_, {}), *done_);
  state_ = State::sent;
  has_unfenced_parts_ = false;
}

void Submission::await() {
  if (std::exchange(state_, State::empty) != State::sent) return;
  while (device_.handle().waitForFences(*done_, VK_TRUE, UINT64_MAX) == vk::Result::eTimeout) continue;
  device_.handle().resetFences(*done_);
}

void Submission::finish() {
  send();
  await();
  if (device_.has_validation_errors())
    throw vk::SystemError(vk::Result::eErrorValidationFailedEXT, "the log has its findings");
}

}  // namespace samovar::vulkan
