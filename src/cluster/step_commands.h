// The commands that rank 0 sends to the other ranks once their weights are loaded, and the replies.
#pragma once

#include <variant>

#include "cluster/link.h"
#include "cluster/micro_batches.h"
#include "cluster/piece.h"

namespace samovar::cluster {

// A rank's first message, which also tells rank 0 that it is ready for steps.
struct RankInfo {
  Range outputs;
  PerGroup<size_t> page_bytes;
};

// A rank sends this whenever rank 0 is about to use a result: after each step with outputs, and each exported page.
struct WeightsState {
  bool have_changed;  // whether the weights' file has changed at any time since it was opened
};

namespace commands {

// The replies are the rank's columns of the logits, for each micro-batch that has any.
struct Step {
  std::vector<MicroBatch> micro_batches;
};

struct Discard {
  GroupPage page;
};

// The reply is the rank's part of the page.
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
