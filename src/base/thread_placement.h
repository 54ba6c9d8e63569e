// Decides where a team's threads run, and which tasks each starts with. These are pure functions of a topology.
//
// On one NUMA node with equal cores nothing is bound, and the system's scheduler decides. Otherwise each member of the
// team is bound to all cores of one node and one speed, never to a single core. So several teams can share a machine.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "base/topology.h"

namespace samovar {

// All but the first are llama.cpp's values of --numa.
enum class NumaMode {
  automatic,   // distribute, if there are a few threads for each node
  distribute,  // over all nodes
  isolate,     // on the node where the caller runs
  numactl,     // bind nothing, and leave memory to the process's policy
};

struct PlacementOptions {
  size_t thread_count = 1;  // default_thread_count() stands for the cores of whatever nodes the team gets
  NumaMode numa = NumaMode::automatic;
  size_t local_rank = 0;  // among the processes of one job on this machine, which then take different nodes
  size_t local_rank_count = 1;
};

struct ThreadPlacement {
  struct Member {
    std::vector<unsigned> cpus;  // empty if it is not bound
    unsigned node = 0;
    double speed = 1;
  };

  // The fastest come first, and the nodes take turns. So any leading part is a good team too.
  std::vector<Member> members;
  std::vector<unsigned> memory_nodes;  // ascending; empty if the system places memory
};

// Logs one line, unless nothing is bound.
void log_placement(const ThreadPlacement& placement);

// One for each physical core, within the quota. Cores so slow that they would mostly hold up a step are left out.
size_t default_thread_count(const Topology& topology);

// There are no more members than can run at once.
ThreadPlacement place_threads(const Topology& topology, const PlacementOptions& options);

// A member's part of each loop's tasks, as fractions: from `begin / total` up to `end / total`.
struct TaskShare {
  double begin = 0;
  double end = 0;
  double total = 1;

  size_t first_task(size_t task_count) const { return task_at(begin, task_count); }
  size_t end_task(size_t task_count) const { return task_at(end, task_count); }

 private:
  size_t task_at(double point, size_t task_count) const {
    return point >= total ? task_count : static_cast<size_t>(static_cast<double>(task_count) * point / total);
  }
};

// Shares the tasks among the first `shares.size()` members, by their speeds. A node's tasks are consecutive, and stay
// the same while it has any of those members, since their memory is there. Allocates nothing.
void share_tasks(std::span<const ThreadPlacement::Member> members, std::span<TaskShare> shares);

// Whose tasks a member runs, in order: its own, those of its node, and then the others.
std::vector<size_t> stealing_order(std::span<const ThreadPlacement::Member> members, size_t member);

}  // namespace samovar
