#include "cluster/launch.h"

#include <algorithm>
#include <cstdlib>

namespace samovar::cluster {

// Slurm also sets its count for tasks that are no MPI job, so that count is trusted only if PMIx is present.
size_t launched_rank_count() {
  const char* count = std::getenv("OMPI_COMM_WORLD_SIZE");
  if (count == nullptr) count = std::getenv("PMI_SIZE");
  if (count == nullptr && std::getenv("PMIX_RANK") != nullptr) count = std::getenv("SLURM_STEP_NUM_TASKS");
  return count == nullptr ? 1 : std::max(std::strtol(count, nullptr, 10), 1L);
}

}  // namespace samovar::cluster
