#include "backends/vulkan/recordings.h"

#include <algorithm>

namespace samovar::vulkan {
namespace {

constexpr size_t kMostShapes = 128;
constexpr size_t kMostRowsInOnePart = 16;
constexpr size_t kPromptParts = 16;

// Kernels run side by side until one of them needs what another has touched.
bool must_wait(const Kernel& kernel, const std::vector<Binding>& under_way) {
  return std::ranges::any_of(kernel.bindings, [&](Binding own) {
    return std::ranges::any_of(
        under_way, [&](Binding other) { return own.buffer == other.buffer && (own.is_written || other.is_written); });
  });
}

void bind(const vk::raii::Device& device, vk::DescriptorSet set, const Kernel& kernel, const ProgramMemory& memory) {
  std::vector<vk::DescriptorBufferInfo> buffers;
  const auto add = [&](BufferId buffer) {
    buffers.emplace_back(memory[buffer].buffer, memory[buffer].offset, memory[buffer].size);
  };
  add(BufferId::counts);
  for (const Binding& binding : kernel.bindings) {
    if (binding.buffer != BufferId::pages) add(binding.buffer);
  }
  while (buffers.size() < kMostBindings) add(BufferId::nothing);
  std::vector<vk::WriteDescriptorSet> writes;
  for (uint32_t i = 0; i < buffers.size(); ++i)
    writes.emplace_back(set, i, 0, 1, vk::DescriptorType::eStorageBuffer, nullptr, &buffers[i]);
  device.updateDescriptorSets(writes, {});
}

}  // namespace

Recordings::Recordings(const Program& program, const ProgramMemory& memory, Device& device)
    : program_(program), device_(device), pool_(device.handle(), {{}, device.queue_family()}) {
  const uint count = narrow(std::max<size_t>(program.kernels.size(), 1));
  const vk::DescriptorPoolSize size(vk::DescriptorType::eStorageBuffer, count * kMostBindings);
  descriptors_ = device.handle().createDescriptorPool({{}, count, size});
  const vk::DescriptorSetLayout layout = device.set_layout();
  for (const Kernel& kernel : program.kernels) {
    // The pool frees them all at once.
    const vk::DescriptorSet set = device.handle().allocateDescriptorSets({*descriptors_, layout}).front().release();
    bind(device.handle(), set, kernel, memory);
    kernels_.push_back({device.pipeline(kernel.pipeline), set});
  }
}

void Recordings::record(const vk::raii::CommandBuffer& commands, std::span<const Launch> launches) const {
  constexpr auto kBindPoint = vk::PipelineBindPoint::eCompute;
  constexpr auto kStage = vk::PipelineStageFlagBits::eComputeShader;
  const vk::MemoryBarrier barrier(vk::AccessFlagBits::eShaderWrite,
                                  vk::AccessFlagBits::eShaderRead | vk::AccessFlagBits::eShaderWrite);
  const vk::CommandBufferInheritanceInfo inheritance;
  commands.begin({{}, &inheritance});
  std::vector<Binding> under_way;
  for (const Launch& launch : launches) {
    const Kernel& kernel = program_.kernels[index_of(launch.kernel)];
    if (must_wait(kernel, under_way)) {
      commands.pipelineBarrier(kStage, kStage, {}, barrier, {}, {});
      under_way.clear();
    }
    under_way.insert(under_way.end(), kernel.bindings.begin(), kernel.bindings.end());
    const BoundKernel& bound = kernels_[index_of(launch.kernel)];
    commands.bindPipeline(kBindPoint, bound.pipeline);
    commands.bindDescriptorSets(kBindPoint, device_.pipeline_layout(), 0, bound.bindings, {});
    commands.pushConstants<std::byte>(device_.pipeline_layout(), vk::ShaderStageFlagBits::eCompute, 0,
                                      launch.arguments);
    commands.dispatch(narrow(launch.grid.x), narrow(launch.grid.y), narrow(launch.grid.z));
  }
  commands.end();
}

const Recordings::Parts& Recordings::of(const std::vector<Stage>& stages, const StepShape& shape) {
  const std::pair key(&stages, shape);
  if (const auto known = recorded_.find(key); known != recorded_.end()) return known->second;
  Launches launches;
  for (const Stage& stage : stages) std::ranges::move(stage(shape), std::back_inserter(launches));
  std::erase_if(launches, [](const Launch& launch) { return launch.grid.x * launch.grid.y * launch.grid.z == 0; });

  const size_t count =
      shape.counts[kAllRows] > kMostRowsInOnePart ? std::clamp<size_t>(launches.size(), 1, kPromptParts) : 1;
  Parts parts = device_.handle().allocateCommandBuffers({*pool_, vk::CommandBufferLevel::eSecondary, narrow(count)});
  for (size_t i = 0; i < count; ++i)
    record(parts[i], std::span(launches).first(launches.size() * (i + 1) / count).subspan(launches.size() * i / count));
  return recorded_.emplace(key, std::move(parts)).first->second;
}

void Recordings::trim() {
  if (recorded_.size() > kMostShapes * program_.turns.size()) recorded_.clear();
}

}  // namespace samovar::vulkan
