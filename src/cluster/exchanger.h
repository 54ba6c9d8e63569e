// Runs the Exchange ops of a piece: the all-reduces of tensor parallelism, and the sends and receives of pipeline
// parallelism. It is the back end of Side::link, so rows reach it through the staging buffer, as they reach a device.
#pragma once

#include <memory>

#include "cluster/link.h"
#include "plan/partition.h"

namespace samovar::cluster {

// The plan and the link must outlive the result.
std::unique_ptr<PartitionBackend> make_exchange_backend(const Plan& plan, Partition partition, Link& link);

// The most memory that the exchanges and the link need for a step's rows.
size_t exchange_bytes(const Plan& plan, const BackendLimits& limits);

}  // namespace samovar::cluster
