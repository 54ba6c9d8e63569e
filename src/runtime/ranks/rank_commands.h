// What rank 0 tells the others before a model runs, and what they answer. Steps have orders of their own.
#pragma once

#include <variant>

#include "cluster/piece.h"
#include "runtime/placement/fitting.h"

namespace samovar {

namespace rank_commands {

// The rank chooses for itself what goes to its GPU, and whether to repack. The answer is its MemoryPlan.
struct Fit {
  cluster::Piece piece;
  MemoryOptions wanted;
  std::optional<BlockType> quantize;
};

// The answer is the Footprints of what it has last fitted.
struct Measure {
  BackendLimits limits;
};

// The answer is a ModelCopy, or nothing.
struct Identify {};

// A rank without a copy is then supplied with weights. Steps follow.
struct Load {
  cluster::Piece piece;
  MemoryPlan memory;
  BackendLimits limits;
};

}  // namespace rank_commands

using RankCommand =
    std::variant<rank_commands::Fit, rank_commands::Measure, rank_commands::Identify, rank_commands::Load>;

struct ModelCopy {
  std::string path;
  std::string hash;
};

// Logits lie in two more places on their way to rank 0's sampler.
Extras with_copies_of_logits(size_t width, Extras extras = {});

// Each rank logs what it is about to load.
void report_piece(const cluster::Piece& piece, const MemoryPlan& memory, size_t thread_count);

}  // namespace samovar
