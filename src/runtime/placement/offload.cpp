#include "runtime/placement/offload.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <map>
#include <set>

#include "backends/cpu/cpu_backend.h"
#include "backends/gpu/gpu_backend.h"
#include "base/log.h"
#include "base/platform.h"
#include "base/remedy.h"
#include "plan/op_members.h"
#include "runtime/placement/math_library.h"

namespace samovar {
namespace {

constexpr uint64_t kMaxReserve = kGiB;  // caps the default reserve, for the GPU's driver and other programs

constexpr std::array<std::string_view, 3> kExpertMatrices{"ffn_gate_exps", "ffn_up_exps", "ffn_down_exps"};
constexpr std::array<std::string_view, 13> kOtherMatrices{
    "attn_q",   "attn_k",         "attn_v",       "attn_qkv",       "attn_output", "ffn_gate", "ffn_up",
    "ffn_down", "ffn_gate_shexp", "ffn_up_shexp", "ffn_down_shexp", "ssm_in",      "ssm_out"};

using Obstacles = std::map<size_t, std::string>;  // for each layer that the GPU cannot run, the reason

bool wants_no_device(const DeviceOptions& options) {
  return options.name == "none" || (!options.name && options.layers == 0U);
}

// Loading the drivers takes time, and Mesa's software driver leaves 40 MiB behind.
DeviceList devices_for(const DeviceOptions& options) {
  if (options.seen) return *options.seen;
  const bool names_drivers = std::getenv("VK_DRIVER_FILES") != nullptr || std::getenv("VK_ICD_FILENAMES") != nullptr;
  return options.name || names_drivers || may_have_gpu() ? list_devices()
                                                         : DeviceList{{}, "/dev shows none to this process"};
}

DeviceInfo named_device(const std::string& name, const DeviceList& list) {
  const auto found = std::ranges::find(list.devices, name, &DeviceInfo::name);
  if (list.devices.empty())
    fail("There is no device {}, since {}. Leave out {}.", name, list.why_none, remedy("--device", "'device'"));
  if (found == list.devices.end())
    fail("There is no device '{}'. Name one that {} shows, or none.", name,
         remedy("--list-devices", "'samovar --list-devices'"));
  if (found->lack)
    fail("{} ({}) lacks {}. Update its driver, or {}.", name, found->model, *found->lack,
         remedy("use --device none", "set 'device' to \"none\""));
  return *found;
}

std::optional<DeviceInfo> best_gpu(const DeviceOptions& options, const DeviceList& list,
                                   std::vector<std::string>& notes) {
  std::optional<DeviceInfo> best;
  for (const DeviceInfo& device : list.devices) {
    if (device.kind == DeviceInfo::Kind::software) continue;
    if (device.lack) {
      notes.push_back(
          fmt::format("{} ({}) is not used, since it lacks {}.", device.name(), device.model, *device.lack));
    } else if (!best || device.kind < best->kind || (device.kind == best->kind && device.memory > best->memory)) {
      best = device;
    }
  }
  if (!best && notes.empty() &&
      (options.layers || options.cpu_expert_layers > 0 || !options.rules.empty() || options.reserve)) {
    notes.push_back(fmt::format("There is no GPU, so all layers run on the CPU: {}.",
                                list.devices.empty() ? list.why_none
                                                     : remedy("a software device is used only if --device names it",
                                                              "a software device is used only if 'device' names it")));
  }
  return best;
}

const TensorRule* rule_for(const std::string& name, const DeviceOptions& options) {
  const auto found = std::ranges::find_if(options.rules, [&](const TensorRule& rule) { return rule.matches(name); });
  return found == options.rules.end() ? nullptr : &*found;
}

std::string tensor_name(size_t layer, std::string_view part) { return fmt::format("blk.{}.{}.weight", layer, part); }

// How many of the layer's three expert matrices (gate, up and down) the options put on the CPU.
size_t expert_matrices_on_cpu(size_t layer, const DeviceOptions& options) {
  return std::ranges::count_if(kExpertMatrices, [&](std::string_view part) {
    const TensorRule* rule = rule_for(tensor_name(layer, part), options);
    return rule != nullptr ? rule->side == Side::cpu : layer < options.cpu_expert_layers;
  });
}

// Adds a warning wherever the placement differs from what the -ot rules ask for. Embeddings are on the CPU anyway.
void note_rules(const Plan& plan, const DeviceOptions& options, std::vector<std::string>& notes) {
  std::set<const TensorRule*> beyond_experts{rule_for("output.weight", options)};
  bool divides_experts = false;
  for (size_t layer = plan.first_layer; layer < plan.first_layer + plan.layer_count; ++layer) {
    divides_experts = divides_experts || expert_matrices_on_cpu(layer, options) % kExpertMatrices.size() != 0;
    for (const std::string_view part : kOtherMatrices)
      beyond_experts.insert(rule_for(tensor_name(layer, part), options));
  }
  if (divides_experts && plan.has_experts())
    notes.emplace_back(
        "A layer's experts stay together, so where -ot names some of their matrices, all are on the CPU.");
  for (const TensorRule& rule : options.rules) {
    if (rule.side != Side::cpu || !beyond_experts.contains(&rule)) continue;
    notes.push_back(
        fmt::format("-ot moves only experts, so other matrices that '{}' names stay with their layers. A lower -ngl "
                    "moves whole layers.",
                    rule.pattern));
  }
}

class Placer {
 public:
  Placer(const Plan& plan, const DeviceOptions& options, DeviceInfo device)
      : plan_(plan), options_(options), device_(std::move(device)) {}

