// One step's work for a back end: plain integers that say which tokens to evaluate and where their cache lives.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include "base/ids.h"

namespace samovar {

constexpr size_t kPageTokens = 64;

// Layers that keep the same kind of thing share pages. A page of states holds one sequence's recurrent states.
enum class Group { full, window, state };
inline constexpr std::array kGroups{Group::full, Group::window, Group::state};

struct GroupPage {
  Group group;
  PageId page;
  bool operator==(const GroupPage&) const = default;
};

template <class T>
struct PerGroup {
  T full{};
  T window{};
  T state{};

  T& operator[](Group group) { return group == Group::full ? full : group == Group::window ? window : state; }
  const T& operator[](Group group) const {
    return group == Group::full ? full : group == Group::window ? window : state;
  }
};

// The states, as they are once the sequence is `length` long, are copied to another page.
struct Save {
  size_t length;
  PageId state;
};

// Consecutive tokens of one sequence. Its token number `slot` lives in page_table[slot / kPageTokens].
struct Run {
  std::span<const TokenId> tokens;
  size_t first_slot = 0;
  std::span<const PageId> page_table;  // covers the run itself; every earlier slot has been written
  size_t output_count = 0;             // this many of the last tokens want logits
  size_t position_offset = 0;          // position - slot; 0 except after a context shift

  std::span<const PageId> window_table;  // likewise; entries before the first token's window mean nothing
  PageId state{};                        // is updated in place; a run from slot 0 starts it
  std::span<const Save> saves;           // in order, and before the tentative tokens
  size_t draft_count = 0;                // this many of the last tokens leave the state as it was before them
  size_t second_segment = SIZE_MAX;      // the slot at which the second text of a pair begins

  size_t end_slot() const { return first_slot + tokens.size(); }
  std::span<const PageId> table(Group group) const { return group == Group::window ? window_table : page_table; }
};

// Takes tokens of the last step into a state after all. `first` counts through all that step's tentative tokens.
struct Replay {
  PageId state;
  size_t first;
  size_t count;
};

struct PageCopy {
  PageId from;
  PageId to;
  Group group = Group::full;
};

// Replays come first, then the copies in order, then the runs.
struct StepBatch {
  std::span<const PageCopy> copies;
  std::span<const Run> runs;  // none reads a slot that another writes
  std::span<const Replay> replays;
};

}  // namespace samovar
