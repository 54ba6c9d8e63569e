// A piece's weights as they travel and are stored: a bundle for each layer. Each weight lies in it row by row, in the
// type that it is computed with, followed by its scales as floats. Both ends work the layout out from the plan.
#pragma once

#include <deque>
#include <functional>

#include "cluster/link.h"
#include "plan/plan.h"

namespace samovar::cluster {

struct Bundle {
  std::vector<WeightId> weights;
  uint64_t size = 0;
};

std::vector<Bundle> bundles_of(const Plan& plan);

using BytesSink = std::function<void(Bytes)>;

// Gives `take` the bundle in portions of some MiB, and `copied` the bytes of the tensors that have been read.
void read_bundle(const Plan& plan, const Bundle& bundle, const BytesSink& take, const BytesSink& copied);

// Makes the plan read these weights from `bytes`, through new `tensors`. They compute the same bits as before.
void point_into(Bytes bytes, const Bundle& bundle, Plan& plan, std::deque<Tensor>& tensors);

}  // namespace samovar::cluster
