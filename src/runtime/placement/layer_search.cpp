#include "runtime/placement/layer_search.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>
#include <map>
#include <numeric>

#include "backends/gpu/gpu_backend.h"
#include "base/platform.h"
#include "base/remedy.h"
#include "base/strings.h"
#include "runtime/placement/devices.h"

namespace samovar {
namespace {

// The largest number up to `most` that `holds` accepts, or 0. Apart from `most`, the numbers that it tries do not
// depend on `most`, so searches with different limits share their measurements.
size_t largest_where(size_t most, const std::function<bool(size_t)>& holds) {
  if (most == 0 || holds(most)) return most;
  size_t found = 0;
  for (size_t step = std::bit_floor(most); step > 0; step /= 2) {
    if (found + step < most && holds(found + step)) found += step;
  }
  return found;
}

// As in llama.cpp, a layer goes to the GPU whose share its beginning lies in.
LayerBounds bounds_by_shares(const LayerPlacer& placer, size_t count) {
  const std::vector<double>& shares = placer.shares();
  const double total = std::accumulate(shares.begin(), shares.end(), 0.0);
  const size_t first = placer.layer_count() - count;
  LayerBounds bounds{first};
  size_t given = 0;
  for (double so_far = 0; const double share : shares) {
    so_far += share;
    while (given < count && static_cast<double>(given) * total < so_far * static_cast<double>(count)) ++given;
    bounds.push_back(first + given);
  }
  return bounds;
}

// Divides layers among one set of GPUs, and remembers the footprints that it has measured.
class LayerDivider {
 public:
  LayerDivider(const LayerPlacer& placer, const Trial& trial) : placer_(placer), trial_(trial) {
    if (!has_freedom()) return;
    LayerBounds all_on_first(placer.gpus().size() + 1, placer.layer_count());
    all_on_first.front() -= placer.wanted_layers();
    sample_ = trial.measure(offload(all_on_first));
    for (const Gpu& gpu : placer.gpus()) rooms_.push_back(gpu.budget - std::min(gpu.budget, trial.taken(gpu)));
  }

  // Some division of the last `count` layers that fits.
  std::optional<Offload> any(size_t count) {
    if (has_freedom()) return if_fitting(pack(count, needed_pages()));
    if (!placer_.shares().empty()) return if_fitting(bounds_by_shares(placer_, count));
    return if_fitting(LayerBounds{placer_.layer_count() - count, placer_.layer_count()});
  }

  // The division with room for the most pages. That gives each GPU about its share of the free memory.
  std::optional<Offload> best(size_t count) {
    if (!has_freedom() || trial_.takes_any_division) return any(count);
    const size_t spare_pages =
        largest_where(INT32_MAX, [&](size_t spare) { return pack(count, needed_pages() + spare).has_value(); });
    std::optional<Offload> balanced = if_fitting(pack(count, needed_pages() + spare_pages));
    return balanced ? balanced : any(count);
  }

  Offload offload(const LayerBounds& bounds) const {
    Offload offload = placer_.offload(bounds);
    offload.embeds_on_gpu = trial_.embeds_on_gpu;
    return offload;
  }

 private:
  bool has_freedom() const { return placer_.gpus().size() > 1 && placer_.shares().empty(); }
  size_t needed_pages() const { return sample_.pages_to_run(sample_.limits.context); }

  std::optional<Offload> if_fitting(const std::optional<LayerBounds>& bounds) const {
    if (!bounds) return std::nullopt;
    Offload tried = offload(*bounds);
    if (tried.uses_gpu() && !trial_.measure(tried).suits_gpus()) return std::nullopt;
    return tried;
  }

  // Goes backwards from the last GPU, and gives each as many layers as leave it room for `pages`.
  std::optional<LayerBounds> pack(size_t count, size_t pages) {
    const size_t first = placer_.layer_count() - count;
    LayerBounds bounds(placer_.gpus().size() + 1, placer_.layer_count());
    for (size_t gpu = placer_.gpus().size(); gpu-- > 0;) {
      const size_t end = bounds[gpu + 1];
      const auto has_room = [&](size_t layers) {
        return use_of(gpu, end - layers, end, first).with(pages) <= rooms_[gpu];
      };
      if (gpu == 0) {
        if (!has_room(end - first)) return std::nullopt;
        bounds[gpu] = first;
      } else {
        bounds[gpu] = end - largest_where(end - first, has_room);
      }
    }
    return bounds;
  }

