// Records a program's stages as Vulkan command buffers, and caches them, much as CUDA graphs are used. They are
// recorded when a step shape first occurs, and submitted again for each later step of that shape. Recording also
// groups the launches into rounds, with a barrier between rounds.
#pragma once

#include <map>
#include <vector>

#include "backends/vulkan/loading.h"

namespace samovar::vulkan {

class CommandBufferCache {
 public:
  // Compiles all of the program's pipelines. With a profile, the device times each round of kernels: a set of
  // independent launches between two barriers.
  CommandBufferCache(const Program& program, const ProgramMemory& memory, Device& device, ThreadTeam& team,
                     Profile* profile);

  // Returns the command buffers for `stages`, which must belong to the program. A step of many tokens has several, to
  // be submitted one by one: it may take seconds, and drivers reset a device that spends so long on one submission.
  using Parts = std::vector<vk::raii::CommandBuffer>;
  const Parts& get(const std::vector<Stage>& stages, const StepShape& shape);

  // Adds to the profile the times of everything that get() has returned since the last call. The device must have
  // finished running it.
  void collect_times();

  // Empties the cache if it has grown too large. The device must not be using any of its command buffers.
  void trim();

 private:
  struct BoundKernel {
    vk::Pipeline pipeline;
    vk::DescriptorSet bindings;
    std::vector<uvec2> first_pieces;  // of a matmul
  };

  // The command buffers of one list of stages and one shape.
  struct Entry {
    Parts parts;
    std::vector<std::string> round_names;  // this and `times` are set only when profiling
    vk::raii::QueryPool times = nullptr;   // timestamps of the start, and of each round's end
  };

  void compile_pipelines(ThreadTeam& team);
  Entry record(const std::vector<Launches>& rounds, size_t part_count) const;
  void record(const vk::raii::CommandBuffer& commands, const Launch& launch) const;

  const Program& program_;
  Device& device_;
  Profile* profile_;
  vk::raii::DescriptorPool descriptors_ = nullptr;
  std::vector<BoundKernel> kernels_;
  vk::raii::CommandPool pool_;
  std::map<std::pair<const std::vector<Stage>*, StepShape>, Entry> entries_;
  std::vector<const Entry*> untimed_;
};

}  // namespace samovar::vulkan
