#include "backends/vulkan/submission.h"

#include <algorithm>

#include "backends/vulkan/step_tables.h"

namespace samovar::vulkan {

Submission::Submission(Device& device, size_t upload_bytes)
    : device_(device),
      pool_(device.handle(), {vk::CommandPoolCreateFlagBits::eTransient, device.queue_family()}),
      commands_(
          std::move(device.handle().allocateCommandBuffers({*pool_, vk::CommandBufferLevel::ePrimary, 1}).front())),
      done_(device.handle(), vk::FenceCreateInfo()),
      uploads_(device.allocate(upload_bytes, Device::Memory::host)) {}

Submission::~Submission() {
  try {
    await();
  } catch (const std::exception&) {
    device_.note_loss();  // and so it does nothing any more
  }
}

const vk::raii::CommandBuffer& Submission::commands() {
  if (state_ == State::gathering) return commands_;
  await();
  pool_.reset();
  commands_.begin({vk::CommandBufferUsageFlagBits::eOneTimeSubmit});
  state_ = State::gathering;
  uploaded_ = 0;
  return commands_;
}

void Submission::barrier() {
  using Access = vk::AccessFlagBits;
  using Stages = vk::PipelineStageFlagBits;
  const vk::AccessFlags writes = Access::eTransferWrite | Access::eShaderWrite;
  const vk::PipelineStageFlags work = Stages::eTransfer | Stages::eComputeShader;
  const vk::MemoryBarrier all(writes, writes | Access::eTransferRead | Access::eShaderRead | Access::eHostRead);
  commands().pipelineBarrier(work, work | Stages::eHost, {}, all, {}, {});
  read_.clear();
  written_.clear();
}

std::span<std::byte> Submission::upload(Range to) {
  ensure(to.size <= largest_upload(), "an upload fits its buffer");
  if (to.size == 0) return {};
  if (uploaded_ + to.size > largest_upload()) finish();
  commands();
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
  for (const vk::raii::CommandBuffer& part : parts) {
    barrier();
    commands().executeCommands(*part);
    &part == &parts.back() ? barrier() : send();
  }
}

void Submission::send() {
  if (state_ != State::gathering) return;
  barrier();
  commands_.end();
  state_ = State::empty;
  device_.submit(*commands_, *done_);
  state_ = State::sent;
}

void Submission::await() {
  if (std::exchange(state_, State::empty) != State::sent) return;
  while (device_.handle().waitForFences(*done_, VK_TRUE, UINT64_MAX) == vk::Result::eTimeout) continue;
  device_.handle().resetFences(*done_);
}

void Submission::finish() {
  send();
  await();
  if (device_.has_complaints()) throw vk::ValidationFailedEXTError("the log has its findings");
}

}  // namespace samovar::vulkan
