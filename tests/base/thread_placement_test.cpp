// Places threads on hwloc's synthetic topologies.
#include "base/thread_placement.h"

#include <gtest/gtest.h>
#include <hwloc.h>

#include <algorithm>
#include <map>
#include <numeric>
#include <string>

namespace samovar {
namespace {

using Numbers = std::vector<unsigned>;
using ThreadsByNode = std::map<unsigned, size_t>;

Numbers from_to(unsigned first, unsigned last) {
  Numbers numbers(last + 1 - first);
  std::iota(numbers.begin(), numbers.end(), first);
  return numbers;
}

struct Kind {
  const char* cpus;
  std::map<std::string, std::string> facts;
  int rank = -1;
};

// `allowed` is the process's affinity, as taskset would set it.
Topology synthetic(const char* description, const std::vector<Kind>& kinds = {}, const char* allowed = nullptr) {
  hwloc_topology_t machine = nullptr;
  hwloc_topology_init(&machine);
  EXPECT_EQ(hwloc_topology_set_synthetic(machine, description), 0);
  EXPECT_EQ(hwloc_topology_load(machine), 0);
  hwloc_bitmap_t cpus = hwloc_bitmap_alloc();
  for (const Kind& kind : kinds) {
    std::vector<hwloc_info_s> infos;
    infos.reserve(kind.facts.size());
    for (const auto& [name, value] : kind.facts)
      infos.push_back({const_cast<char*>(name.c_str()), const_cast<char*>(value.c_str())});
    hwloc_bitmap_list_sscanf(cpus, kind.cpus);
    EXPECT_EQ(hwloc_cpukinds_register(machine, cpus, kind.rank, infos.size(), infos.data(), 0), 0);
  }
  if (allowed != nullptr) {
    hwloc_bitmap_list_sscanf(cpus, allowed);
    EXPECT_EQ(hwloc_topology_restrict(machine, cpus, 0), 0);
  }
  Topology topology{.cores = cores_of(machine), .is_confined = allowed != nullptr};
  hwloc_bitmap_free(cpus);
  hwloc_topology_destroy(machine);
  return topology;
}

constexpr const char* kTwoSockets = "package:2 [numa] core:8 pu:2";
constexpr const char* kFourNodes = "package:2 group:2 [numa] core:4 pu:1";

ThreadPlacement by_default(const Topology& topology, PlacementOptions options = {}) {
  options.thread_count = default_thread_count(topology);
  return place_threads(topology, options);
}

ThreadsByNode threads_by_node(const ThreadPlacement& placement) {
  ThreadsByNode counts;
  for (const ThreadPlacement::Member& member : placement.members) ++counts[member.node];
  return counts;
}

bool leaves_all_to_the_system(const ThreadPlacement& placement) {
  return placement.memory_nodes.empty() && std::ranges::all_of(placement.members, [](const auto& member) {
           return member.cpus.empty() && member.speed == 1;
         });
}

// The first task of each active member.
std::vector<size_t> first_tasks(const ThreadPlacement& placement, size_t active, size_t task_count) {
  std::vector<TaskShare> shares(active);
  share_tasks(placement.members, shares);
  std::vector<size_t> tasks;
  tasks.reserve(active);
  for (const TaskShare& share : shares) tasks.push_back(share.first_task(task_count));
  return tasks;
}

TEST(ThreadPlacement, AnOrdinaryMachineIsLeftToTheSystem) {
  const Topology favoured_cores =
      synthetic("core:8 pu:2", {{"0-3", {{"FrequencyMaxMHz", "5300"}}}, {"4-15", {{"FrequencyMaxMHz", "4900"}}}});
  for (const Topology& topology : {synthetic("core:8 pu:2"), synthetic("package:2 pu:4"), favoured_cores}) {
    for (const NumaMode numa : {NumaMode::automatic, NumaMode::distribute, NumaMode::isolate, NumaMode::numactl}) {
      const ThreadPlacement placement = by_default(topology, {.numa = numa});
      EXPECT_EQ(placement.members.size(), 8);
      EXPECT_TRUE(leaves_all_to_the_system(placement));
    }
  }
  EXPECT_EQ(place_threads(favoured_cores, {.thread_count = 100}).members.size(), 16);
}

TEST(ThreadPlacement, NodesTakeTurnsAndEachMemberMayUseItsWholeNode) {
  const ThreadPlacement placement = by_default(synthetic(kTwoSockets));
  ASSERT_EQ(placement.members.size(), 16);
  for (unsigned member = 0; member < 16; ++member) {
    EXPECT_EQ(placement.members[member].node, member % 2);
    EXPECT_EQ(placement.members[member].cpus, member % 2 == 0 ? from_to(0, 15) : from_to(16, 31));
  }
  EXPECT_EQ(placement.memory_nodes, (Numbers{0, 1}));
  EXPECT_EQ(stealing_order(std::span(placement.members).first(6), 3), (std::vector<size_t>{3, 5, 1, 4, 0, 2}));
}

TEST(ThreadPlacement, NumbersAreTheSystemsAndFurtherKindsOfMemoryAreLeftAlone) {
  const Topology topology = synthetic("package:2 [numa(indexes=4,6,5,7)] [numa] core:4 pu:1(indexes=0,2,4,6,1,3,5,7)");
  const ThreadPlacement placement = by_default(topology);
  EXPECT_EQ(placement.memory_nodes, (Numbers{4, 5}));
  EXPECT_EQ(placement.members[1].cpus, (Numbers{1, 3, 5, 7}));
}

TEST(ThreadPlacement, ANodeKeepsItsTasksWhileMembersAreParked) {
  const ThreadPlacement placement = place_threads(synthetic(kTwoSockets), {4, NumaMode::distribute});
  EXPECT_EQ(first_tasks(placement, 4, 100), (std::vector<size_t>{0, 50, 25, 75}));
  EXPECT_EQ(first_tasks(placement, 3, 100), (std::vector<size_t>{0, 50, 25}));
  EXPECT_EQ(first_tasks(placement, 2, 100), (std::vector<size_t>{0, 50}));
}

TEST(ThreadPlacement, EveryTaskIsInOneShare) {
  const Topology topology =
      synthetic(kFourNodes, {{"0-6", {{"LinuxCapacity", "1024"}}}, {"7-15", {{"LinuxCapacity", "611"}}}});
  const ThreadPlacement placement = by_default(topology);
  for (size_t active = 1; active <= placement.members.size(); ++active) {
    std::vector<TaskShare> shares(active);
    share_tasks(placement.members, shares);
    for (const size_t task_count : {2, 7, 49, 1000}) {
      std::vector<int> owners(task_count);
      for (const TaskShare& share : shares) {
        for (size_t task = share.first_task(task_count); task < share.end_task(task_count); ++task) ++owners.at(task);
      }
      EXPECT_EQ(owners, std::vector<int>(task_count, 1));
    }
  }
}

TEST(ThreadPlacement, StaysWithinTheAffinityAndTheQuota) {
  const ThreadPlacement uneven = by_default(synthetic(kTwoSockets, {}, "0-23"));
  EXPECT_EQ(threads_by_node(uneven), (ThreadsByNode{{0, 8}, {1, 4}}));
  EXPECT_EQ(uneven.members[1].cpus, from_to(16, 23));
  EXPECT_EQ(first_tasks(uneven, 12, 120)[1], 80);
  EXPECT_TRUE(leaves_all_to_the_system(by_default(synthetic(kTwoSockets, {}, "16-31"))));

  Topology topology = synthetic(kTwoSockets);
  topology.quota = 9.6;
  EXPECT_EQ(threads_by_node(place_threads(topology, {.thread_count = 32})), (ThreadsByNode{{0, 5}, {1, 5}}));
  topology.quota = 2;
  EXPECT_EQ(by_default(topology).members.size(), 2);
  EXPECT_TRUE(leaves_all_to_the_system(by_default(topology)));
}

TEST(ThreadPlacement, FollowsTheModesOfLlamaCppAndAPolicyForMemory) {
  Topology topology = synthetic(kTwoSockets);
  topology.current_node = 1;
  const ThreadPlacement isolated = by_default(topology, {.numa = NumaMode::isolate});
  EXPECT_EQ(threads_by_node(isolated), (ThreadsByNode{{1, 8}}));
  EXPECT_EQ(isolated.memory_nodes, Numbers{1});
  EXPECT_EQ(threads_by_node(place_threads(topology, {2, NumaMode::distribute})), (ThreadsByNode{{0, 1}, {1, 1}}));
  EXPECT_TRUE(leaves_all_to_the_system(by_default(topology, {.numa = NumaMode::numactl})));

  topology.has_memory_policy = true;
  EXPECT_EQ(threads_by_node(by_default(topology)), (ThreadsByNode{{0, 8}, {1, 8}}));
  EXPECT_TRUE(by_default(topology).memory_nodes.empty());
}

TEST(ThreadPlacement, RanksOnOneMachineDivideItsNodes) {
  const auto of_rank = [](const Topology& topology, size_t rank, size_t count) {
    return threads_by_node(by_default(topology, {.local_rank = rank, .local_rank_count = count}));
  };
  const Topology topology = synthetic(kFourNodes);
  EXPECT_EQ(of_rank(topology, 1, 2), (ThreadsByNode{{2, 4}, {3, 4}}));
  EXPECT_EQ(of_rank(topology, 3, 4), (ThreadsByNode{{3, 4}}));
  EXPECT_EQ(of_rank(topology, 3, 8), (ThreadsByNode{{1, 2}}));
  EXPECT_EQ(of_rank(topology, 1, 3).size(), 4);
  // The launcher has bound this rank to a socket.
  EXPECT_EQ(of_rank(synthetic(kFourNodes, {}, "8-15"), 1, 2), (ThreadsByNode{{2, 4}, {3, 4}}));
}

TEST(ThreadPlacement, FastCoresComeFirstAndStartWithMoreTasks) {
  const Topology topology = synthetic(
      "core:8 pu:1", {{"0-3", {{"CoreType", "IntelAtom"}, {"FrequencyMaxMHz", "4000"}, {"LinuxCapacity", "1024"}}},
                      {"4-7", {{"CoreType", "IntelCore"}, {"FrequencyMaxMHz", "4800"}, {"LinuxCapacity", "1024"}}}});
  const ThreadPlacement placement = by_default(topology);
  ASSERT_EQ(placement.members.size(), 8);
  EXPECT_EQ(placement.members[3].cpus, from_to(4, 7));
  EXPECT_EQ(placement.members[4].cpus, from_to(0, 3));
  EXPECT_EQ(first_tasks(placement, 8, 121), (std::vector<size_t>{0, 20, 40, 60, 80, 90, 100, 110}));
  EXPECT_TRUE(placement.memory_nodes.empty());
  EXPECT_EQ(place_threads(topology, {.thread_count = 3}).members.back().cpus, from_to(4, 7));
}

TEST(ThreadPlacement, VerySlowCoresAreUsedOnlyIfAskedForOrIfTheyAreMostOfTheProcessor) {
  const auto with_slow = [](const char* slow, const char* fast) {
    return synthetic("core:8 pu:1", {{slow, {{"LinuxCapacity", "280"}}}, {fast, {{"LinuxCapacity", "1024"}}}});
  };
  const Topology topology = with_slow("0-3", "4-7");
  EXPECT_EQ(default_thread_count(topology), 4);
  EXPECT_EQ(by_default(topology).members.back().cpus, from_to(4, 7));
  EXPECT_EQ(place_threads(topology, {.thread_count = 6}).members.back().cpus, from_to(0, 3));
  EXPECT_EQ(default_thread_count(with_slow("0-5", "6-7")), 8);
}

TEST(ThreadPlacement, KindsWithoutFiguresAreToldApartByTheirRank) {
  const ThreadPlacement placement = by_default(synthetic("core:4 pu:1", {{"0-1", {}, 0}, {"2-3", {}, 1}}));
  EXPECT_EQ(placement.members.front().cpus, from_to(2, 3));
  EXPECT_LT(placement.members.back().speed, 1);
}

TEST(ThreadPlacement, CoresGetASecondThreadOnlyWhenAllHaveOne) {
  const Topology topology = synthetic(kTwoSockets, {}, "0-15,16,18,20,22,24,26,28,30");
  const ThreadPlacement placement = place_threads(topology, {.thread_count = 20});
  EXPECT_EQ(threads_by_node(placement), (ThreadsByNode{{0, 12}, {1, 8}}));
  EXPECT_NEAR(first_tasks(placement, 20, 1000)[1], 500, 1);
}

}  // namespace
}  // namespace samovar
