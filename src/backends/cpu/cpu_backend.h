// The tuned CPU back end.
#pragma once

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

// Stored pages are used only under the version that computed them. Raise it with any change to the bits of a result, or
// to the layout of a page. tests/backends/cpu/arithmetic_test.cpp notices most such changes.
constexpr int kArithmeticVersion = 1;

// As in "x86-64 avx2". The portable kernels round differently on each family of CPUs.
std::string describe_device(const Kernels& kernels);

struct CpuOptions {
  size_t thread_count = 1;
  const Kernels* kernels = &chosen_kernels();
  std::optional<size_t> widen_from;  // replaces the measured threshold of the batch-size switch
  // Hears of tensor bytes that the back end has made its own copy of.
  std::function<void(std::span<const std::byte>)> copied = [](std::span<const std::byte>) {};
  KvWatcher watcher;    // may be empty
  bool repacks = true;  // if not, matrices are read from the checkpoint at each step; the logits are the same
  std::shared_ptr<ThreadTeam> team;  // of thread_count, for back ends that take turns; without it, one is made
  Profile* profile = nullptr;        // gains each step's times
  std::optional<Partition> share;    // without it, the whole plan
};

// Needs no weights. The number of pages makes no difference to it.
Footprint cpu_footprint(const Plan& plan, const BackendLimits& limits, const CpuOptions& options);

// False if the back end has its own copy of every weight once it is made.
bool cpu_steps_read_checkpoint(const Plan& plan, const BackendLimits& limits, const CpuOptions& options);

// The plan and its tensors must outlive the back end.
std::unique_ptr<PartitionBackend> make_cpu_backend(const Plan& plan, const BackendLimits& limits,
                                                   const CpuOptions& options);

}  // namespace samovar
