#include "base/thread_placement.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <set>
#include <tuple>

#include "base/log.h"

namespace samovar {
namespace {

// Cores count as equal down to this fraction of the fastest among them. Many processors have a few favoured cores.
constexpr double kEqualSpeed = 0.85;
// A loop ends with its last task, and a core below this speed needs as long for one as a fast core does for three.
constexpr double kMinUsefulSpeed = 0.35;
constexpr double kMaxLeftOutCapacity = 0.3;  // the part of the processor's whole speed that may go unused for that
// Fewer threads do not use up a node's bandwidth, and mostly share the machine with other programs.
constexpr size_t kMinThreadsPerNode = 4;

using Cores = std::vector<Topology::Core>;

// Sorts the cores by speed, and gives those that count as equal one speed. The fastest get 1.
Cores with_classes_of_speed(Cores cores) {
  std::ranges::stable_sort(cores, std::greater(), &Topology::Core::speed);
  const double fastest = cores.front().speed;
  double speed = fastest;
  for (Topology::Core& core : cores) {
    if (core.speed < kEqualSpeed * speed) speed = core.speed;
    core.speed = speed / fastest;
  }
  return cores;
}

size_t useful_core_count(const Cores& cores) {
  double all = 0;
  double slow = 0;
  size_t fast_count = 0;
  for (const Topology::Core& core : with_classes_of_speed(cores)) {
    all += core.speed;
    slow += core.speed < kMinUsefulSpeed ? core.speed : 0;
    fast_count += core.speed < kMinUsefulSpeed ? 0 : 1;
  }
  return slow <= kMaxLeftOutCapacity * all ? fast_count : cores.size();
}

size_t within_quota(size_t count, const Topology& topology) {
  if (topology.quota) count = std::min(count, static_cast<size_t>(std::lround(*topology.quota)));
  return std::max<size_t>(count, 1);
}

template <class Items>
std::vector<unsigned> nodes_of(const Items& items) {
  std::set<unsigned> nodes;
  for (const auto& item : items) nodes.insert(item.node);
  return {nodes.begin(), nodes.end()};
}

// The part of the machine that a team gets.
struct Domain {
  Cores cores;
  size_t teams = 1;  // that share it
};

// Ranks divide the nodes among themselves, unless their launcher has done so or the numbers do not divide.
Domain domain_for(const Topology& topology, const PlacementOptions& options) {
  std::vector<unsigned> nodes = nodes_of(topology.cores);
  const size_t ranks = options.local_rank_count;
  Domain domain{topology.cores};
  if (options.numa == NumaMode::isolate) {
    nodes = {std::ranges::count(nodes, topology.current_node) > 0 ? topology.current_node : nodes.front()};
  } else if (options.numa == NumaMode::automatic && nodes.size() > 1 && !topology.is_confined &&
             (nodes.size() % ranks == 0 || ranks % nodes.size() == 0)) {
    domain.teams = std::max<size_t>(ranks / nodes.size(), 1);
    const std::span own =
        std::span(nodes).subspan(options.local_rank * nodes.size() / ranks, std::max<size_t>(nodes.size() / ranks, 1));
    nodes = std::vector(own.begin(), own.end());
  }
  std::erase_if(domain.cores, [&](const Topology::Core& core) { return std::ranges::count(nodes, core.node) == 0; });
  return domain;
}

// The cores of one node and one speed.
struct CoreGroup {
  ThreadPlacement::Member member;
  size_t cores = 0;
  size_t threads = 0;

