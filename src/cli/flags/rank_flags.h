// The flags for tensor and pipeline parallelism under mpirun, and the start-up in which the ranks join.
#pragma once

#include "cli/flags/model_flags.h"
#include "cluster/launch.h"
#include "cluster/weight_store.h"

namespace samovar::cli {

class RankFlags {
 public:
  void declare(Command& command);

  // Joins the other ranks, if there are any. On rank 0 or in a single process, it returns the flags with the link and
  // the split filled in. On any other rank it runs the worker loop and then exits the process.
  ModelFlags join(ModelFlags flags) const;

 private:
  cluster::WeightStoreOptions store_;
  cluster::JoinOptions joining_{"samovar " SAMOVAR_VERSION};
};

}  // namespace samovar::cli
