// Chooses the GPU, and the layers that are offloaded to it. As with llama.cpp's -ngl, these are the model's last
// layers, and the output matrix counts as one layer.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "plan/partition.h"
#include "runtime/placement/devices.h"

namespace samovar {

// One rule of -ot (--override-tensor): where to put the tensors whose GGUF names match. Only MoE experts can be placed
// apart from the rest of their layer.
struct TensorRule {
  std::string pattern;  // for messages
  std::function<bool(const std::string& name)> matches;
  Side side;
};

struct DeviceOptions {
  std::optional<std::string> name;  // "none", or a name from --list-devices; default: the best hardware GPU
  std::optional<size_t> layers;     // the most layers to offload; default: as many as fit
  size_t cpu_expert_layers = 0;     // this many layers, from the first, keep their experts on the CPU
  std::optional<DeviceList> seen;   // an earlier listing of the devices; if unset, the drivers are queried
  std::vector<TensorRule> rules;    // the first match applies, and overrides cpu_expert_layers
  std::optional<uint64_t> reserve;  // bytes of free GPU memory to leave alone; default: 1/8, up to 1 GiB

  // Lists the devices into `seen`, so that later choices use the memory that is free at this moment.
  void snapshot_devices();
};

// The outcome: where each op of a plan runs.
struct Offload {
  std::optional<DeviceInfo> device;  // empty if no op runs on a GPU
  uint64_t budget = 0;               // bytes of GPU memory that the model may use
  Placement placement;
  std::string cpu;           // the CPU's architecture and instruction set
  std::string math_library;  // math_library_hash() of the rank that made this choice
  size_t layers = 0;         // layers on the GPU
  size_t layer_count = 0;
  size_t cpu_expert_layers = 0;    // layers on the GPU whose experts stay on the CPU
  std::vector<std::string> notes;  // warnings for the user, such as why a layer stays on the CPU

  bool uses_cpu() const;
  std::string device_name() const { return device ? device->name() : "none"; }
};

// Offloads the most layers that `options` allows and `fits` accepts. `limits` are the largest that the model may get.
// Throws if a device is named and cannot be used.
Offload choose_offload(const Plan& plan, const BackendLimits& limits, const DeviceOptions& options,
                       const std::function<bool(const Offload&)>& fits);

// Logs the device and the warnings.
void log_offload(const Offload& offload, const std::string& prefix = "");

}  // namespace samovar
