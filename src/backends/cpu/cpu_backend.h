// The tuned CPU back end.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>

#include "backends/cpu/kernels/kernels.h"
#include "plan/backend.h"
#include "plan/plan.h"

namespace samovar {

struct CpuOptions {
  size_t thread_count = 1;
  const Kernels* kernels = &chosen_kernels();
  std::optional<size_t> widen_from;  // replaces the measured threshold of the batch-size switch
  // Hears of tensor bytes that the back end has made its own copy of.
  std::function<void(std::span<const std::byte>)> copied = [](std::span<const std::byte>) {};
  StoreWatcher watcher;  // may be empty
};

// Needs no weights. The number of pages makes no difference to it.
Footprint cpu_footprint(const Plan& plan, const BackendLimits& limits, const CpuOptions& options);

// The plan and its tensors must outlive the back end.
std::unique_ptr<Backend> make_cpu_backend(const Plan& plan, const BackendLimits& limits, const CpuOptions& options);

}  // namespace samovar
