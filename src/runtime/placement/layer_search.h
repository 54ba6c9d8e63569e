// Finds how many layers the GPUs can hold, and which GPU gets which. Layers differ in cost, so the search asks the back
// end for the footprint of each range that it considers. It bisects, and so measures only a few ranges for each GPU.
#pragma once

#include <functional>
#include <optional>

#include "runtime/placement/layer_placer.h"
#include "runtime/placement/memory_plan.h"

namespace samovar {

// What a placement is judged by.
struct Trial {
  // The memory that it takes, with the shortest context that it must leave room for.
  std::function<MemoryPlan(const Offload&)> measure;
  // How much of a GPU's budget that plan gives to others, such as the draft model.
  std::function<uint64_t(const Gpu&)> taken = [](const Gpu&) { return uint64_t{0}; };
  bool embeds_on_gpu = false;
  bool takes_any_division = false;  // if only the number of layers matters; finding the best one takes longer
};

struct LayerChoice {
  LayerPlacer placer;  // has the GPUs that were chosen
  size_t count;        // the last `count` layers go to them
  Offload offload;
};

// Offloads as many of the wanted layers as fit. Unless the candidates say otherwise, it takes as few GPUs as that
// needs. There must be a candidate. `largest` are the largest limits that the model may get.
LayerChoice choose_layers(const Plan& plan, const GpuCandidates& candidates, const BackendLimits& largest,
                          const Trial& trial);

// Divides the last `count` layers among the placer's GPUs: by their shares if they have any, and otherwise so that the
// most KV cache fits. Empty if the layers do not fit.
std::optional<Offload> divide_layers(const LayerPlacer& placer, size_t count, const Trial& trial);

// A warning if fewer layers fit than were wanted.
std::optional<std::string> shortage_note(const LayerChoice& choice, const Trial& trial);

}  // namespace samovar
