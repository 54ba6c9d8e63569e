// Divides the memory budget between weights, scratch buffers and the pool of KV pages, before anything is loaded. Each
// GPU has a budget of its own, and so has each further rank. A page spans all layers, so it takes memory from them all.
#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <optional>

#include "base/sizes.h"
#include "cache/cache_shape.h"
#include "runtime/placement/offload.h"

namespace samovar {

struct MemoryOptions {
  // In tokens. The default is the model's own context, or as much of it as fits.
  std::optional<size_t> context;
  // Whether a context beyond the model's position limit is lowered to that limit. If not, it is an error.
  bool caps_context = false;
  // Bounds on the default context. Without a lower bound, offloading leaves room for 8,192 tokens, and the context
  // shrinks to no less than 512.
  std::optional<size_t> shortest_default_context;
  size_t longest_default_context = SIZE_MAX;
  std::optional<uint64_t> budget;      // in bytes; default: the memory that is free
  uint64_t spare_cache = 8 * kGiB;     // the most bytes that the pool holds beyond one full context
  std::optional<size_t> max_contexts;  // caps the pool at this many contexts, for work that reuses no old prefix
  uint64_t buffers = 0;                // bytes reserved for a server's requests and the disk cache's queues
  uint64_t device_margin = 0;          // bytes to leave free on each GPU
  // How many models may be loaded at once. The spare cache does not grow a model past an even share of the budget.
  size_t max_models = 1;
  // The bytes that the process holds apart from its models. The default is its current resident memory.
  std::optional<uint64_t> program;
  size_t outputs = 1;       // the most rows of logits in a step
  size_t draft_tokens = 0;  // how many of those rows are for draft tokens
  size_t whole_span = 0;    // the most slots of a picture that one step must hold, beside the rows of logits
  size_t stages = 1;        // pipeline stages; the tokens in a step are multiplied by this

  // The context that the model gets if none is set and the memory suffices.
  size_t default_context(const Plan& plan) const { return std::min(plan.default_context(), longest_default_context); }
};

// The bytes that a model takes in one memory: the host's or a GPU's.
struct MemoryUse {
  uint64_t weights = 0;
  uint64_t scratch = 0;
  uint64_t page = 0;  // per unit of the pool, for whichever page group costs the most here

  uint64_t with(size_t pages) const { return weights + scratch + pages * page; }
};

struct GpuMemory {
  Gpu gpu;
  MemoryUse use;
};

// How much memory a model will take, and the limits that follow from it. Sizes are in bytes.
struct MemoryPlan {
  BackendLimits limits;
  CacheShape shape;
  Offload offload;
  Offload draft_offload;         // of the draft model, if there is one
  std::optional<Gpu> tower_gpu;  // empty if there is no vision tower, or if it runs on the CPU
  uint64_t budget = 0;
  uint64_t program = 0;  // what the process holds besides the model
  uint64_t weights = 0;  // weights and scratch are summed over the host and the GPUs
  uint64_t scratch = 0;
  uint64_t page = 0;                    // one full-attention page, summed over all ranks: the unit of the pool
  uint64_t mapped = 0;                  // weights that are read from the mapped file; not counted in total()
  MemoryUse host;                       // includes the GPUs that share the host's memory
  std::vector<GpuMemory> gpus;          // those of the model, and then those that only its draft model uses
  std::string rank_name;                // empty in a single process
  std::vector<MemoryPlan> other_ranks;  // set only on rank 0; all ranks have the same limits and shape
  // With tensor parallelism over the GPUs of one process: how each rank has placed its piece, and its share. The
  // sizes and limits above are then those of all ranks together, and `offload` only sums theirs up for reports.
  std::vector<MemoryPlan> gpu_ranks;
  std::vector<double> gpu_shares;

  bool repacks() const { return mapped == 0; }
  // The units of the pool that one sequence of `length` tokens needs, with its window pages and recurrent state.
  size_t pages_to_run(size_t length) const { return pages_for(length) + shape.resume_state_cost(length, limits.rows); }
  uint64_t context_cache() const { return pages_to_run(limits.context) * page; }
  uint64_t pool() const { return limits.pages * page; }
  // What the host or a GPU needs in order to hold one full context.
  uint64_t total() const { return program + host.with(pages_to_run(limits.context)); }
  uint64_t total_on(const GpuMemory& gpu) const { return gpu.use.with(pages_to_run(limits.context)); }
  // The host memory that the model takes once its pool is full, including mapped weights.
  uint64_t peak_host_bytes() const { return mapped + host.with(limits.pages); }
  MemoryUse use_on(const std::string& gpu_name) const;  // nothing if that GPU is not used
  MemoryUse use_of(const Footprint& footprint) const;   // under this plan's limits
  const GpuMemory* overfull_gpu() const;                // null if each GPU stays within its budget
  bool fits() const;
  // Whether the layers on GPUs fit. The host's budget counts only if a GPU shares the host's memory.
  bool suits_gpus() const;
  bool weights_fit() const;  // whether the weights fit on the host along with the shortest useful context
};

struct FootprintOnGpu {
  Gpu gpu;
  Footprint footprint;
};

// What the back ends report that they would take under given limits.
struct Footprints {
  Footprint cpu;
  std::vector<FootprintOnGpu> gpus;
  std::vector<Footprints> other_ranks;
};

using FootprintsOf = std::function<Footprints(const BackendLimits&)>;

// Chooses the context, the step size and the pool size. The caller sets the offloads, `program` and `other_ranks` in
// `memory`, and this fills in the rest. A step may have `step_factor` times the usual tokens. Throws for a context that
// the model cannot have. The result may exceed the budget.
MemoryPlan plan_memory(const Plan& plan, const MemoryOptions& options, MemoryPlan memory,
                       const FootprintsOf& footprints_of, size_t step_factor = 1);

// Throws unless the plan fits on every rank. The message gives the sizes and a remedy.
void require_fit(const MemoryPlan& memory);

// Logs the GPUs of the model and of its draft model, and the placement's warnings.
void log_offload(const MemoryPlan& memory, const std::string& prefix = "");

}  // namespace samovar
