#include "backends/cpu/attention_runner.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <numbers>

#include "base/sizes.h"

namespace samovar::cpu {
namespace {

constexpr size_t kAttentionTasksPerThread = 16;

size_t latent_page_bytes(size_t size) { return kPageTokens * padded_head(size) * sizeof(float); }

size_t visible_end(const ops::Attention& op, const StepRow& row) {
  return samovar::visible_end(op, *row.run, row.slot);
}

// Byte offsets in one thread's scratch.
struct ScratchLayout {
  explicit ScratchLayout(const Program& program)
      : scores(kMaxQueries * query_stride(program.head_size) * sizeof(float)),
        partials(scores + kMaxQueries * kScoreStride * sizeof(float)),
        totals(partials + kMaxQueries * partial_bytes(program.head_size)),
        widened(totals + kMaxQueries * partial_bytes(program.head_size)),
        latents(widened + widened_bytes(program.head_size)),
        size(latents + kSegmentPages * latent_page_bytes(program.latent_size)) {}

  size_t queries = 0;  // [query][query_stride()], prepared
  size_t scores;       // [query][kScoreStride]
  size_t partials;     // [query]: the PartialSoftmax of the current segment
  size_t totals;       // [query]: the PartialSoftmax of the segments so far
  size_t widened;      // SegmentRead::widened
  size_t latents;      // for MLA, the segment's values: [page][slot][padded head]
  size_t size;
};

// The scratch for split-K: enough for two tokens at the end of the context. A step with more tokens has enough blocks
// to keep the threads busy without splitting.
size_t split_partials_bytes(const Program& program, const BackendLimits& limits) {
  const size_t per_token =
      divide_up(limits.context, kSegmentSlots) * program.head_count * partial_bytes(program.head_size);
  return std::max(2 * per_token, kMiB);
}

}  // namespace

// One thread's attention for one query block.
class AttentionRunner::BlockAttention {
 public:
  BlockAttention(const AttentionRunner& runner, const AttentionStage& stage, const QueryBlock& block, size_t member)
      : workspace_(runner.workspace_),
        stage_(stage),
        block_(block),
        layout_(workspace_.program.kv_caches[index_of(stage.op.kv_cache)]),
        kv_cache_(layout_.kv_cache),
        offsets_(workspace_.program),
        scratch_(runner.scratch_.at(member * offsets_.size)),
        widen_from_(runner.widen_from_) {
    const size_t gqa_group_size = stage.op.head_count / kv_cache_.head_count;
    size_t row = block.first_query / gqa_group_size;
    size_t in_group = block.first_query % gqa_group_size;
    page_table_ = workspace_.rows[row].run->table(layout_.group).data();
    for (size_t i = 0; i < block.query_count; ++i) {
      const size_t slot = workspace_.rows[row].slot;
      queries_[i] = {row,
                     block.head * gqa_group_size + in_group,
                     {kv_cache_.first_visible(slot), visible_end(stage.op, workspace_.rows[row])}};
      const float* query = workspace_.row_of(stage.queries, row) + queries_[i].head * kv_cache_.keys.size;
      score_scales_[i] = layout_.keys.prepare_query(query, kv_cache_.keys, prepared(i)) * stage.op.scale *
                         std::numbers::log2e_v<float>;
      if (++in_group == gqa_group_size) {
        in_group = 0;
        ++row;
      }
    }
  }

  std::byte* own_partials() const { return scratch_ + offsets_.partials; }

  // Attends to one segment: Q * K, softmax, P * V. Sets partials[query] for the queries that see any of its slots.
  void compute_partials(size_t segment, std::byte* partials) const {
    const size_t start = segment * kSegmentSlots;
    const auto [first, end] = queries_in(segment);
    std::array<SlotRange, kMaxQueries> ranges;
    for (size_t i = first; i < end; ++i) {
      const SlotRange visible = queries_[i].visible;
      ranges[i] = {std::max(visible.begin, start) - start, std::min(visible.end - start, kSegmentSlots)};
    }
    const SlotRange span{ranges[first].begin, ranges[end - 1].end};

    // For prefetching: the keys are read first, then the values, and then the next segment's keys.
    const HeadPages keys = head_pages_of(segment, layout_.key_offset(block_.head));
    const HeadPages values =
        kv_cache_.is_latent ? as_values(keys, span) : head_pages_of(segment, layout_.value_offset(block_.head));
    const HeadPages next_keys = head_pages_of(segment + 1, layout_.key_offset(block_.head));

    const size_t count = end - first;
    const SegmentRead key_read{keys.data(), kv_cache_.keys.size,          span,         &ranges[first],
                               count,       widened(layout_.keys, count), values.data()};
    const size_t value_size = kv_cache_.is_latent ? padded_head(kv_cache_.values.size) : kv_cache_.values.size;
    const SegmentRead value_read{
        values.data(), value_size, span, &ranges[first], count, widened(layout_.values, count), next_keys.data()};
    auto* scores = reinterpret_cast<float*>(scratch_ + offsets_.scores);
    partials += first * partial_bytes(kv_cache_.values.size);
    layout_.keys.score_keys(key_read, prepared(first), scores);
    workspace_.kernels.softmax(value_read, &score_scales_[first], scores, partials);
    layout_.values.sum_values(value_read, scores, partials);
  }

