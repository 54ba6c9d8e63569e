// What rank 0 tells the others once their weights are loaded, and what they answer.
#pragma once

#include <variant>

#include "cluster/chunks.h"
#include "cluster/link.h"
#include "cluster/piece.h"

namespace samovar::cluster {

// A rank says this first.
struct Readiness {
  Range outputs;
  PerGroup<size_t> page_bytes;
};

// A rank says this after each step that has outputs, and after each exported page: whenever rank 0 would use a result.
struct WeightsState {
  bool have_changed;  // in their file, at any time since they were opened
};

namespace commands {

// The answers are the rank's columns of the logits, for each chunk that has any.
struct Step {
  std::vector<Chunk> chunks;
};

struct Discard {
  GroupPage page;
};

// The answer is the rank's part of the page.
struct Export {
  GroupPage page;
  size_t slot_count;
};

struct Import {
  GroupPage page;
  Bytes bytes;
};

struct Unload {};

}  // namespace commands

using StepCommand =
    std::variant<commands::Step, commands::Discard, commands::Export, commands::Import, commands::Unload>;

}  // namespace samovar::cluster
