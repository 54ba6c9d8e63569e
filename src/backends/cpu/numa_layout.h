// Places a workspace's memory on the NUMA nodes of its thread team.
//
// A decode step is bound by the speed of reading weights. So each panel lies on the node of the member that starts with
// its task. What any member may read is interleaved over the nodes: experts, activations and the KV cache.
#pragma once

#include <optional>
#include <vector>

#include "backends/cpu/workspace.h"
#include "base/thread_team.h"

namespace samovar::cpu {

// A part of Workspace::weights.
struct WeightRange {
  size_t begin;
  size_t end;
  std::optional<unsigned> node;  // interleaved if empty
};

// Covers all of the weights, in ascending order.
std::vector<WeightRange> lay_out_weights(const Workspace& workspace, const ThreadPlacement& placement);

// Call it before anything is written. Does nothing if the team's placement leaves memory to the system.
void place_memory(const Workspace& workspace, ThreadTeam& team);

}  // namespace samovar::cpu
