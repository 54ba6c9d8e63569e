// A plan on the back ends that its offload asks for: the CPU's, the device's, or both in turns.
#pragma once

#include <memory>
#include <string>

#include "backends/cpu/cpu_backend.h"
#include "plan/split_backend.h"
#include "runtime/placement/memory_plan.h"

namespace samovar {

// In these three, `cpu` has no share yet. The device takes its team and its listener from it too.
Footprints footprints_of(const Plan& plan, const BackendLimits& limits, const Offload& offload, CpuOptions cpu);
std::vector<BackendPart> backend_parts_for(const Plan& plan, const BackendLimits& limits, const Offload& offload,
                                           CpuOptions cpu);
std::unique_ptr<Backend> deploy(const Plan& plan, const BackendLimits& limits, const Offload& offload, CpuOptions cpu);

// Whether the device can take its share in steps of this size.
bool can_run(const Plan& plan, const BackendLimits& limits, const Offload& offload);

// Besides the plan, these decide the bits of a page.
std::string describe_hardware(const MemoryPlan& memory);
std::string arithmetic_version(const MemoryPlan& memory);

}  // namespace samovar
