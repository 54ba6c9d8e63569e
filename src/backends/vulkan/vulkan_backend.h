// The Vulkan back end, for GPUs. To read how it works, start at program.h. A build without Vulkan lists no device, and
// so never calls these functions.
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

// Pages in the disk cache are used only under the version that computed them. Raise it with any change to the bits of a
// shader's result, or to the layout of a page.
constexpr int kShaderArithmeticVersion = 2;

struct VulkanOptions {
  DeviceInfo device;
  std::optional<Partition> partition;  // if absent, the whole plan
  std::shared_ptr<ThreadTeam> team;    // threads that repack the weights; if absent, the calling thread does
  // Called with tensor bytes that the back end has copied, and no longer needs.
  std::function<void(std::span<const std::byte>)> copied = [](std::span<const std::byte>) {};
  Profile* profile = nullptr;  // receives the time of each round of kernels

  // Tuning parameters. None of them changes a bit of any result.
  size_t min_prefill_tokens = 64;    // attention uses split-K for runs that are shorter than this
  size_t enough_workgroups = 120;    // a GEMM that would have fewer workgroups uses smaller ones
  size_t piece_bytes = 256 * kMiB;   // a larger matrix is cut into pieces with addresses of their own
  size_t partial_bytes = 32 * kMiB;  // scratch for the partials of one pass of split-K attention
  size_t slab_bytes = 16 * kMiB;     // device memory for pages is allocated in slabs of this size
};

struct VulkanFootprint {
  Footprint device;
  size_t host = 0;  // host memory for transfers
};

// The next two functions need no weights, and do not open the device.
VulkanFootprint vulkan_footprint(const Plan& plan, const BackendLimits& limits, const VulkanOptions& options);
// The ops that the device cannot run, each with a clause that says why.
std::map<size_t, std::string> vulkan_unsupported_ops(const Plan& plan, const BackendLimits& limits,
                                                     const VulkanOptions& options);

// The plan and its tensors must outlive the back end. Throws BackendFailure if the device fails or runs out of memory.
std::unique_ptr<PartitionBackend> make_vulkan_backend(const Plan& plan, const BackendLimits& limits,
                                                      const VulkanOptions& options);

}  // namespace samovar
