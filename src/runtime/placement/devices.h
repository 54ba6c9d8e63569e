// The GPUs of all APIs that this build has.
#pragma once

#include "backends/check/self_check.h"
#include "backends/gpu/driver.h"

namespace samovar {

// Queries the drivers, which can take a few tenths of a second.
DeviceList list_devices();

// For a device that list_devices() has found.
const gpu::Driver& driver_of(const DeviceInfo& device);

// Checks that `device` computes correctly what `plan` needs. Verdicts are remembered, so only the first use takes time.
ProvenDevice prove_device(const DeviceInfo& device, const Plan& plan);

// Runs afresh every case of the self-check whose name contains `filter`, and reports each as it ends.
void check_device(const DeviceInfo& device, std::string_view filter,
                  const std::function<void(const check::CaseResult&)>& report);

}  // namespace samovar
