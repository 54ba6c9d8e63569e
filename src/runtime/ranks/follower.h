// The life of every rank but 0: it does as it is told, until rank 0 ends.
#pragma once

#include "cluster/weight_store.h"
#include "runtime/model_options.h"

namespace samovar {

struct FollowerOptions {
  // Of these, the link, threads, device, memory budget and repacking count. All else is rank 0's to choose.
  ModelOptions model;
  std::function<std::optional<std::filesystem::path>()> find_copy;
  cluster::WeightStoreOptions store;
};

// A failure ends the job.
void follow(const FollowerOptions& options);

}  // namespace samovar
