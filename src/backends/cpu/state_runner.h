// Runs the stages that keep a state. A task takes one tile of one sequence's state through that sequence's rows.
//
// Tentative rows work on a copy of the tile. Their inputs go into a journal, from which the next step can replay them.
#pragma once

#include <vector>

#include "backends/cpu/workspace.h"
#include "base/thread_team.h"

namespace samovar::cpu {

class StateRunner {
 public:
  explicit StateRunner(const Workspace& workspace);

  static size_t scratch_bytes(const Program& program, size_t thread_count) { return thread_count * program.tile_bytes; }

  // Before a step.
  void replay(std::span<const Replay> replays, ThreadTeam& team) const;

  Work begin(const StateStage& stage);
  void run(const StateStage& stage, size_t member, size_t task) const;

 private:
  // Consecutive rows of the step, or of the journal.
  struct Stretch {
    Buffer StateInput::*source;
    size_t first;
    size_t count;
    Strided<float> out;  // with a stride of 0, room for one tile's results, which nobody wants
  };

  float* tile_of(const StateStage& stage, PageId page, size_t tile) const;
  void advance(const StateStage& stage, size_t tile, const Stretch& rows, float* state) const;

  const Workspace& space_;
  const Region scratch_;            // a tile for each member
  std::vector<size_t> first_rows_;  // of each run
};

}  // namespace samovar::cpu
