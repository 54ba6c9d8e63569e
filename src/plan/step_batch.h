// One step's work for a back end: plain integers that say which tokens to evaluate and where their cache lives.
#pragma once

#include <cstddef>
#include <span>

#include "base/ids.h"

namespace samovar {

constexpr size_t kPageTokens = 64;

// Consecutive tokens of one sequence. Its token number `slot` lives in page_table[slot / kPageTokens].
struct Run {
  std::span<const TokenId> tokens;
  size_t first_slot = 0;
  std::span<const PageId> page_table;  // covers the run itself; every earlier slot has been written
  size_t output_count = 0;             // this many of the last tokens want logits
  size_t position_offset = 0;          // position - slot; 0 except after a context shift
};

struct PageCopy {
  PageId from;
  PageId to;
};

struct StepBatch {
  std::span<const PageCopy> copies;  // made in order, before any run
  std::span<const Run> runs;         // none reads a slot that another writes
};

}  // namespace samovar