  MemoryUse use_of(size_t gpu, size_t first, size_t end, size_t first_offloaded) {
    const std::array key{gpu, first, end, placer_.moves_experts_between_gpus() ? first_offloaded : 0};
    if (const auto known = uses_.find(key); known != uses_.end()) return known->second;
    const DeviceInfo& device = placer_.gpus()[gpu].device;
    const GpuOptions options{.driver = &driver_of(device),
                             .device = device,
                             .partition = placer_.partition(gpu, first, end, first_offloaded),
                             .keeps_embeddings_on_host = !trial_.embeds_on_gpu};
    if (options.partition.value().splits.empty()) return uses_[key] = {};
    return uses_[key] = sample_.use_of(gpu_footprint(placer_.plan(), sample_.limits, options).device);
  }

  const LayerPlacer& placer_;
  const Trial& trial_;
  MemoryPlan sample_;  // for its limits and the shape of its pool, which hardly depend on the division
  std::vector<uint64_t> rooms_;
  std::map<std::array<size_t, 4>, MemoryUse> uses_;
};

LayerChoice most_layers(LayerPlacer placer, const Trial& trial) {
  LayerDivider divider(placer, trial);
  const size_t count = largest_where(placer.wanted_layers(), [&](size_t n) { return divider.any(n).has_value(); });
  Offload offload = divider.best(count).value();
  return {std::move(placer), count, std::move(offload)};
}

// The sets of GPUs to try if the best one is too small: each other one that has more room, and then the best two, the
// best three, and so on, short of all.
std::vector<std::vector<Gpu>> smaller_sets(const std::vector<Gpu>& gpus) {
  std::vector<std::vector<Gpu>> sets;
  for (const Gpu& gpu : gpus) {
    if (gpu.budget > (sets.empty() ? gpus : sets.back()).front().budget) sets.push_back({gpu});
  }
  for (size_t count = 2; count < gpus.size(); ++count) sets.emplace_back(gpus.begin(), gpus.begin() + count);
  return sets;
}

}  // namespace

LayerChoice choose_layers(const Plan& plan, const GpuCandidates& candidates, const BackendLimits& largest,
                          const Trial& trial) {
  const auto placer_for = [&](std::vector<Gpu> gpus) {
    return LayerPlacer(plan, {.gpus = std::move(gpus), .options = candidates.options}, largest);
  };
  if (candidates.uses_all || candidates.gpus.size() == 1) return most_layers(placer_for(candidates.gpus), trial);
  LayerChoice on_best = most_layers(placer_for({candidates.gpus.front()}), trial);
  const size_t wanted = on_best.placer.wanted_layers();
  if (on_best.count == wanted) return on_best;
  for (const std::vector<Gpu>& gpus : smaller_sets(candidates.gpus)) {
    LayerPlacer placer = placer_for(gpus);
    std::optional<Offload> offload = divide_layers(placer, wanted, trial);
    if (offload && offload->layers > on_best.offload.layers) return {std::move(placer), wanted, std::move(*offload)};
  }
  LayerChoice on_all = most_layers(placer_for(candidates.gpus), trial);
  if (on_all.offload.layers > on_best.offload.layers) return on_all;
  return on_best;
}

std::optional<Offload> divide_layers(const LayerPlacer& placer, size_t count, const Trial& trial) {
  return LayerDivider(placer, trial).best(count);
}

std::optional<std::string> shortage_note(const LayerChoice& choice, const Trial& trial) {
  const auto& [placer, count, offload] = choice;
  if (count == placer.wanted_layers()) return std::nullopt;
  if (placer.shares().size() > 1) {
    const MemoryPlan wanted = trial.measure(placer.offload(bounds_by_shares(placer, placer.wanted_layers())));
    if (const GpuMemory* full = wanted.overfull_gpu()) {
      return fmt::format(
          "With the shares of -ts, {} would need {} and can spare {}, so only {} of {} layers are offloaded. Change "
          "-ts, or leave it out to divide the layers by memory.",
          full->gpu.name(), format_bytes(wanted.total_on(*full)), format_bytes(full->gpu.budget), offload.layers,
          offload.layer_count);
    }
  }
  uint64_t budget = 0;
  std::string names;
  bool uses_host_memory = false;
  for (const Gpu& gpu : placer.gpus()) {
    budget += gpu.budget;
    append_with_separator(names, " and ", gpu.name());
    uses_host_memory = uses_host_memory || gpu.device.uses_host_memory();
  }
  return fmt::format("Only {} of {} layers fit in the {} that {} can spare{}. A lower {}{} makes room for more.",
                     offload.layers, offload.layer_count, format_bytes(budget), names,
                     uses_host_memory ? remedy(" and within --memory", " and within 'memory'") : "",
                     remedy("-c", "'context'"), placer.plan().has_experts() ? remedy(", or --cpu-moe,", "") : "");
}

}  // namespace samovar
