#include "backends/vulkan/recordings.h"

#include <algorithm>
#include <set>

#include "base/strings.h"

namespace samovar::vulkan {
namespace {

constexpr size_t kMostShapes = 128;
constexpr size_t kMostRowsInOnePart = 16;
constexpr size_t kPromptParts = 16;
constexpr size_t kMostScoresInLargeParts = size_t{1} << 24;  // of a head; with more, each round is a part

// A round's kernels run side by side. Each launch joins the first round after those that touch what it needs.
std::vector<Launches> in_rounds(const Program& program, const std::vector<Stage>& stages, const StepShape& shape) {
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
  if (rows <= kMostRowsInOnePart || round_count == 0) return 1;
  return rows * shape.slots > kMostScoresInLargeParts ? round_count : std::min(round_count, kPromptParts);
}

std::string name_of(const Program& program, const Launches& round) {
  std::set<std::string_view> seen;
  std::string names;
  for (const Launch& launch : round) {
    const std::string& name = program.kernels[index_of(launch.kernel)].name;
    if (seen.insert(name).second) append_apart(names, ", ", name);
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
  while (buffers.size() < kMostBindings) add(BufferId::nothing);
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

Recordings::Recordings(const Program& program, const ProgramMemory& memory, Device& device, ThreadTeam& team,
                       Profile* profile)
    : program_(program), device_(device), profile_(profile), pool_(device.handle(), {{}, device.queue_family()}) {
  compile_pipelines(team);
  const uint count = narrow(std::max<size_t>(program.kernels.size(), 1));
  const vk::DescriptorPoolSize size(vk::DescriptorType::eStorageBuffer, count * kMostBindings);
  descriptors_ = device.handle().createDescriptorPool({{}, count, size});
  const vk::DescriptorSetLayout layout = device.set_layout();
  for (const Kernel& kernel : program.kernels) {
    // The pool frees them all at once.
    const vk::DescriptorSet set = device.handle().allocateDescriptorSets({*descriptors_, layout}).front().release();
    bind(device.handle(), set, kernel, memory);
    kernels_.push_back({device.pipeline(kernel.pipeline), set, first_pieces_of(kernel, memory)});
  }
}

// The device keeps them.
void Recordings::compile_pipelines(ThreadTeam& team) {
  std::set<Pipeline> distinct;
  for (const Kernel& kernel : program_.kernels) distinct.insert(kernel.pipeline);
  const std::vector<Pipeline> pipelines(distinct.begin(), distinct.end());
  team.for_each(pipelines.size(), [&](size_t /*member*/, size_t index) {
    try {
      device_.pipeline(pipelines[index]);
    } catch (const std::exception&) {
      return;  // it is asked for again, on a thread that may throw
    }
  });
}

void Recordings::record(const vk::raii::CommandBuffer& commands, const Launch& launch) const {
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

Recordings::Recording Recordings::record(const std::vector<Launches>& rounds, size_t part_count) const {
  constexpr auto kStage = vk::PipelineStageFlagBits::eComputeShader;
  const vk::MemoryBarrier barrier(vk::AccessFlagBits::eShaderWrite,
                                  vk::AccessFlagBits::eShaderRead | vk::AccessFlagBits::eShaderWrite);
  Recording made{
      device_.handle().allocateCommandBuffers({*pool_, vk::CommandBufferLevel::ePrimary, narrow(part_count)})};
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

const Recordings::Parts& Recordings::of(const std::vector<Stage>& stages, const StepShape& shape) {
  const std::pair key(&stages, shape);
  auto found = recorded_.find(key);
  if (found == recorded_.end()) {
    const std::vector<Launches> rounds = in_rounds(program_, stages, shape);
    found = recorded_.emplace(key, record(rounds, part_count_for(shape, rounds.size()))).first;
  }
  if (!found->second.round_names.empty()) untimed_.push_back(&found->second);
  return found->second.parts;
}

void Recordings::note_times() {
  for (const Recording* recording : std::exchange(untimed_, {})) {
    const size_t count = recording->round_names.size() + 1;
    const auto [result, ticks] = recording->times.getResults<uint64_t>(0, narrow(count), count * sizeof(uint64_t),
                                                                       sizeof(uint64_t), vk::QueryResultFlagBits::e64);
    const double tick = device_.seconds_per_tick();
    for (size_t i = 1; i < count; ++i)
      (*profile_)[recording->round_names[i - 1]].seconds += static_cast<double>(ticks[i] - ticks[i - 1]) * tick;
  }
}

void Recordings::trim() {
  if (recorded_.size() > kMostShapes * program_.splits.size()) recorded_.clear();
}

}  // namespace samovar::vulkan
