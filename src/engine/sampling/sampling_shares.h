// Shares the engine's thread between the tenants' samplers. Some settings take far longer for a token than a step of
// the model does. Each step gives a tenant an allowance of time, and its requests sit out steps until the allowances
// have covered what it has spent. Times here are sums of allowances, in seconds.
#pragma once

#include <algorithm>
#include <map>

#include "base/ids.h"

namespace samovar {

class SamplingShares {
 public:
  // A tenant that is alone has no limit.
  void begin_step(double allowance, bool has_several_tenants) {
    step_start_ = step_end_;
    step_end_ += allowance;
    is_contended_ = has_several_tenants;
    std::erase_if(covered_at_, [&](const auto& debt) { return !is_contended_ || debt.second <= step_start_; });
  }

  // Returns the time at which the request may go on. A tenant's requests get theirs one after another.
  double charge(TenantId tenant, double seconds) {
    if (!is_contended_) return step_start_;
    return covered_at_.try_emplace(tenant, step_start_).first->second += seconds;
  }

  bool is_due(double time) const { return !is_contended_ || time <= step_end_; }

  // For when nobody else has work.
  void skip_to(double time) { step_end_ = std::max(step_end_, time); }

 private:
  double step_start_ = 0;
  double step_end_ = 0;
  bool is_contended_ = false;
  std::map<TenantId, double> covered_at_;
};

}  // namespace samovar
