// The one part of platform.h that needs hwloc.
#include <hwloc.h>

#include <algorithm>
#include <cmath>
#include <thread>

#include "base/platform.h"

namespace samovar {
namespace {

size_t physical_core_count() {
  hwloc_topology_t topology = nullptr;
  if (hwloc_topology_init(&topology) != 0) return 0;
  hwloc_topology_set_all_types_filter(topology, HWLOC_TYPE_FILTER_KEEP_NONE);
  hwloc_topology_set_type_filter(topology, HWLOC_OBJ_CORE, HWLOC_TYPE_FILTER_KEEP_ALL);
  hwloc_topology_set_flags(topology, HWLOC_TOPOLOGY_FLAG_IS_THISSYSTEM | HWLOC_TOPOLOGY_FLAG_RESTRICT_TO_CPUBINDING);
  const int count = hwloc_topology_load(topology) == 0 ? hwloc_get_nbobjs_by_type(topology, HWLOC_OBJ_CORE) : 0;
  hwloc_topology_destroy(topology);
  return static_cast<size_t>(std::max(count, 0));
}

}  // namespace

size_t usable_core_count() {
  size_t cores = physical_core_count();
  if (cores == 0) cores = std::thread::hardware_concurrency();
  if (const auto quota = read_cgroup_limits().cores) cores = std::min(cores, static_cast<size_t>(std::lround(*quota)));
  return std::max<size_t>(cores, 1);
}

}  // namespace samovar
