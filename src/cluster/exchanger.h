// The side of a piece that runs its exchanges. To the back ends it is one more partner that takes turns.
#pragma once

#include <memory>

#include "cluster/link.h"
#include "plan/partition.h"

namespace samovar::cluster {

// The plan and the link must outlive it.
std::unique_ptr<PartitionBackend> make_exchanger(const Plan& plan, Partition share, Link& link);

// The most that it and the link hold of a step's rows.
size_t exchange_bytes(const Plan& plan, const BackendLimits& limits);

}  // namespace samovar::cluster
