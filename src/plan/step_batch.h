// One step's work for a back end: plain integers that say which tokens to evaluate, and which pages of the paged KV
// cache hold each sequence. Prefill chunks and decode tokens of several sequences share a step (continuous batching).
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include "base/ids.h"
#include "plan/media_span.h"

namespace samovar {

constexpr size_t kPageTokens = 64;  // slots in a page; a slot holds one token's keys and values

// Pages come in three groups, each with its own page ids. A `full` page holds its slots for all layers with full
// attention, and a `window` page for all layers with a sliding window. A `state` page holds all recurrent states of one
// sequence.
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

// Asks for a snapshot: when the sequence is `length` tokens long, its recurrent states are copied to the page `state`.
struct StateSnapshot {
  size_t length;
  PageId state;
};

// Consecutive tokens of one sequence: a prefill chunk, or a decode token with any draft tokens after it. A token's slot
// is its index in the sequence, and its keys and values live in page_table[slot / kPageTokens].
struct Run {
  std::span<const TokenId> tokens;
  size_t first_slot = 0;
  std::span<const PageId> page_table;  // the block table; it covers the run too, and earlier slots are written
  size_t output_count = 0;             // this many of the last tokens want logits
  size_t position_offset = 0;          // is added to each position; 0 except after a context shift

  std::span<const PageId> window_table;  // for Group::window; entries before the first token's window are unused
  PageId state{};                        // recurrent states, updated in place; a run from slot 0 starts from zeros
  std::span<const StateSnapshot> saves;  // by ascending length, and none includes a draft token
  size_t draft_count = 0;                // this many of the last tokens are drafts, and do not update `state`
  size_t second_segment = SIZE_MAX;      // the slot at which the second text of a pair begins
  std::span<const MediaSpan> media;      // all of the sequence's, in order

  size_t end_slot() const { return first_slot + tokens.size(); }
  std::span<const PageId> table(Group group) const { return group == Group::window ? window_table : page_table; }

  // The last span that begins at or before the slot, and the span that holds the slot. Null if there is none.
  const MediaSpan* last_span_by(size_t slot) const {
    const auto after = std::ranges::upper_bound(media, slot, {}, &MediaSpan::first_slot);
    return after == media.begin() ? nullptr : &after[-1];
  }
  const MediaSpan* span_at(size_t slot) const {
    const MediaSpan* span = last_span_by(slot);
    return span != nullptr && slot < span->end_slot() ? span : nullptr;
  }

  Position position_of(size_t slot) const {
    const MediaSpan* span = last_span_by(slot);
    if (span == nullptr || span->grid_columns == 0 || slot >= span->end_slot()) {
      const size_t time = slot + position_offset - (span == nullptr ? 0 : span->lag_after());
      return {time, time, time};
    }
    const size_t time = span->first_slot + position_offset - span->lag;
    const size_t row = slot - span->first_slot;
    return {time, time + row / span->grid_columns, time + row % span->grid_columns};
  }
};

// Applies accepted draft tokens of the previous step to a sequence's recurrent states. `first` is an index into the
// draft tokens of all that step's runs, in order.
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
  std::span<const Run> runs;  // no run reads a slot that another run writes
  std::span<const Replay> replays;
  bool wants_only_top_logits = false;  // lets a GPU send less to the host; see Logits::tokens
  // If not empty, the step is a draft pass (see DraftPass), and this is its input: [run][hidden width]. Each run then
  // has one token, which wants logits. No recurrent state changes, apart from the replays.
  std::span<const float> hidden_rows;
};

}  // namespace samovar
