// The back end for GPUs. A build without Vulkan lists no device, and so never calls these.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "backends/vulkan/device_info.h"
#include "base/sizes.h"
#include "base/thread_team.h"
#include "plan/partition.h"
#include "plan/profile.h"

namespace samovar {

// Stored pages are used only under the version that computed them. Raise it with any change to the bits of a shader's
// result, or to the layout of a page.
constexpr int kShaderArithmeticVersion = 2;

struct VulkanOptions {
  DeviceInfo device;
  std::optional<Partition> share;    // without it, the whole plan
  std::shared_ptr<ThreadTeam> team;  // packs the weights; without it, the caller does
  // Hears of tensor bytes that the back end has made its own copy of.
  std::function<void(std::span<const std::byte>)> copied = [](std::span<const std::byte>) {};
  Profile* profile = nullptr;  // gets the time of each kernel

  // These change no bit of a result.
  size_t long_run = 64;              // from so many tokens on, a run's attention is not split by segments
  size_t enough_workgroups = 120;    // a matmul that would have fewer takes smaller ones
  size_t piece_bytes = 256 * kMiB;   // a larger matrix lies in several places
  size_t partial_bytes = 32 * kMiB;  // for one pass of attention
  size_t slab_bytes = 16 * kMiB;     // in which pages are committed
};

struct VulkanFootprint {
  Footprint device;
  size_t host = 0;  // for transfers
};

// These two need no weights, and do not open the device.
VulkanFootprint vulkan_footprint(const Plan& plan, const BackendLimits& limits, const VulkanOptions& options);
// The ops that the device cannot run, each with a clause that says why.
std::map<size_t, std::string> vulkan_obstacles(const Plan& plan, const BackendLimits& limits,
                                               const VulkanOptions& options);

// The plan and its tensors must outlive the back end. Throws a BackendFailure if the device does not take it.
std::unique_ptr<PartitionBackend> make_vulkan_backend(const Plan& plan, const BackendLimits& limits,
                                                      const VulkanOptions& options);

}  // namespace samovar
