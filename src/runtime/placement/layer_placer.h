// Places each op of a plan, given the layers that each GPU is to have. An op goes with its layer, with three
// exceptions: attention runs where its KV cache is, experts go where --cpu-moe and -ot say, and a layer that one of the
// GPUs cannot run stays on the CPU.
#pragma once

#include <map>
#include <string>
#include <tuple>
#include <vector>

#include "runtime/placement/gpu_roster.h"

namespace samovar {

// GPU i has the layers [bounds[i], bounds[i + 1]). The CPU has those before bounds[0].
using LayerBounds = std::vector<size_t>;

class LayerPlacer {
 public:
  // Uses all of the candidates. `largest` are the largest limits that the model may get. The plan must outlive this.
  LayerPlacer(const Plan& plan, GpuCandidates candidates, const BackendLimits& largest);

  const Plan& plan() const { return *plan_; }
  const std::vector<Gpu>& gpus() const { return candidates_.gpus; }
  const std::vector<double>& shares() const { return candidates_.options.shares; }
  size_t layer_count() const { return expert_sides_.size(); }
  size_t wanted_layers() const { return std::min(candidates_.options.layers.value_or(SIZE_MAX), layer_count()); }
  // Whether a GPU may hold experts of layers that are on another one.
  bool moves_experts_between_gpus() const;

  Offload offload(const LayerBounds& bounds) const;

  // The partition of one GPU that has the layers [first, end), if other GPUs have the rest from `first_offloaded` on.
  Partition partition(size_t gpu, size_t first, size_t end, size_t first_offloaded) const;

  // Warnings for wherever the placement differs from what the options ask for.
  std::vector<std::string> notes() const;

 private:
  std::optional<Side> side_of(const TensorRule& rule) const;
  std::vector<std::optional<Side>> expert_matrix_sides(size_t layer) const;
  Side side_of_op(size_t op, const std::vector<Side>& layer_sides) const;
  Placement place(const std::vector<Side>& layer_sides) const;
  void find_obstacles(size_t gpu, const BackendLimits& limits);
  void note_obstacles(std::vector<std::string>& notes) const;
  void note_rules(std::vector<std::string>& notes) const;

  struct Obstacle {
    std::string gpu;
    std::string reason;

    bool operator<(const Obstacle& other) const { return std::tie(gpu, reason) < std::tie(other.gpu, other.reason); }
  };

  const Plan* plan_;
  GpuCandidates candidates_;
  std::vector<size_t> home_layers_;                // for each op, the layer whose side it takes
  std::vector<std::optional<Side>> expert_sides_;  // for each layer; empty if its experts go with it
  std::map<size_t, Obstacle> obstacles_;           // by layer
};

// Whether -ot names one of the plan's tables of token embeddings for the CPU.
bool rules_keep_embeddings_on_host(const Plan& plan, const DeviceOptions& options);

}  // namespace samovar
