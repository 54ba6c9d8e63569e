// Shares the engine's thread between the tenants' samplers. Some settings take far longer for a token than a step of
// the model does. A tenant may spend an allowance on each step, and its requests sit out steps for what it spends
// beyond.
#pragma once

#include <algorithm>
#include <map>

#include "base/ids.h"

namespace samovar {

class SamplingShares {
 public:
  // A tenant that is alone has no limit.
  void begin_step(double allowance_seconds, bool has_several_tenants) {
    ++step_;
    allowance_ = allowance_seconds;
    is_contended_ = has_several_tenants;
    std::erase_if(paid_at_, [&](const auto& debt) { return !is_contended_ || debt.second <= step_; });
  }

  // Returns the step from which on the request may go on. A tenant's requests get theirs one after another.
  double charge(TenantId tenant, double seconds) {
    if (!is_contended_) return step_;
    return paid_at_.try_emplace(tenant, step_).first->second += seconds / allowance_;
  }

  bool is_due(double step) const { return !is_contended_ || step < step_ + 1; }

  // For when nobody else has work.
  void skip_to(double step) { step_ = std::max(step_, step); }

 private:
  double step_ = 0;
  double allowance_ = 1;
  bool is_contended_ = false;
  std::map<TenantId, double> paid_at_;  // the step by which each tenant has made up for its time
};

}  // namespace samovar
