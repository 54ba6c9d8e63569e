// Which of a model's layers go to a GPU. They are the last ones, and the output matrix counts as a layer.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "backends/vulkan/device_info.h"
#include "plan/partition.h"

namespace samovar {

// Where tensors go whose GGUF names match. Only experts can be placed apart from their layer.
struct TensorRule {
  std::string pattern;  // for messages
  std::function<bool(const std::string& name)> matches;
  Side side;
};

struct DeviceOptions {
  std::optional<std::string> name;  // "none", or as listed; without it, the best real GPU if there is one
  std::optional<size_t> layers;     // the most; without it, as many as fit
  size_t cpu_expert_layers = 0;     // the experts of so many first layers stay on the CPU
  std::optional<DeviceList> seen;   // without it, the drivers are asked
  std::vector<TensorRule> rules;    // the first that matches counts, and goes before cpu_expert_layers
  std::optional<uint64_t> reserve;  // of the device's free memory; without it an eighth, or at most 1 GiB

  // Later choices go by what is free now.
  void see_devices();
};

struct Offload {
  std::optional<DeviceInfo> device;  // if any op is on it
  uint64_t budget = 0;               // of its memory
  Placement placement;
  std::string cpu;           // with its instruction set
  std::string math_library;  // its hash, in the process that has made this choice
  size_t layers = 0;         // on the device
  size_t layer_count = 0;
  size_t cpu_expert_layers = 0;    // of those on the device
  std::vector<std::string> notes;  // sentences on what stays on the CPU although it was not asked to

  bool uses_cpu() const;
  std::string device_name() const { return device ? device->name() : "none"; }
};

// `limits` are the largest that the model may get. Throws if a device is named and cannot be used.
Offload choose_offload(const Plan& plan, const BackendLimits& limits, const DeviceOptions& options,
                       const std::function<bool(const Offload&)>& fits);

void report(const Offload& offload, const std::string& prefix = "");

}  // namespace samovar
