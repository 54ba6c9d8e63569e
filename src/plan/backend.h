// The interface of a back end, which runs a plan. It owns the weights in its own layout, and the bytes of all KV cache
// pages and recurrent states.
//
// Every back end is batch invariant: a position's logits depend on the tokens up to it and on nothing else, bit for
// bit.
#pragma once

#include <cstddef>
#include <functional>
#include <span>

#include "base/error.h"
#include "plan/plan.h"
#include "plan/step_batch.h"

namespace samovar {

// The most that a back end is ever asked for. It reserves memory for these limits once, so a step allocates nothing.
struct BackendLimits {
  // Tokens in a step: vLLM's max_num_batched_tokens, llama.cpp's n_ubatch. runtime/placement/memory_plan.cpp sets it.
  size_t rows = 256;
  size_t outputs = 64;  // of those, tokens that want logits
  size_t context = 0;   // slots of one sequence
  size_t pages = 0;     // these three count the pages of each Group
  size_t window_pages = 0;
  size_t states = 0;
  size_t draft_rows = 0;       // draft tokens in a step
  bool frees_windows = false;  // if not, KV caches with a sliding window use pages of Group::full

  Group group_of(const KvCache& kv_cache) const {
    return frees_windows && kv_cache.window ? Group::window : Group::full;
  }
};

// The memory that a back end needs, in bytes.
struct Footprint {
  size_t weights = 0;
  size_t scratch = 0;
  size_t output = 0;      // for each row of logits in a step
  PerGroup<size_t> page;  // for each page
  size_t mapped = 0;      // weights that are read from the mapped file, through the system's page cache
};

// How many logits of a row a back end keeps, if the step asks for only the top ones.
constexpr size_t kTopLogits = 128;

// [output][width], with rows `stride` floats apart. The outputs are in the order of the step's runs.
struct Logits {
  const float* first = nullptr;
  size_t stride = 0;
  size_t width = 0;
  // Set if a row has only its kTopLogits largest logits, in no order. These are their tokens, in the same layout. In a
  // tie the lower token is kept, and a logit that is not finite counts as the largest.
  const TokenId* tokens = nullptr;
  // With a prediction block, each output's hidden row. The rows are `hidden_stride` floats apart.
  const float* hidden = nullptr;
  size_t hidden_stride = 0;

  std::span<const float> operator[](size_t output) const { return {first + output * stride, width}; }
  TokenId token_at(size_t output, size_t index) const {
    return tokens != nullptr ? tokens[output * stride + index] : id_at<TokenId>(index);
  }
};

inline Pass pass_of(const StepBatch& batch) { return batch.hidden_rows.empty() ? Pass::model : Pass::draft; }

// What an Embed can look up for the run's token in `slot`, in the order of Embed::By.
inline std::array<size_t, 3> embedding_indices(const Run& run, size_t slot) {
  const TokenId token = run.tokens[slot - run.first_slot];
  return {is_media_token(token) ? 0 : index_of(token), run.position_of(slot)[index_of(Axis::time)],
          slot >= run.second_segment ? 1U : 0U};
}

// The media row of the run's `slot`, or null if the slot holds a token.
inline const float* media_row(const Plan& plan, const Run& run, size_t slot) {
  const MediaSpan* span = run.span_at(slot);
  if (span == nullptr) return nullptr;
  ensure(span->rows != nullptr, "a step has the rows of the media that it evaluates");
  return span->rows + (slot - span->first_slot) * plan.media_width;
}

// The end of the slots that the run's `slot` attends to. The causal mask ends them at the slot itself.
inline size_t visible_end(const ops::Attention& attention, const Run& run, size_t slot) {
  if (!attention.is_causal) return run.end_slot();
  const MediaSpan* span = attention.sees_whole_span ? run.span_at(slot) : nullptr;
  return span == nullptr ? slot + 1 : span->end_slot();
}

// The row that an Embed looks up for the run's token in `slot`. Empty if it is in another rank's shard.
inline std::optional<size_t> table_row(const Plan& plan, const ops::Embed& embed, const Run& run, size_t slot) {
  const size_t row = embedding_indices(run, slot)[index_of(embed.by)] - embed.first_row.value_or(0);
  if (row < plan[embed.table].rows) return row;
  ensure(embed.first_row.has_value(), "an embedding table has the row");
  return std::nullopt;
}

// Is called with each token's keys and values at the KV write, before they are converted to the cache's type. Calls do
// not overlap.
using KvWatcher = std::function<void(KvCacheId kv_cache, std::span<const float> keys, std::span<const float> values)>;

// A device has run out of memory, is lost or hangs. Any call but discard() may throw this, and then all later ones do.
class BackendFailure : public Error {
 public:
  using Error::Error;
};

class Backend {
 public:
  virtual ~Backend() = default;

  // Starts a step. What `batch` refers to must stay valid until wait() returns. The batch may have no runs.
  virtual void submit(const StepBatch& batch) = 0;

  // Waits for the step to finish. The logits stay valid until the next step starts.
  virtual Logits wait() = 0;

  // Between steps: the page's content is not needed any more, and its memory may go back to the system, at the
  // latest in the next step.
  virtual void discard(Group group, PageId page) = 0;

  // Between steps: a page as bytes, which only a back end of the same kind, plan and arithmetic can import. Slots from
  // `slot_count` on are blanked, since they may hold stale keys and values of another user's text.
  virtual size_t page_bytes(Group group) const = 0;
  virtual void export_page(Group group, PageId page, size_t slot_count, std::span<std::byte> bytes) = 0;
  virtual void import_page(Group group, PageId page, std::span<const std::byte> bytes) = 0;

  // A hint that these pages are exported next, in this order, so that a device can download them in one transfer.
  virtual void expect_exports(std::span<const GroupPage> /*pages*/) {}
};

}  // namespace samovar
