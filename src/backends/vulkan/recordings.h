// A program's stages as command buffers. Each is recorded when its shape first occurs, and replayed from then on.
#pragma once

#include <map>
#include <vector>

#include "backends/vulkan/loading.h"

namespace samovar::vulkan {

class Recordings {
 public:
  // Compiles all of the program's pipelines. With a profile, the device times each round of kernels.
  Recordings(const Program& program, const ProgramMemory& memory, Device& device, ThreadTeam& team, Profile* profile);

  // `stages` belong to the program. A step with a prompt comes in parts, to be sent one by one: it may take seconds,
  // and drivers reset a device that spends so long on one submission.
  using Parts = std::vector<vk::raii::CommandBuffer>;
  const Parts& of(const std::vector<Stage>& stages, const StepShape& shape);

  // Adds the times of all that was asked for since the last call to the profile. The device must have run it.
  void note_times();

  // Starts anew if there are very many. The device must not be using any.
  void trim();

 private:
  struct BoundKernel {
    vk::Pipeline pipeline;
    vk::DescriptorSet bindings;
    std::vector<uvec2> first_pieces;  // of a matmul
  };

  struct Recording {
    Parts parts;
    std::vector<std::string> round_names;  // these two only for a profile
    vk::raii::QueryPool times = nullptr;   // of the start, and of each round's end
  };

  void compile_pipelines(ThreadTeam& team);
  Recording record(const std::vector<Launches>& rounds, size_t part_count) const;
  void record(const vk::raii::CommandBuffer& commands, const Launch& launch) const;

  const Program& program_;
  Device& device_;
  Profile* profile_;
  vk::raii::DescriptorPool descriptors_ = nullptr;
  std::vector<BoundKernel> kernels_;
  vk::raii::CommandPool pool_;
  std::map<std::pair<const std::vector<Stage>*, StepShape>, Recording> recorded_;
  std::vector<const Recording*> untimed_;
};

}  // namespace samovar::vulkan