  // Merges a segment's partials into the totals. Call this for each of the block's segments in order.
  void merge(size_t segment, const std::byte* partials) const {
    const size_t bytes = partial_bytes(kv_cache_.values.size);
    const auto [first, end] = queries_in(segment);
    for (size_t i = first; i < end; ++i) {
      if (queries_[i].visible.begin / kSegmentSlots == segment) {
        std::memcpy(&total(i), partials + i * bytes, bytes);
      } else {
        workspace_.kernels.merge(total(i), *reinterpret_cast<const PartialSoftmax*>(partials + i * bytes),
                                 kv_cache_.values.size);
      }
    }
  }

  void finalize() const {
    for (size_t i = 0; i < block_.query_count; ++i) {
      float* out = workspace_.row_of(stage_.out, queries_[i].row) + queries_[i].head * kv_cache_.values.size;
      if (stage_.sinks) {
        const float sink = workspace_.constant(stage_.sinks)[queries_[i].head] * std::numbers::log2e_v<float>;
        total(i).exp_sum += std::exp2(sink - total(i).max_score);
      }
      layout_.values.finalize(total(i), kv_cache_.values, out);
    }
  }

 private:
  struct Query {
    size_t row;
    size_t head;
    SlotRange visible;
  };

  using HeadPages = std::array<const std::byte*, kSegmentPages>;

  // Looks up a segment's head pages in the page table. A page that no query sees may not be allocated, so the nearest
  // visible page takes its place.
  HeadPages head_pages_of(size_t segment, size_t offset) const {
    const size_t first = queries_[0].visible.begin / kPageTokens;
    const size_t last = (queries_[block_.query_count - 1].visible.end - 1) / kPageTokens;
    HeadPages head_pages;
    for (size_t i = 0; i < kSegmentPages; ++i) {
      head_pages[i] =
          workspace_.page(layout_.group, page_table_[std::clamp(segment * kSegmentPages + i, first, last)]) + offset;
    }
    return head_pages;
  }

  // MLA stores only keys. This transposes them into scratch, in the layout of values.
  HeadPages as_values(const HeadPages& keys, SlotRange span) const {
    HeadPages values;
    for (size_t i = 0; i < kSegmentPages; ++i) {
      std::byte* head_page = scratch_ + offsets_.latents + i * latent_page_bytes(kv_cache_.keys.size);
      if (i >= span.begin / kPageTokens && i * kPageTokens < span.end) {
        layout_.keys.keys_as_values(keys[i], kv_cache_.keys.size, reinterpret_cast<float*>(head_page));
      }
      values[i] = head_page;
    }
    return values;
  }

  // The range of queries that see any of the segment. Queries are ordered by slot, so these are consecutive.
  std::pair<size_t, size_t> queries_in(size_t segment) const {
    size_t first = 0;
    size_t end = block_.query_count;
    while (queries_[first].visible.end <= segment * kSegmentSlots) ++first;
    while (queries_[end - 1].visible.begin >= (segment + 1) * kSegmentSlots) --end;
    return {first, end};
  }

  float* prepared(size_t query) const {
    return reinterpret_cast<float*>(scratch_ + offsets_.queries) + query * query_stride(kv_cache_.keys.size);
  }

  PartialSoftmax& total(size_t query) const {
    return *reinterpret_cast<PartialSoftmax*>(scratch_ + offsets_.totals +
                                              query * partial_bytes(kv_cache_.values.size));
  }

  // The batch-size switch: returns scratch for widening if there are enough queries to pay for it, or else null.
  std::byte* widened(const KvCacheKernels& kernels, size_t query_count) const {
    return query_count >= widen_from_.value_or(kernels.widen_from) ? scratch_ + offsets_.widened : nullptr;
  }

