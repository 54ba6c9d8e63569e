// Turns the user's options into the GPUs that a model may use, and keeps track of which have proven themselves.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "runtime/placement/device_options.h"
#include "runtime/placement/offload.h"

namespace samovar {

// The GPUs that placement chooses from.
struct GpuCandidates {
  std::vector<Gpu> gpus;  // in the order in which they get layers; best first, unless the user has set an order
  bool uses_all = false;  // otherwise the model takes as few as it needs
  // The options, in terms of `gpus`: there is a share for each or for none, and the rules have their real names.
  DeviceOptions options;
  std::vector<std::string> notes;
};

class GpuRoster {
 public:
  explicit GpuRoster(DeviceOptions options);

  // Both leave out the GPUs that have failed, and throw if a GPU is named and cannot be used.
  GpuCandidates for_model() const;
  GpuCandidates for_draft_model() const;

  // Checks the GPUs that `offload` uses. Returns false if one has failed or has lost a feature, so that the placement
  // must be chosen again. Throws if a GPU that was asked for by name fails.
  bool prove(const Offload& offload, const Plan& plan);

  const std::set<std::string>& failures() const { return failures_; }
  const std::vector<std::string>& notes() const { return notes_; }  // from the checks

 private:
  bool prove(DeviceInfo& device, const Plan& plan);
  bool has_failed(const DeviceInfo& device) const { return failures_.contains(device.name()); }
  std::vector<DeviceInfo> default_devices() const;
  std::optional<DeviceInfo> stand_in_for(const std::string& foreign_name) const;
  std::vector<DeviceInfo> devices_named(const std::optional<std::string>& names) const;
  Gpu with_budget(const DeviceInfo& device) const;
  GpuCandidates usable(const std::vector<DeviceInfo>& devices, bool are_named) const;
  void resolve_rules(GpuCandidates& candidates) const;
  void keep_main_gpu(const std::vector<DeviceInfo>& lineup, GpuCandidates& candidates) const;
  void apply_shares(const std::vector<DeviceInfo>& lineup, GpuCandidates& candidates) const;
  void note_absent_gpus(GpuCandidates& candidates) const;

  DeviceOptions options_;
  DeviceList list_;
  std::set<std::string> failures_;
  std::set<std::pair<std::string, const Plan*>> checked_;
  std::vector<std::string> notes_;
};

}  // namespace samovar
