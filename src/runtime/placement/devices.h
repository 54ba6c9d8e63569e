// The GPUs of all APIs that this build has.
#pragma once

#include "backends/gpu/driver.h"

namespace samovar {

// Queries the drivers, which can take a few tenths of a second.
DeviceList list_devices();

// For a device that list_devices() has found.
const gpu::Driver& driver_of(const DeviceInfo& device);

}  // namespace samovar
