#include "runtime/placement/devices.h"

#include "backends/vulkan/driver.h"
#include "base/error.h"

namespace samovar {

DeviceList list_devices() {
  if (vulkan_driver() == nullptr) return {{}, "this build has no Vulkan back end"};
  return vulkan_driver()->list_devices();
}

const gpu::Driver& driver_of(const DeviceInfo& device) {
  ensure(device.api == "Vulkan" && vulkan_driver() != nullptr, "only a listed device is used");
  return *vulkan_driver();
}

ProvenDevice prove_device(const DeviceInfo& device, const Plan& plan) {
  return check::prove(driver_of(device), device, plan);
}

void check_device(const DeviceInfo& device, std::string_view filter,
                  const std::function<void(const check::CaseResult&)>& report) {
  check::check_all(driver_of(device), device, filter, report);
}

}  // namespace samovar
