// Runs the stages with a recurrent state. A task advances one tile of one sequence's state through that sequence's
// rows.
//
// Draft tokens may be rejected, so they update a copy of the tile. Their inputs are saved, and the next step replays
// the accepted ones into the real state.
#pragma once

#include <vector>

#include "backends/cpu/workspace.h"
#include "base/thread_team.h"

namespace samovar::cpu {

class StateRunner {
 public:
  explicit StateRunner(const Workspace& workspace);

  static size_t scratch_bytes(const Program& program, size_t thread_count) { return thread_count * program.tile_bytes; }

  // Applies the previous step's accepted draft tokens. Call this before the step's stages.
  void replay(std::span<const Replay> replays, ThreadTeam& team) const;

  Work begin(const StateStage& stage);
  void run(const StateStage& stage, size_t member, size_t task) const;

 private:
  // Consecutive rows of the step's buffers, or of the saved drafts.
  struct RowSpan {
    Buffer StateInput::*source;
    size_t first;
    size_t count;
    Strided<float> out;  // a stride of 0 means scratch for one tile's results, which are discarded
  };

  float* tile_of(const StateStage& stage, PageId page, size_t tile) const;
  void advance(const StateStage& stage, size_t tile, const RowSpan& rows, float* state) const;

  const Workspace& workspace_;
  const Region scratch_;            // a tile for each thread
  std::vector<size_t> first_rows_;  // of each run
};

}  // namespace samovar::cpu
