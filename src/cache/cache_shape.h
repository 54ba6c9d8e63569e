// The sizes of a model's cache pages. A model has up to three groups of pages: full attention, sliding-window attention
// and recurrent states. All sizes are in units of one full-attention page, so that one budget covers all groups.
#pragma once

#include <algorithm>
#include <cstddef>

#include "plan/step_batch.h"

namespace samovar {

constexpr size_t pages_for(size_t slots) { return (slots + kPageTokens - 1) / kPageTokens; }

struct CacheShape {
  PerGroup<size_t> cost{.full = 1};  // the size of one page; 0 for a group that the model does not have
  size_t window = 0;                 // the largest sliding window, in tokens

  bool has_windows() const { return cost.window > 0; }
  bool has_states() const { return cost.state > 0; }
  bool needs_snapshots() const { return has_windows() || has_states(); }

  // The index of the first page in the sliding window of the token at `slot`.
  size_t first_window_page(size_t slot) const { return (slot + 1 - std::min(window, slot + 1)) / kPageTokens; }

  // An upper bound on the window pages and recurrent state that a sequence of `length` tokens holds, while a step
  // evaluates `rows` of its tokens.
  size_t resume_state_cost(size_t length, size_t rows = 0) const {
    return std::min(pages_for(length), pages_for(window + rows) + 1) * cost.window + cost.state;
  }
};

}  // namespace samovar
