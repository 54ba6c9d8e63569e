#include "engine/deployment.h"

#include "backends/vulkan/vulkan_backend.h"
#include "base/sha256.h"
#include "plan/split_backend.h"

namespace samovar {
namespace {

VulkanOptions device_side(const Plan& plan, const Offload& offload, const CpuOptions& cpu) {
  return {offload.device.value(), share_of(plan, offload.placement, Side::device), cpu.team, cpu.copied};
}

}  // namespace

Footprints footprints_of(const Plan& plan, const BackendLimits& limits, const Offload& offload, CpuOptions cpu) {
  if (!offload.device) return {cpu_footprint(plan, limits, cpu)};
  const VulkanFootprint vulkan = vulkan_footprint(plan, limits, device_side(plan, offload, cpu));
  Footprints both{.device = vulkan.device};
  if (offload.uses_cpu()) {
    cpu.share = share_of(plan, offload.placement, Side::cpu);
    both.cpu = cpu_footprint(plan, limits, cpu);
    both.cpu.scratch += baton_bytes(*cpu.share, limits);
  }
  both.cpu.scratch += vulkan.host;
  return both;
}

std::unique_ptr<Backend> deploy(const Plan& plan, const BackendLimits& limits, const Offload& offload, CpuOptions cpu) {
  if (!offload.device) return make_cpu_backend(plan, limits, cpu);
  const VulkanOptions vulkan = device_side(plan, offload, cpu);
  Partner device{*vulkan.share, make_vulkan_backend(plan, limits, vulkan)};
  if (!offload.uses_cpu()) return std::move(device.backend);
  cpu.share = share_of(plan, offload.placement, Side::cpu);
  return make_split_backend({*cpu.share, make_cpu_backend(plan, limits, cpu)}, std::move(device), limits);
}

std::string describe_hardware(const Offload& offload) {
  if (!offload.device) return describe_device(chosen_kernels());
  if (!offload.uses_cpu()) return offload.device->identity;
  std::string sides;
  for (const Side side : offload.placement) sides += side == Side::cpu ? 'c' : 'd';
  return fmt::format("{} with {} layers ({}), and {}", offload.device->identity, offload.layers,
                     sha256_of(sides).substr(0, 16), describe_device(chosen_kernels()));
}

std::string arithmetic_version(const Offload& offload) {
  if (!offload.device) return std::to_string(kArithmeticVersion);
  return fmt::format("{}, shaders {}", kArithmeticVersion, kShaderArithmeticVersion);
}

}  // namespace samovar