  // The placement that offloads the last `count` layers, except those with an obstacle. Attention runs on the side that
  // holds its KV cache.
  Offload offload_last(size_t count) const {
    const uint64_t reserve = options_.reserve.value_or(std::min(device_.free_memory / 8, kMaxReserve));
    Offload offload{.budget = device_.free_memory - std::min(device_.free_memory, reserve),
                    .cpu = describe_device(chosen_kernels()),
                    .math_library = math_library_hash(),
                    .layer_count = layer_count(plan_)};
    std::set<size_t> layers;
    std::set<size_t> without_experts;
    std::vector<Side> kv_cache_sides(plan_.kv_caches.size());
    for (size_t i = 0; i < plan_.ops.size(); ++i) {
      const auto& kind = plan_.ops[i].kind;
      const size_t layer = plan_.layer_of(i);
      Side side = layer + count >= offload.layer_count && !obstacles_.contains(layer) ? Side::device : Side::cpu;
      if (std::holds_alternative<ops::Exchange>(kind)) side = Side::link;
      if (side == Side::device) layers.insert(layer);
      if (side == Side::device && std::holds_alternative<ops::Moe>(kind) &&
          expert_matrices_on_cpu(plan_.first_layer + layer, options_) > 0) {
        side = Side::cpu;
        without_experts.insert(layer);
      }
      if (const auto* kv_write = std::get_if<ops::KvWrite>(&kind)) kv_cache_sides[index_of(kv_write->kv_cache)] = side;
      if (const auto read = kv_cache_read_by(plan_.ops[i])) side = kv_cache_sides[index_of(*read)];
      offload.placement.push_back(side);
    }
    if (!layers.empty()) offload.device = device_;
    offload.layers = layers.size();
    offload.cpu_expert_layers = without_experts.size();
    return offload;
  }

  // Finds the layers that the GPU cannot run. This repeats, because moving a layer to the CPU creates boundary tensors,
  // which may be obstacles too.
  void find_obstacles(size_t count, const BackendLimits& limits) {
    for (Offload offload = offload_last(count); offload.device; offload = offload_last(count)) {
      const auto found = gpu_unsupported_ops(
          plan_, limits, {&driver_of(device_), device_, partition_of(plan_, offload.placement, Side::device)});
      if (found.empty()) return;
      for (const auto& [op, why] : found) {
        const auto read = kv_cache_read_by(plan_.ops[op]);
        obstacles_.emplace(read ? plan_[*read].layer : plan_.layer_of(op), why);
      }
    }
  }

