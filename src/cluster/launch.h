// Joining the job that mpirun has started. Only the program links MPI; the library does not.
#pragma once

#include <chrono>
#include <memory>

#include "cluster/link.h"

namespace samovar::cluster {

// Read from the launcher's environment variables; 1 without a launcher.
size_t launched_rank_count();

struct JoinOptions {
  std::string version;                // ranks that differ in it refuse each other
  std::chrono::seconds patience{10};  // a rank that is silent for longer ends the job
};

// Call once, in a job of several ranks. Throws if this build cannot join the job.
std::unique_ptr<Link> join_ranks(const JoinOptions& options);

}  // namespace samovar::cluster
