// The self-check, by which a GPU proves itself before it serves. A driver that compiles a kernel wrongly would
// otherwise give wrong text in silence. It works for any gpu::Driver.
//
// cases.h lists the cases, trial.h runs one, and verdicts.h remembers how it ended.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "backends/gpu/driver.h"
#include "plan/plan.h"

namespace samovar {

struct ProvenDevice {
  DeviceInfo device;  // as it may be used, which can be without some of its features
  // Why it must not be used, as a clause: "its results for q4_k weights differ from the CPU's".
  std::optional<std::string> failure;
  std::vector<std::string> notes;  // whole sentences for the user
};

namespace check {

// The short check: runs the cases that `plan` needs, unless their verdicts are remembered. If the device fails with its
// optional features, they are given up one by one.
ProvenDevice prove(const gpu::Driver& driver, const DeviceInfo& device, const Plan& plan);

struct Measurement {
  std::string_view comparison;  // such as "with the CPU"
  double error = 0;             // the relative RMS error, or where the limit is 0, the share of values that differ
  double limit = 0;
};

struct CaseResult {
  std::string name;
  std::vector<Measurement> measurements;
  std::optional<std::string> failure;         // a clause, as in ProvenDevice
  std::optional<std::string> skipped;         // a clause that says why the device cannot run the case
  std::optional<std::string> passes_without;  // after a failure: features without which the case passes
};

// The full check: runs afresh every case whose name contains `filter`, and reports each as it ends. The results replace
// the remembered verdicts. Throws if no case has such a name.
void check_all(const gpu::Driver& driver, const DeviceInfo& device, std::string_view filter,
               const std::function<void(const CaseResult&)>& report);

}  // namespace check
}  // namespace samovar
