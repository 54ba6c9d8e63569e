#include "cluster/launch.h"

#include <algorithm>
#include <cstdlib>

namespace samovar::cluster {

// Slurm counts tasks that are no MPI job too, so its count holds only beside PMIx.
size_t launched_rank_count() {
  const char* count = std::getenv("OMPI_COMM_WORLD_SIZE");
  if (count == nullptr) count = std::getenv("PMI_SIZE");
  if (count == nullptr && std::getenv("PMIX_RANK") != nullptr) count = std::getenv("SLURM_STEP_NUM_TASKS");
  return count == nullptr ? 1 : std::max(std::strtol(count, nullptr, 10), 1L);
}

}  // namespace samovar::cluster
