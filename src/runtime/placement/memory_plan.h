// Divides one budget between weights, scratch and cache pages, before anything is loaded. A GPU has a second budget,
// and each page lies partly in both. So it is with further ranks.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>

#include "base/sizes.h"
#include "cache/cache_shape.h"
#include "runtime/placement/offload.h"

namespace samovar {

struct MemoryOptions {
  std::optional<size_t> context;  // without it, the model's own, or what fits
  bool caps_context = false;      // at the positions that the model has, where it would otherwise be refused
  std::optional<size_t> shortest_default_context;  // without it, a GPU holds 8,192 tokens, and the CPU at least 512
  size_t longest_default_context = SIZE_MAX;
  std::optional<uint64_t> budget;       // without it, what is free
  uint64_t spare_cache = 8 * kGiB;      // the most that the pool holds beyond one context
  std::optional<size_t> most_contexts;  // a further limit on the pool, for work that never returns to an old text
  uint64_t buffers = 0;                 // for a server's requests, and pages on their way to and from the disk
  uint64_t device_margin = 0;           // to leave free on a GPU
  size_t sharers = 1;                   // models that may be loaded at once; a spare cache stays within an even share
  std::optional<uint64_t> program;      // what the process holds besides its models; without it, all that it holds now
  size_t outputs = 1;                   // rows of logits that a step may give
  size_t draft_tokens = 0;              // of those, for guessed tokens
  size_t stages = 1;  // ranks that a step's chunks pass through in turn; a step is so many times as large
};

// What one memory holds of a model, in bytes.
struct MemoryUse {
  uint64_t weights = 0;
  uint64_t scratch = 0;
  uint64_t page = 0;  // the most for each unit of the pool, whichever group takes it

  uint64_t with(size_t pages) const { return weights + scratch + pages * page; }
};

// In bytes.
struct MemoryPlan {
  BackendLimits limits;
  CacheShape shape;
  Offload offload;
  uint64_t budget = 0;
  uint64_t program = 0;  // what the process holds besides the model
  uint64_t weights = 0;  // these two count both memories
  uint64_t scratch = 0;
  uint64_t page = 0;    // of the full group, on all ranks: the unit of the pool
  uint64_t mapped = 0;  // weights that stay in the file. They are no part of the total.
  MemoryUse host;       // with the device's, if that has no memory of its own
  MemoryUse device;
  std::string rank_name;                // empty in a single process
  std::vector<MemoryPlan> other_ranks;  // on rank 0; they have the same limits and shape

  bool repacks() const { return mapped == 0; }
  size_t pages_to_run(size_t length) const { return pages_for(length) + shape.resume_state_cost(length, limits.rows); }
  uint64_t context_cache() const { return pages_to_run(limits.context) * page; }
  uint64_t pool() const { return limits.pages * page; }
  // These two are with one full context.
  uint64_t total() const { return program + host.with(pages_to_run(limits.context)); }
  uint64_t device_total() const { return device.with(pages_to_run(limits.context)); }
  uint64_t most_held() const { return mapped + host.with(limits.pages); }
  bool fits_device() const { return device_total() <= offload.budget; }
  bool fits() const;
  bool weights_fit() const;  // beside the shortest useful context
};

struct Footprints {
  Footprint cpu;
  Footprint device;
  std::vector<Footprints> other_ranks;
};

using FootprintsOf = std::function<Footprints(const BackendLimits&)>;

// Completes `memory`, which has its offload, program and other ranks. The result may not fit; require_fit() says why.
// Throws for a context that the model cannot have. A step may have `step_factor` times the usual tokens.
MemoryPlan plan_memory(const Plan& plan, const MemoryOptions& options, MemoryPlan memory,
                       const FootprintsOf& footprints_of, size_t step_factor = 1);

void require_fit(const MemoryPlan& memory);

}  // namespace samovar
