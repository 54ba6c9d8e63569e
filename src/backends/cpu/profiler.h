// Times a program's stages, and works out what each must take at the least.
#pragma once

#include <array>
#include <chrono>
#include <string>
#include <vector>

#include "backends/cpu/workspace.h"
#include "base/thread_team.h"
#include "plan/profile.h"

namespace samovar::cpu {

class Profiler {
 public:
  // Measures the ceilings, which takes about a second.
  Profiler(const Workspace& workspace, ThreadTeam& team, Profile& profile);

  // Ends the stage that is under way. Null begins none.
  void enter(const Stage* stage);

 private:
  struct Cost {
    double bytes = 0;
    double multiplications = 0;
    double multiplying_seconds = 0;
  };

  void add(Cost& cost, Operands operands, size_t multiplications) const;
  Cost cost_of(const ProductStage& stage) const;
  Cost cost_of(const AttendStage& stage) const;
  Cost cost_of(const StateStage& stage) const;
  Cost cost_of(const auto& /*stage*/) const { return {}; }

  const Workspace& space_;
  Profile& profile_;
  std::array<double, 4> multiplications_per_second_{};  // for each kind of operands
  std::vector<std::string> names_;                      // of each stage
  const Stage* stage_ = nullptr;
  std::chrono::steady_clock::time_point since_;
};

}  // namespace samovar::cpu
