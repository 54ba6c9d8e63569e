// The optimized CPU back end. program.h shows how it runs a plan, and kernels/kernels.h lists its SIMD kernels.
#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "backends/cpu/kernels/kernels.h"
#include "base/thread_team.h"
#include "plan/partition.h"
#include "plan/profile.h"

namespace samovar {

// The disk cache reuses KV pages only under the version that computed them. Raise it with any change to the bits of a
// result, or to the layout of a page. tests/backends/cpu/arithmetic_test.cpp notices most such changes.
constexpr int kArithmeticVersion = 2;

// For example "x86-64 avx2". It names the architecture because the portable kernels round differently on each.
std::string describe_device(const Kernels& kernels);

struct CpuOptions {
  size_t thread_count = 1;
  const Kernels* kernels = &chosen_kernels();
  std::optional<size_t> widen_from;  // overrides KvCacheKernels::widen_from
  // Is called with a tensor's bytes once the back end has copied them, so that the caller can release their memory.
  std::function<void(std::span<const std::byte>)> copied = [](std::span<const std::byte>) {};
  KvWatcher watcher;    // may be empty
  bool repacks = true;  // if not, matrices are read from the checkpoint at each step; the logits are the same
  // Of thread_count threads, to share with back ends that never run at the same time. If null, a team is made.
  std::shared_ptr<ThreadTeam> team;
  Profile* profile = nullptr;          // if set, each step's times are added to it
  std::optional<Partition> partition;  // the part of the plan to run; all of it if empty
  // If set and true, the rest of a step is skipped, and what it has written means nothing. Any thread may set it.
  const std::atomic<bool>* is_abandoned = nullptr;
};

// The memory that the back end would need. This reads no weights, and does not depend on the numbers of pages.
Footprint cpu_footprint(const Plan& plan, const BackendLimits& limits, const CpuOptions& options);

// Whether steps read the mapped checkpoint. False if the back end copies every weight when it is made.
bool cpu_steps_read_checkpoint(const Plan& plan, const BackendLimits& limits, const CpuOptions& options);

// The plan and its tensors must outlive the back end.
std::unique_ptr<PartitionBackend> make_cpu_backend(const Plan& plan, const BackendLimits& limits,
                                                   const CpuOptions& options);

}  // namespace samovar
