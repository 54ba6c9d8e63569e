// What a split by tensor does with each op. It is the same for all ranks.
//
// The projection that ends a block is divided by columns, so each rank gets one term of its result. The ops before it,
// back to the block's first projections, compute only the columns that it reads. All other ops run whole on each rank.
#pragma once

#include <vector>

#include "cluster/piece.h"

namespace samovar::cluster {

struct Role {
  // For each rank: the columns of a block's last projection or of experts', or the rows of a table or of the output.
  std::vector<Range> division;
  bool is_inside_block = false;
  bool is_term = false;    // the ranks' results add up to the model's
  bool is_summed = false;  // here. If not, its one user makes a term of it too, and they share a sum.
};

std::vector<Role> roles_in(const Plan& plan, const std::vector<double>& shares);

}  // namespace samovar::cluster
