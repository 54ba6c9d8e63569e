// What runs a plan. A back end owns the weights in its own form and the bytes of all cache pages.
//
// Every back end keeps one promise: a position's logits depend on the tokens up to it and on nothing else, bit for bit.
#pragma once

#include <cstddef>
#include <functional>
#include <span>

#include "base/error.h"
#include "plan/plan.h"
#include "plan/step_batch.h"

namespace samovar {

// The most that a back end is ever asked for. It reserves for these once, so that a step allocates nothing.
struct BackendLimits {
  size_t rows = 256;    // tokens in a step
  size_t outputs = 64;  // of those, tokens that want logits
  size_t context = 0;   // slots of one sequence
  size_t pages = 0;
  size_t window_pages = 0;
  size_t states = 0;
  size_t draft_rows = 0;
  bool frees_windows = false;  // if not, stores with a window are in the full group

  Group group_of(const KvCache& kv_cache) const {
    return frees_windows && kv_cache.window ? Group::window : Group::full;
  }
};

// In bytes.
struct Footprint {
  size_t weights = 0;
  size_t scratch = 0;
  size_t output = 0;  // for each row of logits in a step
  PerGroup<size_t> page;
  size_t mapped = 0;  // weights that stay in the file, and that the system keeps in memory as far as it can
};

// One row for each output of a step, in the order of its runs.
struct Logits {
  const float* first = nullptr;
  size_t stride = 0;
  size_t width = 0;

  std::span<const float> operator[](size_t output) const { return {first + output * stride, width}; }
};

// The row that an Embed looks up for the run's token in `slot`. Nothing if another rank's part of the table has it.
inline std::optional<size_t> table_row(const Plan& plan, const ops::Embed& embed, const Run& run, size_t slot) {
  const size_t segment = slot >= run.second_segment ? 1 : 0;
  const std::array rows{index_of(run.tokens[slot - run.first_slot]), slot + run.position_offset, segment};
  const size_t row = rows[index_of(embed.by)] - embed.first_row.value_or(0);
  if (row < plan[embed.table].rows) return row;
  ensure(embed.first_row.has_value(), "an embedding table has the row");
  return std::nullopt;
}

// Sees each token's keys and values on their way into a store, before they are rounded. Calls do not overlap.
using KvWatcher = std::function<void(KvCacheId kv_cache, std::span<const float> keys, std::span<const float> values)>;

// A device has run out of memory, or is lost. Any call but discard() may throw this, and then all later ones do.
class BackendFailure : public Error {
 public:
  using Error::Error;
};

class Backend {
 public:
  virtual ~Backend() = default;

  // Starts a step. What `batch` refers to must last until wait() returns. It may have no runs.
  virtual void submit(const StepBatch& batch) = 0;

  // Ends the step. The logits last until the next one starts.
  virtual Logits wait() = 0;

  // Between steps: the page's content is not needed any more, and its memory may go back to the system.
  virtual void discard(Group group, PageId page) = 0;

  // Between steps: a page as bytes, which only a back end of the same kind, plan and arithmetic can import. Slots from
  // `slot_count` on are blanked, since they may hold what is left of someone else's text.
  virtual size_t page_bytes(Group group) const = 0;
  virtual void export_page(Group group, PageId page, size_t slot_count, std::span<std::byte> bytes) = 0;
  virtual void import_page(Group group, PageId page, std::span<const std::byte> bytes) = 0;

  // These pages are exported next, in this order. A device can then send them together.
  virtual void expect_exports(std::span<const GroupPage> /*pages*/) {}
};

}  // namespace samovar
