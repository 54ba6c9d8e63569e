// A program's stages as command buffers. Each is recorded when its shape first occurs, and replayed from then on.
#pragma once

#include <map>
#include <vector>

#include "backends/vulkan/loading.h"

namespace samovar::vulkan {

class Recordings {
 public:
  // Compiles all of the program's pipelines.
  Recordings(const Program& program, const ProgramMemory& memory, Device& device);

  // `stages` belong to the program. A step with a prompt comes in parts, to be sent one by one: it may take seconds,
  // and drivers reset a device that spends so long on one submission.
  using Parts = std::vector<vk::raii::CommandBuffer>;
  const Parts& of(const std::vector<Stage>& stages, const StepShape& shape);

  // Starts anew if there are very many. The device must not be using any.
  void trim();

 private:
  struct BoundKernel {
    vk::Pipeline pipeline;
    vk::DescriptorSet bindings;
  };

  void record(const vk::raii::CommandBuffer& commands, std::span<const Launch> launches) const;

  const Program& program_;
  Device& device_;
  vk::raii::DescriptorPool descriptors_ = nullptr;
  std::vector<BoundKernel> kernels_;
  vk::raii::CommandPool pool_;
  std::map<std::pair<const std::vector<Stage>*, StepShape>, Parts> recorded_;
};

}  // namespace samovar::vulkan
