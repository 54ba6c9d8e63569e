#include "base/topology.h"

#include <hwloc.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <memory>
#include <span>
#include <string_view>
#include <thread>

#include "base/binding.h"
#include "base/platform.h"
#include "base/thread_placement.h"

namespace samovar {
namespace {

constexpr double kAtomSpeed = 0.6;  // of Intel's efficiency cores at one frequency; their vector units are narrower
constexpr double kUnknownKindSpeed = 0.5;  // of a kind that hwloc only ranks below the fastest

using Bitmap = std::unique_ptr<hwloc_bitmap_s, decltype(&hwloc_bitmap_free)>;

Bitmap new_bitmap() {
  Bitmap bitmap(hwloc_bitmap_alloc(), hwloc_bitmap_free);
  if (!bitmap) throw std::bad_alloc();
  return bitmap;
}

// What hwloc says of one kind of core. A figure that it lacks is 0.
struct CoreKind {
  double capacity = 0;  // Linux's own estimate of the speed
  double frequency = 0;
  bool is_atom = false;
  int rank = -1;  // higher is faster
};

std::vector<CoreKind> kinds_of(hwloc_topology_t topology) {
  std::vector<CoreKind> kinds(std::max(hwloc_cpukinds_get_nr(topology, 0), 0));
  for (unsigned index = 0; index < kinds.size(); ++index) {
    CoreKind& kind = kinds[index];
    unsigned count = 0;
    hwloc_info_s* infos = nullptr;
    hwloc_cpukinds_get_info(topology, index, nullptr, &kind.rank, &count, &infos, 0);
    for (const hwloc_info_s& info : std::span(infos, count)) {
      const std::string_view name = info.name;
      if (name == "LinuxCapacity") kind.capacity = std::strtod(info.value, nullptr);
      if (name == "FrequencyMaxMHz") kind.frequency = std::strtod(info.value, nullptr);
      if (name == "CoreType") kind.is_atom = std::string_view(info.value) == "IntelAtom";
    }
  }
  return kinds;
}

// The speed of each kind, from the best figure that all kinds have. On x86, Linux may give all cores one capacity.
std::vector<double> speeds_of(std::span<const CoreKind> kinds) {
  if (kinds.empty()) return {};
  const auto all_have = [&](double CoreKind::*figure) { return std::ranges::min(kinds, {}, figure).*figure > 0; };
  const bool by_capacity = all_have(&CoreKind::capacity) &&
                           std::ranges::adjacent_find(kinds, std::not_equal_to(), &CoreKind::capacity) != kinds.end();
  const bool by_frequency = all_have(&CoreKind::frequency);
  const bool by_rank = !by_frequency && std::ranges::none_of(kinds, &CoreKind::is_atom);
  const int top_rank = std::ranges::max(kinds, {}, &CoreKind::rank).rank;
  std::vector<double> speeds;
  for (const CoreKind& kind : kinds) {
    if (by_capacity) {
      speeds.push_back(kind.capacity);
    } else if (by_rank) {
      speeds.push_back(kind.rank < top_rank ? kUnknownKindSpeed : 1);
    } else {
      speeds.push_back((by_frequency ? kind.frequency : 1) * (kind.is_atom ? kAtomSpeed : 1));
    }
  }
  const double fastest = std::ranges::max(speeds);
  for (double& speed : speeds) speed /= fastest;
  return speeds;
}

// The nearest node. Where there are several, as with HBM or CXL memory, the first is the ordinary memory.
std::optional<unsigned> node_of(hwloc_obj_t object) {
  while (object != nullptr && object->memory_first_child == nullptr) object = object->parent;
  while (object != nullptr && object->type != HWLOC_OBJ_NUMANODE) object = object->memory_first_child;
  return object != nullptr ? std::optional(object->os_index) : std::nullopt;
}

// hwloc applies the process's affinity only while all threads have the same. Once a team has bound some, it is their
// union that counts.
void read_machine(hwloc_topology_t machine, Topology& topology) {
  hwloc_topology_set_cache_types_filter(machine, HWLOC_TYPE_FILTER_KEEP_NONE);
  hwloc_topology_set_flags(machine, HWLOC_TOPOLOGY_FLAG_IS_THISSYSTEM | HWLOC_TOPOLOGY_FLAG_RESTRICT_TO_CPUBINDING);
  if (hwloc_topology_load(machine) != 0) return;
  const Bitmap cpus = new_bitmap();
  if (hwloc_get_cpubind(machine, cpus.get(), HWLOC_CPUBIND_PROCESS) == 0 &&
      hwloc_topology_restrict(machine, cpus.get(), 0) != 0)
    return;
  topology.is_confined = hwloc_get_nbobjs_by_type(machine, HWLOC_OBJ_PU) < sysconf(_SC_NPROCESSORS_ONLN);
  topology.cores = cores_of(machine);
  if (hwloc_get_last_cpu_location(machine, cpus.get(), HWLOC_CPUBIND_THREAD) == 0)
    topology.current_node = node_of(hwloc_get_obj_covering_cpuset(machine, cpus.get())).value_or(0);
}

}  // namespace

std::vector<Topology::Core> cores_of(hwloc_topology* topology) {
  const std::vector<double> speeds = speeds_of(kinds_of(topology));
  std::vector<Topology::Core> cores;
  bool all_have_nodes = true;
  hwloc_obj_t last_core = nullptr;
  for (hwloc_obj_t cpu = hwloc_get_obj_by_type(topology, HWLOC_OBJ_PU, 0); cpu != nullptr; cpu = cpu->next_cousin) {
    hwloc_obj_t core = hwloc_get_ancestor_obj_by_type(topology, HWLOC_OBJ_CORE, cpu);
    if (core == nullptr || core != last_core) {
      const int kind = hwloc_cpukinds_get_by_cpuset(topology, cpu->cpuset, 0);
      const std::optional<unsigned> node = node_of(cpu);
      all_have_nodes = all_have_nodes && node;
      cores.push_back({.node = node.value_or(0), .speed = kind < 0 ? 1 : speeds[kind]});
    }
    last_core = core;
    cores.back().cpus.push_back(cpu->os_index);
  }
  // A cgroup may allow a node's CPUs and not its memory. No placement can then keep memory near its threads.
  for (Topology::Core& core : cores) core.node = all_have_nodes ? core.node : 0;
  return cores;
}

Topology read_topology() {
  Topology topology{.quota = read_cgroup_limits().cores, .has_memory_policy = has_memory_policy()};
  if (hwloc_topology_t machine = nullptr; hwloc_topology_init(&machine) == 0) {
    const std::unique_ptr<hwloc_topology, decltype(&hwloc_topology_destroy)> owner(machine, hwloc_topology_destroy);
    read_machine(machine, topology);
  }
  if (!topology.cores.empty()) return topology;
  for (unsigned cpu = 0; cpu < std::max(std::thread::hardware_concurrency(), 1U); ++cpu)
    topology.cores.push_back({.cpus = {cpu}});
  return topology;
}

size_t usable_core_count() { return default_thread_count(read_topology()); }

}  // namespace samovar
