// Shares the engine's thread fairly between tenants' samplers. With some settings, sampling a token takes far longer
// than a step of the model. Each step gives every tenant an allowance of time, and a tenant that spends more has its
// requests skip steps until later allowances cover the excess.
//
// Times here are on a virtual clock, in seconds, that advances by the allowance at each step.
#pragma once

#include <algorithm>
#include <map>

#include "base/ids.h"

namespace samovar {

class SamplingThrottle {
 public:
  // A tenant that is alone has no limit.
  void begin_step(double allowance, bool has_several_tenants) {
    step_start_ = step_end_;
    step_end_ += allowance;
    is_contended_ = has_several_tenants;
    std::erase_if(resume_at_, [&](const auto& entry) { return !is_contended_ || entry.second <= step_start_; });
  }

  // Records time spent on a request, and returns when it may resume. A tenant's requests resume one after another.
  double charge(TenantId tenant, double seconds) {
    if (!is_contended_) return step_start_;
    return resume_at_.try_emplace(tenant, step_start_).first->second += seconds;
  }

  bool may_resume(double time) const { return !is_contended_ || time <= step_end_; }

  // Advances the clock, for when only throttled requests have work.
  void skip_to(double time) { step_end_ = std::max(step_end_, time); }

 private:
  double step_start_ = 0;
  double step_end_ = 0;
  bool is_contended_ = false;
  std::map<TenantId, double> resume_at_;
};

}  // namespace samovar