  void note_obstacles(std::vector<std::string>& notes) const {
    std::map<std::string, std::vector<std::string>> layers;
    for (const auto& [layer, why] : obstacles_)
      layers[why].push_back(layer == plan_.layer_count ? "output" : std::to_string(plan_.first_layer + layer));
    for (const auto& [why, names] : layers) {
      notes.push_back(fmt::format("Layer{} {} cannot run on {}, and will run on the CPU: {}.",
                                  names.size() > 1 ? "s" : "", fmt::join(names, ", "), device_.name(), why));
    }
  }

  static size_t layer_count(const Plan& plan) { return plan.layer_of(plan.ops.size() - 1) + 1; }

 private:
  const Plan& plan_;
  const DeviceOptions& options_;
  DeviceInfo device_;
  Obstacles obstacles_;
};

}  // namespace

void DeviceOptions::snapshot_devices() {
  if (!wants_no_device(*this)) seen = devices_for(*this);
}

bool Offload::uses_cpu() const { return !device || std::ranges::count(placement, Side::cpu) > 0; }

Offload choose_offload(const Plan& plan, const BackendLimits& limits, const DeviceOptions& options,
                       const std::function<bool(const Offload&)>& fits) {
  Offload on_cpu{.placement = all_on_cpu(plan),
                 .cpu = describe_device(chosen_kernels()),
                 .math_library = math_library_hash(),
                 .layer_count = Placer::layer_count(plan)};
  if (wants_no_device(options)) return on_cpu;
  const DeviceList list = devices_for(options);
  const std::optional<DeviceInfo> device =
      options.name ? named_device(*options.name, list) : best_gpu(options, list, on_cpu.notes);
  if (!device) return on_cpu;

  Placer placer(plan, options, *device);
  const size_t wanted = std::min(options.layers.value_or(SIZE_MAX), on_cpu.layer_count);
  placer.find_obstacles(wanted, limits);
  // Binary search for the most layers that fit, starting with all that are wanted.
  size_t fitting = 0;
  for (size_t too_many = wanted + 1, next = wanted; next > fitting; next = (fitting + too_many) / 2) {
    const Offload tried = placer.offload_last(next);
    if (!tried.device || fits(tried)) {
      fitting = next;
    } else {
      too_many = next;
    }
  }
  Offload offload = placer.offload_last(fitting);
  offload.notes = std::move(on_cpu.notes);
  placer.note_obstacles(offload.notes);
  note_rules(plan, options, offload.notes);
  if (options.cpu_expert_layers > 0 && !plan.has_experts())
    offload.notes.emplace_back("This model has no experts, so --cpu-moe and --n-cpu-moe have no effect.");
  if (fitting < wanted) {
    offload.notes.push_back(
        fmt::format("Only {} of {} layers fit in the {} that {} can spare{}. A lower {}{} makes room for more.",
                    offload.layers, offload.layer_count, format_bytes(offload.budget), device->name(),
                    device->uses_host_memory() ? remedy(" and within --memory", " and within 'memory'") : "",
                    remedy("-c", "'context'"), plan.has_experts() ? remedy(", or --cpu-moe,", "") : ""));
  }
  return offload;
}

void log_offload(const Offload& offload, const std::string& prefix) {
  if (offload.device) {
    log_info(
        "{}Device: {} ({}), with {} of {} layers{}.", prefix, offload.device->name(), offload.device->model,
        offload.layers, offload.layer_count,
        offload.cpu_expert_layers > 0 ? fmt::format(", but not the experts of {}", offload.cpu_expert_layers) : "");
  }
  for (const std::string& note : offload.notes) log_warning("{}{}", prefix, note);
}

}  // namespace samovar