  // Lower goes first. A core gets a second thread only when all have one, and equal groups fill in proportion.
  auto priority() const {
    return std::tuple(threads == member.cpus.size(), threads / cores, -member.speed,
                      static_cast<double>(threads) / static_cast<double>(cores));
  }
};

std::vector<CoreGroup> groups_of(const Cores& cores) {
  std::map<std::pair<unsigned, double>, CoreGroup> by_kind;
  for (const Topology::Core& core : with_classes_of_speed(cores)) {
    CoreGroup& group =
        by_kind.try_emplace({core.node, core.speed}, CoreGroup{{{}, core.node, core.speed}}).first->second;
    group.member.cpus.insert(group.member.cpus.end(), core.cpus.begin(), core.cpus.end());
    ++group.cores;
  }
  std::vector<CoreGroup> groups;
  for (auto& [kind, group] : by_kind) {
    std::ranges::sort(group.member.cpus);
    groups.push_back(std::move(group));
  }
  return groups;
}

std::vector<ThreadPlacement::Member> members_in(std::vector<CoreGroup> groups, size_t count) {
  std::vector<const CoreGroup*> chosen;
  while (chosen.size() < count) {
    CoreGroup& group = *std::ranges::min_element(groups, {}, &CoreGroup::priority);
    ++group.threads;
    chosen.push_back(&group);
  }
  std::vector<ThreadPlacement::Member> members;
  for (const CoreGroup* group : chosen) {
    // Threads that share a core share its speed.
    members.emplace_back(group->member).speed *=
        std::min(static_cast<double>(group->cores) / static_cast<double>(group->threads), 1.0);
  }
  return members;
}

}  // namespace

size_t default_thread_count(const Topology& topology) {
  return within_quota(useful_core_count(topology.cores), topology);
}

ThreadPlacement place_threads(const Topology& topology, const PlacementOptions& options) {
  const Domain domain = domain_for(topology, options);
  size_t most = 0;
  for (const Topology::Core& core : domain.cores) most += core.cpus.size();
  if (options.thread_count == default_thread_count(topology)) most = useful_core_count(domain.cores) / domain.teams;
  const size_t count = within_quota(std::min(options.thread_count, most), topology);

  const std::vector<CoreGroup> groups = groups_of(domain.cores);
  const size_t node_count = nodes_of(domain.cores).size();
  const bool is_whole = domain.cores.size() == topology.cores.size();
  const bool is_sparse =
      options.numa == NumaMode::automatic && node_count > 1 && count < kMinThreadsPerNode * node_count;
  if (options.numa == NumaMode::numactl || (is_whole && (groups.size() == 1 || is_sparse)))
    return {std::vector<ThreadPlacement::Member>(count)};

  ThreadPlacement placement{members_in(groups, count)};
  if (!topology.has_memory_policy && (node_count > 1 || !is_whole))
    placement.memory_nodes = nodes_of(placement.members);
  return placement;
}

void log_placement(const ThreadPlacement& placement) {
  using Member = ThreadPlacement::Member;
  const std::vector<Member>& members = placement.members;
  if (members.front().cpus.empty()) return;
  std::map<std::pair<unsigned, double>, size_t> counts;
  for (const Member& member : members) ++counts[{member.node, -member.speed}];
  const bool are_equal = std::ranges::adjacent_find(members, std::not_equal_to(), &Member::speed) == members.end();
  std::vector<std::string> parts;
  for (const auto& [kind, count] : counts) {
    const std::string speed = are_equal ? "" : fmt::format(" at {:.0f}% speed", -100 * kind.second);
    parts.push_back(fmt::format("{}{} on NUMA node {}", count, speed, kind.first));
  }
  log_info("Threads are bound: {}.", fmt::join(parts, ", "));
}

void share_tasks(std::span<const ThreadPlacement::Member> members, std::span<TaskShare> shares) {
  const std::span active = members.first(shares.size());
  const auto speed_on = [](unsigned node, std::span<const ThreadPlacement::Member> among) {
    double speed = 0;
    for (const ThreadPlacement::Member& member : among) speed += member.node == node ? member.speed : 0;
    return speed;
  };
  double end = 0;
  for (size_t first = 0; first < active.size(); ++first) {
    const unsigned node = active[first].node;
    if (speed_on(node, active.first(first)) > 0) continue;
    const double stretch = speed_on(node, members) / speed_on(node, active);
    for (size_t member = first; member < active.size(); ++member) {
      if (active[member].node != node) continue;
      shares[member] = {end, end + stretch * active[member].speed};
      end = shares[member].end;
    }
  }
  for (TaskShare& share : shares) share.total = end;
}

std::vector<size_t> stealing_order(std::span<const ThreadPlacement::Member> members, size_t member) {
  std::vector<size_t> order(members.size());
  for (size_t i = 0; i < order.size(); ++i) order[i] = (member + i) % order.size();
  std::stable_partition(order.begin(), order.end(),
                        [&](size_t other) { return members[other].node == members[member].node; });
  return order;
}

}  // namespace samovar
