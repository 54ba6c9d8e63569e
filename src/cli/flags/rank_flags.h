// The flags and the start of a command that mpirun may spread over several ranks.
#pragma once

#include "cli/flags/model_flags.h"
#include "cluster/launch.h"
#include "cluster/weight_store.h"

namespace samovar::cli {

class RankFlags {
 public:
  void declare(Command& command);

  // Returns the flags with which rank 0, or a single process, goes on. Any other rank does its work in here, and then
  // ends the process.
  ModelFlags join(ModelFlags flags) const;

 private:
  cluster::Split split_over(size_t count) const;

  std::optional<cluster::SplitMode> mode_;
  bool stays_alone_ = false;
  std::vector<double> shares_;
  cluster::WeightStoreOptions store_;
  cluster::JoinOptions joining_{"samovar " SAMOVAR_VERSION};
};

}  // namespace samovar::cli
