// The processor as this process may use it: its cores, their NUMA nodes and their speeds. hwloc supplies the facts.
// CPUs (hardware threads) and nodes have the operating system's numbers, as in taskset and numactl.
#pragma once

#include <optional>
#include <vector>

struct hwloc_topology;

namespace samovar {

struct Topology {
  struct Core {
    std::vector<unsigned> cpus;
    unsigned node = 0;
    double speed = 1;  // an estimate, as a fraction of the machine's fastest core's
  };

  std::vector<Core> cores;
  unsigned current_node = 0;       // where the calling thread runs
  std::optional<double> quota;     // the cgroup's, in cores
  bool is_confined = false;        // the process may use only some of the machine's CPUs
  bool has_memory_policy = false;  // the user has chosen where memory goes, as with numactl
};

// This machine, within the process's CPU affinity. If hwloc cannot tell, each hardware thread counts as a core.
Topology read_topology();

// The cores of any loaded topology, such as a synthetic one.
std::vector<Topology::Core> cores_of(hwloc_topology* topology);

}  // namespace samovar
