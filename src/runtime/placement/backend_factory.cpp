#include "runtime/placement/backend_factory.h"

#include <algorithm>

#include "backends/gpu/gpu_backend.h"
#include "base/sha256.h"
#include "cluster/exchanger.h"

namespace samovar {
namespace {

// The math_library_hash() of glibc 2.36 on x86-64 with FMA. By the disk cache's format, an entry that names no library
// was computed with this one.
constexpr std::string_view kDefaultMathLibrary = "9ab983577685c06f";

GpuOptions gpu_options_for(const Plan& plan, const Offload& offload, const CpuOptions& cpu) {
  return {&driver_of(offload.device.value()),
          *offload.device,
          partition_of(plan, offload.placement, Side::device),
          cpu.team,
          cpu.copied,
          cpu.profile};
}

std::string describe_own_hardware(const Offload& offload) {
  if (!offload.device) return offload.cpu;
  if (!offload.uses_cpu()) return offload.device->arithmetic();
  std::string sides;
  for (const Side side : offload.placement) sides += side == Side::cpu ? 'c' : 'd';
  return fmt::format("{} with {} layers ({}), and {}", offload.device->arithmetic(), offload.layers,
                     sha256_of(sides).substr(0, 16), offload.cpu);
}

}  // namespace

Footprints footprints_of(const Plan& plan, const BackendLimits& limits, const Offload& offload, CpuOptions cpu) {
  Footprints both;
  cpu.partition = partition_of(plan, offload.placement, Side::cpu);
  if (offload.uses_cpu()) both.cpu = cpu_footprint(plan, limits, cpu);
  both.cpu.scratch += staging_bytes(*cpu.partition, limits) + cluster::exchange_bytes(plan, limits);
  if (offload.device) {
    const GpuFootprint gpu = gpu_footprint(plan, limits, gpu_options_for(plan, offload, cpu));
    both.device = gpu.device;
    both.cpu.scratch += gpu.host;
  }
  return both;
}

bool device_can_run(const Plan& plan, const BackendLimits& limits, const Offload& offload) {
  return !offload.device || gpu_unsupported_ops(plan, limits, gpu_options_for(plan, offload, {})).empty();
}

std::vector<BackendPart> backend_parts_for(const Plan& plan, const BackendLimits& limits, const Offload& offload,
                                           CpuOptions cpu) {
  std::vector<BackendPart> parts;
  if (offload.device) {
    const GpuOptions gpu = gpu_options_for(plan, offload, cpu);
    parts.push_back({*gpu.partition, make_gpu_backend(plan, limits, gpu)});
  }
  cpu.partition = partition_of(plan, offload.placement, Side::cpu);
  if (!cpu.partition->splits.empty()) parts.push_back({*cpu.partition, make_cpu_backend(plan, limits, cpu)});
  return parts;
}

std::unique_ptr<Backend> make_backend(const Plan& plan, const BackendLimits& limits, const Offload& offload,
                                      CpuOptions cpu) {
  std::vector<BackendPart> parts = backend_parts_for(plan, limits, offload, std::move(cpu));
  if (parts.size() == 1) return std::move(parts.front().backend);
  return std::make_unique<SplitBackend>(std::move(parts), limits);
}

std::string describe_hardware(const MemoryPlan& memory) {
  std::string text = describe_own_hardware(memory.offload);
  for (const MemoryPlan& rank : memory.other_ranks) text += "; " + describe_own_hardware(rank.offload);
  return text;
}

std::string arithmetic_version(const MemoryPlan& memory) {
  std::string version = std::to_string(kArithmeticVersion);
  const auto has_device = [](const MemoryPlan& rank) { return rank.offload.device.has_value(); };
  if (has_device(memory) || std::ranges::any_of(memory.other_ranks, has_device))
    version += fmt::format(", shaders {}", kShaderArithmeticVersion);
  const auto add_math_library = [&](size_t rank, const Offload& offload) {
    if (offload.math_library != kDefaultMathLibrary) version += fmt::format(", libm{} {}", rank, offload.math_library);
  };
  add_math_library(0, memory.offload);
  for (size_t i = 0; i < memory.other_ranks.size(); ++i) add_math_library(i + 1, memory.other_ranks[i].offload);
  return version;
}

}  // namespace samovar