  const Workspace& workspace_;
  const AttentionStage& stage_;
  const QueryBlock& block_;
  const PageLayout& layout_;
  const KvCache& kv_cache_;
  const ScratchLayout offsets_;
  std::byte* scratch_;
  std::optional<size_t> widen_from_;
  const PageId* page_table_;
  std::array<Query, kMaxQueries> queries_;
  std::array<float, kMaxQueries> score_scales_;  // what turns each query's scores into exponents of 2
};

size_t AttentionRunner::scratch_bytes(const Program& program, const BackendLimits& limits, size_t thread_count) {
  return thread_count * ScratchLayout(program).size + split_partials_bytes(program, limits);
}

AttentionRunner::AttentionRunner(const Workspace& workspace, std::optional<size_t> widen_from)
    : workspace_(workspace),
      widen_from_(widen_from),
      scratch_(scratch_bytes(workspace.program, workspace.limits, workspace.thread_count)),
      tasks_left_(workspace.limits.rows * workspace.program.head_count) {
  blocks_.reserve(tasks_left_.size());
  tasks_.reserve(tasks_left_.size() + kAttentionTasksPerThread * workspace.thread_count);
}

void AttentionRunner::list_blocks(const AttentionStage& stage) {
  const KvCache& kv_cache = workspace_.plan[stage.op.kv_cache];
  const size_t gqa_group_size = stage.op.head_count / kv_cache.head_count;
  blocks_.clear();
  for (size_t head = 0; head < kv_cache.head_count; ++head) {
    size_t end = 0;
    for (const Run& run : workspace_.runs) {
      end += run.tokens.size() * gqa_group_size;
      const size_t wanted = stage.rows == Rows::all ? run.tokens.size() : run.output_count;
      for (size_t first = end - wanted * gqa_group_size; first < end; first += kMaxQueries) {
        const size_t count = std::min(kMaxQueries, end - first);
        const size_t first_slot = kv_cache.first_visible(workspace_.rows[first / gqa_group_size].slot);
        const size_t last_slot = visible_end(stage.op, workspace_.rows[(first + count - 1) / gqa_group_size]) - 1;
        blocks_.push_back({head, first, count, {first_slot / kSegmentSlots, last_slot / kSegmentSlots + 1}});
      }
    }
  }
}

// Makes tasks of similar cost, measured in partials (queries times segments). A block that is worth several tasks gets
// split-K, as long as its partials fit the scratch.
Work AttentionRunner::begin(const AttentionStage& stage) {
  list_blocks(stage);
  const auto partial_count = [](const QueryBlock& block) {
    return (block.segments.end - block.segments.begin) * block.query_count;
  };
  size_t all_partials = 0;
  for (const QueryBlock& block : blocks_) all_partials += partial_count(block);
  const size_t task_size =
      divide_up(all_partials, workspace_.thread_count == 1 ? 1 : kAttentionTasksPerThread * workspace_.thread_count);

  size_t scratch_used = workspace_.thread_count * ScratchLayout(workspace_.program).size;
  const size_t scratch_end = scratch_bytes(workspace_.program, workspace_.limits, workspace_.thread_count);
  tasks_.clear();
  for (size_t index = 0; index < blocks_.size(); ++index) {
    QueryBlock& block = blocks_[index];
    const size_t segments = block.segments.end - block.segments.begin;
    const size_t bytes = partial_count(block) * partial_bytes(workspace_.plan[stage.op.kv_cache].values.size);
    const size_t parts =
        scratch_used + bytes > scratch_end ? 1 : std::clamp<size_t>(partial_count(block) / task_size, 1, segments);
    if (parts > 1) {
      block.split_partials = scratch_.at(scratch_used);
      scratch_used += bytes;
      tasks_left_[index].store(parts, std::memory_order_relaxed);
    }
    const auto bound = [&](size_t part) { return block.segments.begin + segments * part / parts; };
    for (size_t part = 0; part < parts; ++part) tasks_.push_back({index, {bound(part), bound(part + 1)}});
  }
  return {tasks_.size(), tasks_.size() <= 1};
}

void AttentionRunner::run(const AttentionStage& stage, size_t member, size_t task) {
  const auto [index, segments] = tasks_[task];
  const QueryBlock& block = blocks_[index];
  const BlockAttention attention(*this, stage, block, member);
  if (block.split_partials == nullptr) {
    for (size_t segment = segments.begin; segment < segments.end; ++segment) {
      attention.compute_partials(segment, attention.own_partials());
      attention.merge(segment, attention.own_partials());
    }
    return attention.finalize();
  }
  const size_t segment_bytes = block.query_count * partial_bytes(workspace_.plan[stage.op.kv_cache].values.size);
  const auto partials_of = [&](size_t segment) {
    return block.split_partials + (segment - block.segments.begin) * segment_bytes;
  };
  for (size_t segment = segments.begin; segment < segments.end; ++segment)
    attention.compute_partials(segment, partials_of(segment));
  if (tasks_left_[index].fetch_sub(1, std::memory_order_acq_rel) > 1) return;
  for (size_t segment = block.segments.begin; segment < block.segments.end; ++segment)
    attention.merge(segment, partials_of(segment));
  attention.finalize();
}

}  // namespace samovar::cpu
