// Times a program's stages for `samovar bench --profile`, and computes each stage's roofline: the least time that
// memory bandwidth and the peak multiplication rate allow.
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
  // Measures the memory bandwidth and the peak multiplication rates, which takes about a second.
  Profiler(const Workspace& workspace, ThreadTeam& team, Profile& profile);

  // Stops timing the current stage, if any, and starts timing `stage`, unless it is null.
  void enter(const Stage* stage);

 private:
  struct Cost {
    double bytes = 0;
    double multiplications = 0;
    double multiplying_seconds = 0;
  };

  void add(Cost& cost, OperandType operand_type, size_t multiplications) const;
  Cost cost_of(const MatmulStage& stage) const;
  Cost cost_of(const AttentionStage& stage) const;
  Cost cost_of(const StateStage& stage) const;
  Cost cost_of(const auto& /*stage*/) const { return {}; }

  const Workspace& workspace_;
  Profile& profile_;
  std::array<double, 4> multiplications_per_second_{};  // by OperandType
  std::vector<std::string> names_;                      // of each stage
  const Stage* stage_ = nullptr;
  std::chrono::steady_clock::time_point since_;
};

}  // namespace samovar::cpu
