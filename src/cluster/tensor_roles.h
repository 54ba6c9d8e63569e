// Decides what tensor parallelism does with each op. All ranks get the same roles. The scheme is Megatron-LM's.
//
// The projection that ends a block is sharded by its matrix's columns (row-parallel, in Megatron's words). Each rank
// thus gets a partial sum of the result, and an all-reduce adds these up. The ops before it, back to the block's first
// projections (column-parallel), compute only the values that this shard reads. All other ops are replicated.
#pragma once

#include <vector>

#include "cluster/piece.h"

namespace samovar::cluster {

struct OpRole {
  // Each rank's range of the columns of a block's last matrix or of the experts' down matrices, or of the rows of an
  // embedding table or the output matrix. Empty for all other ops.
  std::vector<Range> shards;
  bool is_inside_block = false;  // it computes only the columns that its readers on this rank want
  bool is_partial_sum = false;   // the ranks' results add up to the model's result
  // An all-reduce follows this op. A partial sum without one has a single reader, whose result is a partial sum too.
  bool is_all_reduced = false;
};

std::vector<OpRole> roles_in(const Plan& plan, const std::vector<double>& shares);

}  // namespace samovar::cluster
