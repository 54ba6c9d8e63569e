// The format in which a piece's weights are sent to a rank and stored there: one bundle for each layer. In a bundle,
// each weight lies row by row in the type that it is computed with, followed by its scales as floats. A bundle has no
// header: sender and receiver both derive the layout from the plan.
#pragma once

#include <deque>
#include <functional>

#include "cluster/link.h"
#include "plan/plan.h"

namespace samovar::cluster {

struct Bundle {
  std::vector<WeightId> weights;
  uint64_t size = 0;  // in bytes
};

std::vector<Bundle> bundles_of(const Plan& plan);

using BytesSink = std::function<void(Bytes)>;

// Serializes a bundle, and passes it to `take` in portions of a few MiB. Calls `copied` with the bytes of the tensors
// that have been read, so that the caller can release their memory.
void serialize_bundle(const Plan& plan, const Bundle& bundle, const BytesSink& take, const BytesSink& copied);

// Makes the plan read the bundle's weights from its serialized `bytes`, through new entries in `tensors`. The plan
// computes the same bits as with the original weights.
void rebind_weights(Bytes bytes, const Bundle& bundle, Plan& plan, std::deque<Tensor>& tensors);

}  // namespace samovar::cluster
