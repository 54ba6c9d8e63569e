// The functions of platform.h that count cores. They are in a file of their own because they need hwloc.
#include <hwloc.h>

#include <algorithm>
#include <cmath>
#include <thread>

#include "base/platform.h"

namespace samovar {
namespace {

// Counts the cores or hardware threads in the process's CPU affinity mask. Returns 0 if hwloc cannot tell.
size_t count_in_topology(hwloc_obj_type_t type) {
  hwloc_topology_t topology = nullptr;
  if (hwloc_topology_init(&topology) != 0) return 0;
  hwloc_topology_set_all_types_filter(topology, HWLOC_TYPE_FILTER_KEEP_NONE);
  hwloc_topology_set_type_filter(topology, HWLOC_OBJ_CORE, HWLOC_TYPE_FILTER_KEEP_ALL);
  hwloc_topology_set_flags(topology, HWLOC_TOPOLOGY_FLAG_IS_THISSYSTEM | HWLOC_TOPOLOGY_FLAG_RESTRICT_TO_CPUBINDING);
  const int count = hwloc_topology_load(topology) == 0 ? hwloc_get_nbobjs_by_type(topology, type) : 0;
  hwloc_topology_destroy(topology);
  return static_cast<size_t>(std::max(count, 0));
}

size_t count_within_quota(hwloc_obj_type_t type) {
  size_t count = count_in_topology(type);
  if (count == 0) count = std::thread::hardware_concurrency();
  if (const auto quota = read_cgroup_limits().cores) count = std::min(count, static_cast<size_t>(std::lround(*quota)));
  return std::max<size_t>(count, 1);
}

}  // namespace

size_t usable_core_count() { return count_within_quota(HWLOC_OBJ_CORE); }

size_t usable_thread_count(size_t wanted) {
  return wanted <= 1 ? wanted : std::min(wanted, count_within_quota(HWLOC_OBJ_PU));
}

}  // namespace samovar
