// The GPUs of all APIs that this build has.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "backends/gpu/driver.h"
#include "plan/plan.h"

namespace samovar {

// Queries the drivers, which can take a few tenths of a second.
DeviceList list_devices();

// For a device that list_devices() has found.
const gpu::Driver& driver_of(const DeviceInfo& device);

struct ProvenDevice {
  DeviceInfo device;  // as it may be used, which can be without some of its features
  // Why it must not be used, as a clause: "its results for q4_k weights differ from the CPU's".
  std::optional<std::string> failure;
  std::vector<std::string> notes;  // whole sentences for the user
};

// Checks that `device` computes correctly what `plan` needs. Verdicts are remembered, so only the first use takes time.
ProvenDevice prove_device(const DeviceInfo& device, const Plan& plan);

}  // namespace samovar
