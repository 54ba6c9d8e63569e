#include "runtime/placement/layer_placer.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <set>

#include "backends/gpu/gpu_backend.h"
#include "plan/op_members.h"
#include "runtime/placement/devices.h"

namespace samovar {
namespace {

constexpr std::array<std::string_view, 3> kExpertMatrices{"ffn_gate_exps", "ffn_up_exps", "ffn_down_exps"};
constexpr std::array<std::string_view, 13> kOtherMatrices{
    "attn_q",   "attn_k",         "attn_v",       "attn_qkv",       "attn_output", "ffn_gate", "ffn_up",
    "ffn_down", "ffn_gate_shexp", "ffn_up_shexp", "ffn_down_shexp", "ssm_in",      "ssm_out"};

std::string tensor_name(size_t layer, std::string_view part) { return fmt::format("blk.{}.{}.weight", layer, part); }

// A layer's experts stay together. They go to the CPU if any of their matrices does.
std::optional<Side> common_side(const std::vector<std::optional<Side>>& sides) {
  if (std::ranges::count(sides, Side::cpu) > 0) return Side::cpu;
  const auto named = std::ranges::find_if(sides, [](const std::optional<Side>& side) { return side.has_value(); });
  return named == sides.end() ? std::nullopt : *named;
}

// Removes the GPUs that run no op, and renumbers the sides of the others.
void drop_idle_gpus(Offload& offload) {
  std::vector<GpuLayers> busy;
  for (size_t i = 0; i < offload.gpus.size(); ++i) {
    if (std::ranges::count(offload.placement, device_side(i)) == 0) continue;
    std::ranges::replace(offload.placement, device_side(i), device_side(busy.size()));
    busy.push_back(offload.gpus[i]);
  }
  offload.gpus = std::move(busy);
}

}  // namespace

LayerPlacer::LayerPlacer(const Plan& plan, GpuCandidates candidates, const BackendLimits& largest)
    : plan_(&plan), candidates_(std::move(candidates)), expert_sides_(offloadable_layers(plan)) {
  const std::vector<size_t> writers = kv_cache_writers(plan);
  for (size_t op = 0; op < plan.ops.size(); ++op) {
    const std::optional<KvCacheId> read = kv_cache_read_by(plan.ops[op]);
    home_layers_.push_back(plan.layer_of(read ? writers[index_of(*read)] : op));
    if (std::holds_alternative<ops::Moe>(plan.ops[op].kind))
      expert_sides_[home_layers_.back()] = common_side(expert_matrix_sides(home_layers_.back()));
  }
  for (size_t gpu = 0; gpu < gpus().size(); ++gpu) find_obstacles(gpu, largest);
}

// Empty if the rule names a GPU that is not in use.
std::optional<Side> LayerPlacer::side_of(const TensorRule& rule) const {
  if (!rule.gpu) return Side::cpu;
  const auto found = std::ranges::find(gpus(), *rule.gpu, &Gpu::name);
  return found == gpus().end() ? std::nullopt : std::optional(device_side(found - gpus().begin()));
}

// Where the options put each of the layer's three expert matrices.
std::vector<std::optional<Side>> LayerPlacer::expert_matrix_sides(size_t layer) const {
  const size_t number = plan_->first_layer + layer;
  const auto by_default = number < candidates_.options.cpu_expert_layers ? std::optional(Side::cpu) : std::nullopt;
  std::vector<std::optional<Side>> sides;
  for (const std::string_view part : kExpertMatrices) {
    const TensorRule* rule = candidates_.options.rule_for(tensor_name(number, part));
    sides.push_back(rule == nullptr ? by_default : side_of(*rule));
  }
  return sides;
}

bool LayerPlacer::moves_experts_between_gpus() const {
  return std::ranges::any_of(expert_sides_, [](std::optional<Side> side) { return side >= Side::device; });
}

Side LayerPlacer::side_of_op(size_t op, const std::vector<Side>& layer_sides) const {
  const auto& kind = plan_->ops[op].kind;
  const size_t layer = home_layers_[op];
  if (std::holds_alternative<ops::Exchange>(kind)) return Side::link;
  if (layer_sides[layer] == Side::cpu || obstacles_.contains(layer)) return Side::cpu;
  return std::holds_alternative<ops::Moe>(kind) ? expert_sides_[layer].value_or(layer_sides[layer])
                                                : layer_sides[layer];
}

Placement LayerPlacer::place(const std::vector<Side>& layer_sides) const {
  Placement placement(plan_->ops.size());
  for (size_t op = 0; op < placement.size(); ++op) placement[op] = side_of_op(op, layer_sides);
  return placement;
}

Offload LayerPlacer::offload(const LayerBounds& bounds) const {
  std::vector<Side> layer_sides(layer_count(), Side::cpu);
  for (size_t gpu = 0; gpu < gpus().size(); ++gpu)
    std::fill(layer_sides.begin() + bounds[gpu], layer_sides.begin() + bounds[gpu + 1], device_side(gpu));
  Offload offload = Offload::on_cpu(*plan_);
  offload.placement = place(layer_sides);

  std::vector<bool> runs_on_gpu(layer_count());
  for (size_t op = 0; op < home_layers_.size(); ++op) {
    if (offload.placement[op] >= Side::device) runs_on_gpu[home_layers_[op]] = true;
  }
  for (size_t gpu = 0; gpu < gpus().size(); ++gpu) {
    GpuLayers part{gpus()[gpu], plan_->first_layer + bounds[gpu], plan_->first_layer + bounds[gpu + 1]};
    for (size_t layer = bounds[gpu]; layer < bounds[gpu + 1]; ++layer) {
      if (!runs_on_gpu[layer]) continue;
      ++part.count;
      if (expert_sides_[layer] == Side::cpu) ++offload.cpu_expert_layers;
    }
    offload.layers += part.count;
    offload.gpus.push_back(std::move(part));
  }
  drop_idle_gpus(offload);
  return offload;
}

Partition LayerPlacer::partition(size_t gpu, size_t first, size_t end, size_t first_offloaded) const {
  std::vector<Side> layer_sides(layer_count(), Side::cpu);
  std::fill(layer_sides.begin() + first_offloaded, layer_sides.end(), device_side(gpus().size()));
  std::fill(layer_sides.begin() + first, layer_sides.begin() + end, device_side(gpu));
  return partition_of(*plan_, place(layer_sides), device_side(gpu));
}

// This repeats, because moving a layer to the CPU creates boundary tensors, which may be obstacles too.
void LayerPlacer::find_obstacles(size_t gpu, const BackendLimits& limits) {
  const DeviceInfo& device = gpus()[gpu].device;
  const size_t first = layer_count() - wanted_layers();
  for (bool has_found = true; has_found;) {
    const GpuOptions options{.driver = &driver_of(device),
                             .device = device,
                             .partition = partition(gpu, first, layer_count(), first),
                             .keeps_embeddings_on_host = true};
    if (options.partition.value().splits.empty()) return;
    has_found = false;
    for (const auto& [op, reason] : gpu_unsupported_ops(*plan_, limits, options))
      has_found = obstacles_.emplace(home_layers_[op], Obstacle{device.name(), reason}).second || has_found;
  }
}

void LayerPlacer::note_obstacles(std::vector<std::string>& notes) const {
  std::map<Obstacle, std::vector<std::string>> layers;
  for (const auto& [layer, obstacle] : obstacles_)
    layers[obstacle].push_back(layer == plan_->layer_count ? "output" : std::to_string(plan_->first_layer + layer));
  for (const auto& [obstacle, names] : layers) {
    notes.push_back(fmt::format("Layer{} {} cannot run on {}, and will run on the CPU: {}.",
                                names.size() > 1 ? "s" : "", fmt::join(names, ", "), obstacle.gpu, obstacle.reason));
  }
}

void LayerPlacer::note_rules(std::vector<std::string>& notes) const {
  const DeviceOptions& options = candidates_.options;
  std::set<const TensorRule*> beyond_experts{options.rule_for("output.weight")};
  bool divides_experts = false;
  for (size_t layer = 0; layer < plan_->layer_count; ++layer) {
    const std::vector<std::optional<Side>> sides = expert_matrix_sides(layer);
    const bool has_a_choice = gpus().size() > 1 || common_side(sides) == Side::cpu;
    if (has_a_choice && std::ranges::count(sides, sides.front()) < std::ssize(sides)) divides_experts = true;
    for (const std::string_view part : kOtherMatrices)
      beyond_experts.insert(options.rule_for(tensor_name(plan_->first_layer + layer, part)));
  }
  const auto on_cpu = std::span(expert_sides_).first(layer_count() - wanted_layers());
  if (std::ranges::any_of(on_cpu, [](std::optional<Side> side) { return side >= Side::device; }))
    notes.emplace_back("-ot does not move the experts of a layer that -ngl leaves on the CPU.");
  if (divides_experts && plan_->has_experts())
    notes.emplace_back("A layer's experts stay together, so where -ot names some of their matrices, all go there.");
  for (const TensorRule& rule : options.rules) {
    // With one GPU in use, any GPU's name stands for it.
    if (rule.gpu && gpus().size() == 1) continue;
    if (!side_of(rule)) {
      notes.push_back(fmt::format("-ot names {}, which is not in use, so what '{}' names stays with its layer.",
                                  rule.gpu.value(), rule.pattern));
    } else if (beyond_experts.contains(&rule)) {
      notes.push_back(
          fmt::format("-ot moves only experts, so other matrices that '{}' names stay with their layers. {} moves "
                      "whole layers.",
                      rule.pattern, rule.gpu ? "-ts" : "A lower -ngl"));
    }
  }
}

std::vector<std::string> LayerPlacer::notes() const {
  std::vector<std::string> notes;
  note_obstacles(notes);
  note_rules(notes);
  if (candidates_.options.cpu_expert_layers > 0 && !plan_->has_experts())
    notes.emplace_back("This model has no experts, so --cpu-moe and --n-cpu-moe have no effect.");
  return notes;
}

bool rules_keep_embeddings_on_host(const Plan& plan, const DeviceOptions& options) {
  const auto is_for_cpu = [&](const std::string& tensor) {
    const TensorRule* rule = options.rule_for(tensor);
    return rule != nullptr && !rule->gpu;
  };
  const auto token_tables = std::ranges::count_if(plan.ops, [](const Op& op) {
    const auto* embed = std::get_if<ops::Embed>(&op.kind);
    return embed != nullptr && embed->by == ops::Embed::By::token;
  });
  return is_for_cpu("token_embd.weight") || (token_tables > 1 && is_for_cpu("per_layer_token_embd.weight"));
}

}  // namespace samovar
