#include "backends/vulkan/command_buffer_cache.h"

#include <algorithm>
#include <set>

#include "base/strings.h"

namespace samovar::vulkan {
namespace {

constexpr size_t kMaxShapes = 128;
constexpr size_t kMaxRowsInOnePart = 16;  // a step with more tokens is split into several submissions
constexpr size_t kPrefillParts = 16;
constexpr size_t kMaxScoresInLargeParts = size_t{1} << 24;  // tokens * slots; above this, each round is a submission

// Schedules the launches into rounds. The kernels of a round run concurrently, with no barrier between them. Each
// launch joins the earliest round that follows all earlier writes to its buffers, and all earlier reads of those that
// it writes.
std::vector<Launches> schedule_rounds(const Program& program, const std::vector<Stage>& stages,
                                      const StepShape& shape) {
  struct FirstRounds {
    size_t to_read = 0;
    size_t to_write = 0;
  };
  std::vector<FirstRounds> of_buffer(program.buffers.size());
  std::vector<Launches> rounds;
  for (const Stage& stage : stages) {
    for (Launch& launch : stage(shape)) {
      if (launch.grid.size() == 0) continue;
      const std::vector<Binding>& bindings = program.kernels[index_of(launch.kernel)].bindings;
      size_t round = 0;
      for (const Binding& binding : bindings) {
        const FirstRounds& first = of_buffer[index_of(binding.buffer)];
        round = std::max(round, binding.is_written ? first.to_write : first.to_read);
      }
      for (const Binding& binding : bindings) {
        FirstRounds& first = of_buffer[index_of(binding.buffer)];
        first.to_write = std::max(first.to_write, round + 1);
        if (binding.is_written) first.to_read = round + 1;
      }
      rounds.resize(std::max(rounds.size(), round + 1));
      rounds[round].push_back(std::move(launch));
    }
  }
  return rounds;
}

size_t part_count_for(const StepShape& shape, size_t round_count) {
  const size_t rows = shape.counts[kAllRows];
  if (rows <= kMaxRowsInOnePart || round_count == 0) return 1;
  return rows * shape.slots > kMaxScoresInLargeParts ? round_count : std::min(round_count, kPrefillParts);
}

std::string name_of(const Program& program, const Launches& round) {
  std::set<std::string_view> seen;
  std::string names;
  for (const Launch& launch : round) {
    const std::string& name = program.kernels[index_of(launch.kernel)].name;
    if (seen.insert(name).second) append_with_separator(names, ", ", name);
  }
  return names;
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
  while (buffers.size() < kMaxBindings) add(BufferId::nothing);
  std::vector<vk::WriteDescriptorSet> writes;
  for (uint32_t i = 0; i < buffers.size(); ++i)
    writes.emplace_back(set, i, 0, 1, vk::DescriptorType::eStorageBuffer, nullptr, &buffers[i]);
  device.updateDescriptorSets(writes, {});
}

std::vector<uvec2> first_pieces_of(const Kernel& kernel, const ProgramMemory& memory) {
  for (const Binding& binding : kernel.bindings) {
    const auto found = memory.pieces_of.find(binding.buffer);
    if (found == memory.pieces_of.end()) continue;
    const std::span<const Range> pieces = found->second;
    return {pieces[0].address, pieces[pieces.size() > 1 ? 1 : 0].address};
  }
  return {};
}

}  // namespace

CommandBufferCache::CommandBufferCache(const Program& program, const ProgramMemory& memory, Device& device,
                                       ThreadTeam& team, Profile* profile)
    : program_(program), device_(device), profile_(profile), pool_(device.handle(), {{}, device.queue_family()}) {
  compile_pipelines(team);
  const uint count = narrow(std::max<size_t>(program.kernels.size(), 1));
  const vk::DescriptorPoolSize size(vk::DescriptorType::eStorageBuffer, count * kMaxBindings);
  descriptors_ = device.handle().createDescriptorPool({{}, count, size});
  const vk::DescriptorSetLayout layout = device.set_layout();
  for (const Kernel& kernel : program.kernels) {
    // The descriptor pool frees all sets at once.
    const vk::DescriptorSet set = device.handle().allocateDescriptorSets({*descriptors_, layout}).front().release();
    bind(device.handle(), set, kernel, memory);
    kernels_.push_back({device.pipeline(kernel.pipeline), set, first_pieces_of(kernel, memory)});
  }
}

// Compiles the pipelines in parallel. The Device caches them.
void CommandBufferCache::compile_pipelines(ThreadTeam& team) {
  std::set<Pipeline> distinct;
  for (const Kernel& kernel : program_.kernels) distinct.insert(kernel.pipeline);
  const std::vector<Pipeline> pipelines(distinct.begin(), distinct.end());
  team.for_each(pipelines.size(), [&](size_t /*member*/, size_t index) {
    try {
      device_.pipeline(pipelines[index]);
    } catch (const std::exception&) {
      return;  // the constructor asks for this pipeline again, on a thread that may throw
    }
  });
}

void CommandBufferCache::record(const vk::raii::CommandBuffer& commands, const Launch& launch) const {
  constexpr auto kBindPoint = vk::PipelineBindPoint::eCompute;
  constexpr auto kStage = vk::ShaderStageFlagBits::eCompute;
  const BoundKernel& bound = kernels_[index_of(launch.kernel)];
  commands.bindPipeline(kBindPoint, bound.pipeline);
  commands.bindDescriptorSets(kBindPoint, device_.pipeline_layout(), 0, bound.bindings, {});
  commands.pushConstants<std::byte>(device_.pipeline_layout(), kStage, 0, launch.arguments);
  if (!bound.first_pieces.empty())
    commands.pushConstants<uvec2>(device_.pipeline_layout(), kStage, kFirstPiecesOffset, bound.first_pieces);
  commands.dispatch(narrow(launch.grid.x), narrow(launch.grid.y), narrow(launch.grid.z));
}

CommandBufferCache::Entry CommandBufferCache::record(const std::vector<Launches>& rounds, size_t part_count) const {
  constexpr auto kStage = vk::PipelineStageFlagBits::eComputeShader;
  const vk::MemoryBarrier barrier(vk::AccessFlagBits::eShaderWrite,
                                  vk::AccessFlagBits::eShaderRead | vk::AccessFlagBits::eShaderWrite);
  Entry made{device_.handle().allocateCommandBuffers({*pool_, vk::CommandBufferLevel::ePrimary, narrow(part_count)})};
  const bool is_timed = profile_ != nullptr && !rounds.empty();
  const uint time_count = narrow(rounds.size() + 1);
  if (is_timed) made.times = device_.handle().createQueryPool({{}, vk::QueryType::eTimestamp, time_count});
  size_t round = 0;
  for (size_t part = 0; part < part_count; ++part) {
    const vk::raii::CommandBuffer& commands = made.parts[part];
    commands.begin({});
    if (is_timed && part == 0) {
      commands.resetQueryPool(*made.times, 0, time_count);
      commands.writeTimestamp(kStage, *made.times, 0);
    }
    for (; round < rounds.size() * (part + 1) / part_count; ++round) {
      if (round > 0) commands.pipelineBarrier(kStage, kStage, {}, barrier, {}, {});
      for (const Launch& launch : rounds[round]) record(commands, launch);
      if (!is_timed) continue;
      commands.writeTimestamp(kStage, *made.times, narrow(round + 1));
      made.round_names.push_back(name_of(program_, rounds[round]));
    }
    if (part + 1 == part_count) record_full_barrier(commands);
    commands.end();
  }
  return made;
}

const CommandBufferCache::Parts& CommandBufferCache::get(const std::vector<Stage>& stages, const StepShape& shape) {
  const std::pair key(&stages, shape);
  auto found = entries_.find(key);
  if (found == entries_.end()) {
    const std::vector<Launches> rounds = schedule_rounds(program_, stages, shape);
    found = entries_.emplace(key, record(rounds, part_count_for(shape, rounds.size()))).first;
  }
  if (!found->second.round_names.empty()) untimed_.push_back(&found->second);
  return found->second.parts;
}

void CommandBufferCache::collect_times() {
  for (const Entry* entry : std::exchange(untimed_, {})) {
    const size_t count = entry->round_names.size() + 1;
    const auto [result, ticks] = entry->times.getResults<uint64_t>(0, narrow(count), count * sizeof(uint64_t),
                                                                   sizeof(uint64_t), vk::QueryResultFlagBits::e64);
    const double tick = device_.seconds_per_tick();
    for (size_t i = 1; i < count; ++i)
      (*profile_)[entry->round_names[i - 1]].seconds += static_cast<double>(ticks[i] - ticks[i - 1]) * tick;
  }
}

void CommandBufferCache::trim() {
  if (entries_.size() > kMaxShapes * program_.splits.size()) entries_.clear();
}

}  // namespace samovar::vulkan
