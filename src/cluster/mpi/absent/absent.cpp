// Stands in for the MPI link in a build without MPI.
#include "base/error.h"
#include "cluster/launch.h"

namespace samovar::cluster {

std::unique_ptr<Link> join_ranks(const JoinOptions& /*options*/) {
  fail("This build of samovar has no MPI, so it cannot be one of {} ranks. Run 'scripts/build --mpi'.",
       launched_rank_count());
}

}  // namespace samovar::cluster
