// Where each op of a plan runs. As with llama.cpp's -ngl, the GPUs have the model's last layers, and the output matrix
// counts as one layer. Each GPU has consecutive layers, in the order of the GPUs.
#pragma once

#include <string>
#include <vector>

#include "backends/gpu/device_info.h"
#include "plan/partition.h"

namespace samovar {

struct Gpu {
  DeviceInfo device;
  uint64_t budget = 0;  // bytes of its memory that a model may use, together with its draft model

  std::string name() const { return device.name(); }
};

// One GPU's part of a model.
struct GpuLayers {
  Gpu gpu;
  size_t first = 0;  // it was given the layers [first, end), in the model's numbering
  size_t end = 0;
  size_t count = 0;  // how many of those it runs; the others stay on the CPU
};

struct Offload {
  std::vector<GpuLayers> gpus;  // only those that run an op; gpus[i] is device_side(i)
  Placement placement;
  bool embeds_on_gpu = false;  // otherwise the host looks up embeddings, unless a GPU has the table as output matrix
  std::string cpu;             // the CPU's architecture and instruction set
  std::string math_library;    // math_library_hash() of the rank that made this choice
  size_t layers = 0;           // layers on GPUs
  size_t layer_count = 0;
  size_t cpu_expert_layers = 0;          // layers on GPUs whose experts stay on the CPU
  std::vector<std::string> passed_over;  // the GPUs that failed their check
  std::vector<std::string> notes;        // warnings for the user, such as why a layer stays on the CPU

  static Offload on_cpu(const Plan& plan);

  bool uses_gpu() const { return !gpus.empty(); }
  bool uses_cpu() const;
  const GpuLayers* part_on(const std::string& gpu_name) const;  // null if that GPU is not used
  std::string device_names() const;                             // as --device takes them: "Vulkan0,Vulkan1", or "none"
  std::string device_models() const;                            // empty without a GPU
  // For the log: "Vulkan0 (its model), with 20 of 33 layers".
  std::string describe() const;
};

// The layers of a plan, with one for the ops after the last, if there are any.
inline size_t offloadable_layers(const Plan& plan) { return plan.layer_of(plan.ops.size() - 1) + 1; }

}  // namespace samovar
