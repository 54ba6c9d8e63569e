// Where a back end's time goes, op by op, beside the roofline: the least time that the work could take on this machine.
#pragma once

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

namespace samovar {

struct OpTime {
  std::string name;  // all layers count together
  double seconds = 0;
  double bytes = 0;  // of weights and KV cache that the op reads
  double multiplications = 0;
  double min_seconds = 0;  // the sum over steps of the memory-bound or compute-bound time, whichever is longer
};

struct Profile {
  double bytes_per_second = 0;  // the measured memory bandwidth. A GPU's profile has only times.
  std::vector<OpTime> ops;      // in the order in which they first ran

  OpTime& operator[](const std::string& name) {
    const auto known = std::ranges::find(ops, name, &OpTime::name);
    return known != ops.end() ? *known : ops.emplace_back(OpTime{name});
  }
};

// "blk.3.attn_q.weight" is "attn_q".
inline std::string_view short_name(std::string_view tensor) {
  tensor = tensor.substr(0, tensor.rfind('.'));
  return tensor.substr(tensor.rfind('.') + 1);
}

}  // namespace samovar
