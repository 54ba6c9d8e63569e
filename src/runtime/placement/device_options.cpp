#include "runtime/placement/device_options.h"

#include <algorithm>
#include <cstdlib>

#include "base/platform.h"
#include "runtime/placement/devices.h"

namespace samovar {
namespace {

constexpr std::string_view kForeignBackends[] = {"CUDA",  "ROCm", "HIP",  "MUSA",     "SYCL",
                                                 "Metal", "MTL",  "CANN", "GPUOpenCL"};

bool names_own_device(const std::optional<std::string>& names) {
  return names && *names != "none" && !is_foreign_device(*names);
}

}  // namespace

bool DeviceOptions::may_use_gpu() const {
  return !wants_cpu() || (places_draft_first() && draft_layers != 0U && (draft_names ? draft_names : names) != "none");
}

const TensorRule* DeviceOptions::rule_for(const std::string& tensor) const {
  const auto found = std::ranges::find_if(rules, [&](const TensorRule& rule) { return rule.matches(tensor); });
  return found == rules.end() ? nullptr : &*found;
}

// Loading the drivers takes time, and Mesa's software driver leaves 40 MiB behind.
DeviceList DeviceOptions::devices() const {
  if (seen) return *seen;
  const bool names_drivers = std::getenv("VK_DRIVER_FILES") != nullptr || std::getenv("VK_ICD_FILENAMES") != nullptr;
  if (names_own_device(names) || names_own_device(draft_names) || names_drivers || may_have_gpu())
    return list_devices();
  return {{}, "/dev shows none to this process"};
}

void DeviceOptions::snapshot_devices() {
  if (may_use_gpu()) seen = devices();
}

bool is_foreign_device(std::string_view name) {
  return std::ranges::any_of(kForeignBackends, [&](std::string_view backend) { return name.starts_with(backend); });
}

}  // namespace samovar
