// The main loop of every rank except rank 0. A follower executes rank 0's commands (rank_commands.h), and evaluates its
// piece of the model at each step, until rank 0 exits.
#pragma once

#include "cluster/weight_store.h"
#include "runtime/model_options.h"

namespace samovar {

struct FollowerOptions {
  // Only the link, threads, device, memory budget and repacking are read from these. Rank 0 chooses the rest.
  ModelOptions model;
  // Gives the path of this rank's own copy of the model. Without one, rank 0 sends the weights, which `store` keeps.
  std::function<std::optional<std::filesystem::path>()> find_copy;
  cluster::WeightStoreOptions store;
};

// Returns when rank 0 exits. An error aborts the whole MPI job.
void follow(const FollowerOptions& options);

}  // namespace samovar
