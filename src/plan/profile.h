// Where a back end's time goes, beside the least that the same work could take on this machine.
#pragma once

#include <string>
#include <vector>

namespace samovar {

struct OpTime {
  std::string name;  // all layers count together
  double seconds = 0;
  double bytes = 0;  // of weights and cache that it reads
  double multiplications = 0;
  double least_seconds = 0;  // at each step, the longer of what reading and multiplying must take
};

struct Profile {
  double bytes_per_second = 0;  // the memory's, as measured
  std::vector<OpTime> ops;      // in the order in which they first ran
};

}  // namespace samovar
