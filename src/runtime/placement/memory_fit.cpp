#include "runtime/placement/memory_fit.h"

#include "backends/reference/reference_backend.h"
#include "runtime/placement/backend_factory.h"

namespace samovar {
namespace {

// How many times the usual tokens a step may have when the whole model is on a GPU.
constexpr size_t kGpuStepFactor = 4;
// Without -c, fewer layers are offloaded if that is needed to leave the GPU room for this many tokens of context.
constexpr size_t kMinOffloadContext = 8192;

// Offloads as many layers as the device can hold.
Offload offload_for(const Plan& plan, const ModelOptions& options, MemoryOptions wanted,
                    const std::function<MemoryPlan(const MemoryOptions&, const Offload&)>& plan_with) {
  DeviceOptions device = options.device;
  if (options.backend == BackendKind::reference) device.name = "none";
  MemoryOptions unbounded = wanted;
  unbounded.budget = UINT64_MAX;
  const BackendLimits largest =
      plan_memory(plan, unbounded, {}, [](const BackendLimits&) { return Footprints{}; }).limits;
  const size_t shortest = wanted.shortest_default_context.value_or(kMinOffloadContext);
  wanted.context = wanted.context.value_or(std::min(largest.context, shortest));
  return choose_offload(plan, largest, device, [&](const Offload& tried) {
    const MemoryPlan memory = plan_with(wanted, tried);
    return tried.device->uses_host_memory() ? memory.fits() : memory.fits_device();
  });
}

Footprints footprints_with(const Offload& offload, bool repacks, const Plan& plan, const ModelOptions& options,
                           const BackendLimits& limits, const ExtraFootprint& extras) {
  Footprints both =
      options.backend == BackendKind::cpu
          ? footprints_of(plan, limits, offload, {.thread_count = options.thread_count, .repacks = repacks})
          : Footprints{reference_footprint(plan, limits)};
  if (!extras) return both;
  const Footprint more = extras(limits);
  both.cpu.weights += more.weights;
  both.cpu.scratch += more.scratch;
  return both;
}

}  // namespace

MemoryPlan fit_to_memory(const Plan& plan, const ModelOptions& options, const MemoryOptions& wanted, uint64_t program,
                         const ExtraFootprint& extras) {
  const auto plan_with = [&](const MemoryOptions& chosen, const Offload& offload, bool repacks) {
    return plan_memory(plan, chosen, {.offload = offload, .program = program}, [&](const BackendLimits& limits) {
      return footprints_with(offload, repacks, plan, options, limits, extras);
    });
  };
  const bool repacks = options.repacks.value_or(true);
  const bool may_choose = !options.repacks && !options.quantize && options.backend == BackendKind::cpu;
  const Offload offload = offload_for(plan, options, wanted, [&](const MemoryOptions& chosen, const Offload& tried) {
    return plan_with(chosen, tried, repacks);
  });
  const MemoryPlan memory = plan_with(wanted, offload, repacks);
  return may_choose && !memory.weights_fit() ? plan_with(wanted, offload, false) : memory;
}

MemoryPlan fit_single_process(const Plan& plan, const ModelOptions& options, const MemoryOptions& wanted,
                              uint64_t program, const ExtraFootprint& extras) {
  MemoryPlan usual = fit_to_memory(plan, options, wanted, program, extras);
  if (usual.offload.uses_cpu() || usual.offload.device->uses_host_memory()) return usual;
  const auto footprints = [&](const BackendLimits& limits) {
    return footprints_of_fitted(usual, plan, options, limits, extras);
  };
  MemoryPlan larger =
      plan_memory(plan, wanted, {.offload = usual.offload, .program = program}, footprints, kGpuStepFactor);
  const bool costs_no_context = larger.fits() && larger.limits.context == usual.limits.context;
  return costs_no_context && device_can_run(plan, larger.limits, larger.offload) ? larger : usual;
}

Footprints footprints_of_fitted(const MemoryPlan& fitted, const Plan& plan, const ModelOptions& options,
                                const BackendLimits& limits, const ExtraFootprint& extras) {
  return footprints_with(fitted.offload, fitted.repacks(), plan, options, limits, extras);
}

}  // namespace samovar
