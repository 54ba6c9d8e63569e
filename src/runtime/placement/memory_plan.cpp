#include "runtime/placement/memory_plan.h"

#include <algorithm>
#include <bit>

#include "base/error.h"
#include "base/log.h"
#include "base/platform.h"
#include "base/remedy.h"

namespace samovar {
namespace {

constexpr size_t kMinDefaultContext = 512;  // the default context never shrinks below this
constexpr size_t kMaxContext = size_t{1} << 24;
constexpr size_t kMaxPages = INT32_MAX;
// Tokens per step in an MoE model. Each expert gets only a few of them, so a larger step amortizes reading its weights.
constexpr size_t kMoeStepRows = 512;
// In bytes. With no full-attention layer a page holds no KV, but its radix tree node still takes about this much.
constexpr size_t kMinPageBytes = 1024;
constexpr size_t kSnapshotsPerSequence = 4;

// Sets the sizes of one rank's host and GPUs.
void set_own_sizes(const Footprints& own, const MemoryOptions& options, MemoryPlan& memory) {
  MemoryUse& host = memory.host = memory.use_of(own.cpu);
  host.scratch += options.buffers;
  memory.weights = host.weights;
  memory.scratch = host.scratch;
  memory.mapped = own.cpu.mapped;
  memory.gpus.clear();
  bool host_has_the_pages = !memory.offload.uses_gpu();
  for (const auto& [gpu, footprint] : own.gpus) {
    MemoryUse use = memory.use_of(footprint);
    use.scratch += options.device_margin;
    memory.gpus.push_back({gpu, use});
    memory.weights += use.weights;
    memory.scratch += use.scratch;
    if (!gpu.device.uses_host_memory()) continue;
    host = {host.weights + use.weights, host.scratch + use.scratch, host.page + use.page};
    host_has_the_pages = true;
  }
  if (host_has_the_pages) host.page = std::max<uint64_t>(host.page, kMinPageBytes);
}

size_t page_bytes_in(const Footprints& all, Group group) {
  size_t bytes = all.cpu.page[group];
  for (const FootprintOnGpu& each : all.gpus) bytes += each.footprint.page[group];
  for (const Footprints& rank : all.other_ranks) bytes += page_bytes_in(rank, group);
  return bytes;
}

void set_sizes(const Footprints& all, const MemoryOptions& options, MemoryPlan& memory) {
  const auto bytes = [&](Group group) { return page_bytes_in(all, group); };
  memory.page = std::max(bytes(Group::full), kMinPageBytes);
  memory.shape.cost = {1, divide_up(bytes(Group::window), memory.page), divide_up(bytes(Group::state), memory.page)};
  set_own_sizes(all, options, memory);
  for (size_t i = 0; i < memory.other_ranks.size(); ++i) {
    MemoryPlan& rank = memory.other_ranks[i];
    rank.limits = memory.limits;
    rank.shape = memory.shape;
    rank.page = memory.page;
    set_own_sizes(all.other_ranks[i], {}, rank);
  }
}

// An assistant's view of a window does not count. This decides how a context is shifted, which drafts must not change.
bool outgrows_windows(const Plan& plan, size_t context) {
  return std::ranges::all_of(plan.kv_caches,
                             [&](const KvCache& cache) { return cache.view_of || context > cache.window; });
}

// How many pages of `page` bytes fit in what is left of `room`.
size_t pages_in(uint64_t room, uint64_t taken, uint64_t page) {
  return page == 0 ? SIZE_MAX : (room - std::min(room, taken)) / page;
}

// The budget for choosing a default context and the spare cache. Up to half is left to the OS for caching mapped
// weights.
uint64_t room_of(const MemoryPlan& memory) { return memory.budget - std::min(memory.mapped, memory.budget / 2); }

bool has_room(const MemoryPlan& memory) {
  return memory.total() <= room_of(memory) && memory.overfull_gpu() == nullptr &&
         std::ranges::all_of(memory.other_ranks, has_room);
}

// How many pages fit beyond one full context, in every memory of every rank, within this model's even share.
size_t spare_pages(const MemoryPlan& memory, size_t max_models) {
  const uint64_t room = room_of(memory);
  const uint64_t share = memory.program + (room - std::min(room, memory.program)) / max_models;
  size_t pages = pages_in(share, memory.total(), memory.host.page);
  for (const GpuMemory& each : memory.gpus)
    pages = std::min(pages, pages_in(each.gpu.budget / max_models, memory.total_on(each), each.use.page));
  for (const MemoryPlan& rank : memory.other_ranks) pages = std::min(pages, spare_pages(rank, max_models));
  return pages;
}

// Any one page group (full attention, window or state) may grow to fill the whole pool.
void set_pool(size_t pages, MemoryPlan& memory) {
  memory.limits.pages = pages;
  if (memory.shape.has_windows()) memory.limits.window_pages = pages / memory.shape.cost.window;
  if (memory.shape.has_states()) memory.limits.states = pages / memory.shape.cost.state;
  for (MemoryPlan& rank : memory.other_ranks) rank.limits = memory.limits;
}

}  // namespace

MemoryUse MemoryPlan::use_on(const std::string& gpu_name) const {
  const auto found = std::ranges::find(gpus, gpu_name, [](const GpuMemory& each) { return each.gpu.name(); });
  return found == gpus.end() ? MemoryUse{} : found->use;
}

MemoryUse MemoryPlan::use_of(const Footprint& footprint) const {
  MemoryUse use{footprint.weights, footprint.scratch + limits.outputs * footprint.output};
  for (const Group group : kGroups) {
    if (const size_t cost = shape.cost[group]; cost > 0)
      use.page = std::max<uint64_t>(use.page, divide_up(footprint.page[group], cost));
  }
  return use;
}

const GpuMemory* MemoryPlan::overfull_gpu() const {
  const auto found =
      std::ranges::find_if(gpus, [&](const GpuMemory& each) { return total_on(each) > each.gpu.budget; });
  return found == gpus.end() ? nullptr : &*found;
}

bool MemoryPlan::fits() const {
  return total() <= budget && overfull_gpu() == nullptr && std::ranges::all_of(other_ranks, &MemoryPlan::fits);
}

bool MemoryPlan::suits_gpus() const {
  const auto shares_memory = [](const GpuMemory& each) { return each.gpu.device.uses_host_memory(); };
  return std::ranges::any_of(gpus, shares_memory) ? fits() : overfull_gpu() == nullptr;
}

bool MemoryPlan::weights_fit() const {
  return program + host.with(pages_to_run(std::min(limits.context, kMinDefaultContext))) <= budget;
}

MemoryPlan plan_memory(const Plan& plan, const MemoryOptions& options, MemoryPlan memory,
                       const FootprintsOf& footprints_of, size_t step_factor) {
  const size_t limit = std::min(plan.position_limit.value_or(SIZE_MAX), kMaxContext);
  if (options.context > limit && !options.caps_context)
    fail("{0} is {1}, but this model has at most {2} positions. Lower {0}.", remedy("-c", "'context'"),
         *options.context, limit);

  memory.limits = {.outputs = options.outputs};
  memory.budget = options.budget ? *options.budget : available_memory() + memory.program;
  if (plan.has_experts()) memory.limits.rows = kMoeStepRows;
  memory.limits.rows = options.stages * std::max(step_factor * memory.limits.rows, 2 * options.outputs);
  memory.limits.rows = std::max(memory.limits.rows, options.whole_span + options.outputs);
  if (plan.is_recurrent()) memory.limits.draft_rows = options.draft_tokens;
  memory.shape.window = plan.longest_window();
  const size_t usual_rows = memory.limits.rows;
  const auto set_context = [&](size_t context) {
    memory.limits.context = context;
    // An encoder evaluates its whole input in one step, and may have to output every row.
    if (!plan.is_causal()) memory.limits.rows = memory.limits.outputs = std::max(usual_rows, context + options.outputs);
    memory.limits.frees_windows = outgrows_windows(plan, context);
    set_sizes(footprints_of(memory.limits), options, memory);
  };
  set_context(std::min(options.context.value_or(options.default_context(plan)), limit));
  if (!options.context && !has_room(memory)) {
    // Binary search for the longest context that fits.
    size_t fitting = std::min(options.shortest_default_context.value_or(kMinDefaultContext), memory.limits.context);
    for (size_t step = std::bit_floor(memory.limits.context), longest = memory.limits.context; step >= kPageTokens;
         step /= 2) {
      if (fitting + step > longest) continue;
      set_context(fitting + step);
      if (has_room(memory)) fitting += step;
    }
    set_context(fitting);
  }
  const size_t spare = std::min(pages_in(options.spare_cache, 0, memory.page), spare_pages(memory, options.max_models));
  size_t pages = std::min(memory.pages_to_run(memory.limits.context) + spare, kMaxPages);
  if (options.max_contexts) {
    const size_t context = memory.limits.context;
    const size_t one_sequence =
        memory.pages_to_run(context) + 1 + kSnapshotsPerSequence * memory.shape.resume_state_cost(context);
    pages = std::min(pages, *options.max_contexts * one_sequence);
  }
  set_pool(pages, memory);
  return memory;
}

void require_fit(const MemoryPlan& memory) {
  for (const MemoryPlan& rank : memory.other_ranks) require_fit(rank);
  if (memory.fits()) return;
  const std::string subject = memory.rank_name.empty() ? "The model" : "The share of " + memory.rank_name;
  if (const GpuMemory* full = memory.overfull_gpu()) {
    fail("{} needs {} on {}, which can spare {}. Lower {}.", subject, format_bytes(memory.total_on(*full)),
         full->gpu.name(), format_bytes(full->gpu.budget), remedy("-c or -ngl", "'context' or 'gpu_layers'"));
  }
  const uint64_t cache = memory.pages_to_run(memory.limits.context) * memory.host.page;
  const bool cache_is_cause = memory.total() - cache < memory.budget;
  fail("{} needs {} ({} of weights, {} of cache for {} tokens, {} besides), but the memory budget is {}. {}", subject,
       format_bytes(memory.total()), format_bytes(memory.host.weights), format_bytes(cache), memory.limits.context,
       format_bytes(memory.host.scratch + memory.program), format_bytes(memory.budget),
       fmt::format(
           "{}{}, or raise {}.",
           cache_is_cause
               ? remedy("Lower -c, use -ctk q8_0 -ctv q8_0", "Lower 'context', use q8_0 as 'key_type' and 'value_type'")
           : memory.rank_name.empty() ? "Use a smaller model"
                                      : "Add ranks, change --tensor-split",
           memory.repacks() ? remedy(", run from the file with --no-repack", "") : "", remedy("--memory", "'memory'")));
}

void log_offload(const MemoryPlan& memory, const std::string& prefix) {
  const Offload& offload = memory.offload;
  const Offload& draft = memory.draft_offload;
  if (offload.uses_gpu()) log_info("{}Device{}: {}.", prefix, offload.gpus.size() > 1 ? "s" : "", offload.describe());
  if (draft.uses_gpu() || (offload.uses_gpu() && draft.layer_count > 0))
    log_info("{}The draft model runs on {}.", prefix, draft.uses_gpu() ? draft.describe() : "the CPU");
  if (memory.tower_gpu) log_info("{}The vision tower runs on {}.", prefix, memory.tower_gpu->name());
  for (const std::string& note : offload.notes) log_warning("{}{}", prefix, note);
}

}  // namespace samovar
