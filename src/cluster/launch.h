// Joining the job that mpirun has started. Only the program links MPI; the library does not.
#pragma once

#include <chrono>
#include <memory>

#include "cluster/link.h"

namespace samovar::cluster {

// By the launcher's variables; 1 without a launcher.
size_t launched_rank_count();

struct JoinOptions {
  std::string version;                // ranks that differ in it refuse each other
  std::chrono::seconds patience{10};  // with a silent rank
};

// Once, in a job of several ranks. Throws if this build cannot join it.
std::unique_ptr<Link> join_ranks(const JoinOptions& options);

}  // namespace samovar::cluster
