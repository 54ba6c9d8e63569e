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

size_t latent_sheet_bytes(size_t size) { return kPageTokens * padded_head(size) * sizeof(float); }

// The end of the slots that a row sees.
size_t end_of_sight(const ops::Attention& op, const StepRow& row) {
  return op.is_causal ? row.slot + 1 : row.run->end_slot();
}

// One member's scratch, as offsets.
struct MemberLayout {
  explicit MemberLayout(const Program& program)
      : scores(kMostQueries * padded_head(program.head_size) * sizeof(float)),
        partials(scores + kMostQueries * kScoreStride * sizeof(float)),
        totals(partials + kMostQueries * partial_bytes(program.head_size)),
        widened(totals + kMostQueries * partial_bytes(program.head_size)),
        latents(widened + widened_bytes(program.head_size)),
        size(latents + kSegmentPages * latent_sheet_bytes(program.latent_size)) {}

  size_t queries = 0;
  size_t scores;
  size_t partials;
  size_t totals;
  size_t widened;
  size_t latents;
  size_t size;
};

// Enough to split two tokens at the end of the context. More tokens than that make enough blocks as they are.
size_t kept_bytes(const Program& program, const BackendLimits& limits) {
  const size_t per_token =
      divide_up(limits.context, kSegmentSlots) * program.head_count * partial_bytes(program.head_size);
  return std::max(2 * per_token, kMiB);
}

}  // namespace

// One member's work on one block.
class AttentionRunner::BlockReader {
 public:
  BlockReader(const AttentionRunner& runner, const AttendStage& stage, const Block& block, size_t member)
      : space_(runner.space_),
        stage_(stage),
        block_(block),
        layout_(space_.program.kv_caches[index_of(stage.op.kv_cache)]),
        store_(layout_.kv_cache),
        offsets_(space_.program),
        scratch_(runner.scratch_.at(member * offsets_.size)),
        widen_from_(runner.widen_from_) {
    const size_t group = stage.op.head_count / store_.head_count;
    size_t row = block.first_query / group;
    size_t in_group = block.first_query % group;
    page_table_ = space_.rows[row].run->table(layout_.group).data();
    for (size_t i = 0; i < block.query_count; ++i) {
      const size_t slot = space_.rows[row].slot;
      queries_[i] = {
          row, block.head * group + in_group, {store_.first_visible(slot), end_of_sight(stage.op, space_.rows[row])}};
      const float* query = space_.row_of(stage.queries, row) + queries_[i].head * store_.keys.size;
      units_[i] =
          layout_.keys.prepare_query(query, store_.keys, prepared(i)) * stage.op.scale * std::numbers::log2e_v<float>;
      if (++in_group == group) in_group = 0, ++row;
    }
  }

  std::byte* own_partials() const { return scratch_ + offsets_.partials; }

  // Sets partials[query] for the queries that see some of the segment.
  void read(size_t segment, std::byte* partials) const {
    const size_t start = segment * kSegmentSlots;
    const auto [first, end] = queries_in(segment);
    std::array<SlotRange, kMostQueries> ranges;
    for (size_t i = first; i < end; ++i) {
      const SlotRange seen = queries_[i].seen;
      ranges[i] = {std::max(seen.begin, start) - start, std::min(seen.end - start, kSegmentSlots)};
    }
    const SlotRange span{ranges[first].begin, ranges[end - 1].end};

    // After its keys come the segment's values, and then the next segment's keys.
    const Sheets keys = sheets_of(segment, layout_.key_offset(block_.head));
    const Sheets values =
        store_.is_latent ? as_values(keys, span) : sheets_of(segment, layout_.value_offset(block_.head));
    const Sheets next_keys = sheets_of(segment + 1, layout_.key_offset(block_.head));

    const size_t count = end - first;
    const SegmentRead key_read{
        keys.data(), store_.keys.size, span, &ranges[first], count, widened(layout_.keys, count), values.data()};
    const size_t value_size = store_.is_latent ? padded_head(store_.values.size) : store_.values.size;
    const SegmentRead value_read{
        values.data(), value_size, span, &ranges[first], count, widened(layout_.values, count), next_keys.data()};
    auto* scores = reinterpret_cast<float*>(scratch_ + offsets_.scores);
    partials += first * partial_bytes(store_.values.size);
    layout_.keys.score(key_read, prepared(first), scores);
    space_.kernels.softmax(value_read, &units_[first], scores, partials);
    layout_.values.mix(value_read, scores, partials);
  }

  // Call this for each of the block's segments in turn.
  void merge(size_t segment, const std::byte* partials) const {
    const size_t bytes = partial_bytes(store_.values.size);
    const auto [first, end] = queries_in(segment);
    for (size_t i = first; i < end; ++i) {
      if (queries_[i].seen.begin / kSegmentSlots == segment) {
        std::memcpy(&total(i), partials + i * bytes, bytes);
      } else {
        space_.kernels.merge(total(i), *reinterpret_cast<const Partial*>(partials + i * bytes), store_.values.size);
      }
    }
  }

  void conclude() const {
    for (size_t i = 0; i < block_.query_count; ++i) {
      float* out = space_.row_of(stage_.out, queries_[i].row) + queries_[i].head * store_.values.size;
      if (stage_.sinks) {
        const float sink = space_.constant(stage_.sinks)[queries_[i].head] * std::numbers::log2e_v<float>;
        total(i).weight += std::exp2(sink - total(i).largest);
      }
      layout_.values.conclude(total(i), store_.values, out);
    }
  }

 private:
  struct Query {
    size_t row;
    size_t head;
    SlotRange seen;
  };

  using Sheets = std::array<const std::byte*, kSegmentPages>;

  // A page that no query sees is stood in for by the nearest one that some query does.
  Sheets sheets_of(size_t segment, size_t offset) const {
    const size_t first = queries_[0].seen.begin / kPageTokens;
    const size_t last = (queries_[block_.query_count - 1].seen.end - 1) / kPageTokens;
    Sheets sheets;
    for (size_t i = 0; i < kSegmentPages; ++i) {
      sheets[i] =
          space_.page(layout_.group, page_table_[std::clamp(segment * kSegmentPages + i, first, last)]) + offset;
    }
    return sheets;
  }

  Sheets as_values(const Sheets& keys, SlotRange span) const {
    Sheets values;
    for (size_t i = 0; i < kSegmentPages; ++i) {
      std::byte* sheet = scratch_ + offsets_.latents + i * latent_sheet_bytes(store_.keys.size);
      if (i >= span.begin / kPageTokens && i * kPageTokens < span.end) {
        layout_.keys.keys_as_values(keys[i], store_.keys.size, reinterpret_cast<float*>(sheet));
      }
      values[i] = sheet;
    }
    return values;
  }

  // Queries are in the order of their slots, so those that see a segment are neighbours.
  std::pair<size_t, size_t> queries_in(size_t segment) const {
    size_t first = 0;
    size_t end = block_.query_count;
    while (queries_[first].seen.end <= segment * kSegmentSlots) ++first;
    while (queries_[end - 1].seen.begin >= (segment + 1) * kSegmentSlots) --end;
    return {first, end};
  }

  float* prepared(size_t query) const {
    return reinterpret_cast<float*>(scratch_ + offsets_.queries) + query * padded_head(store_.keys.size);
  }

  Partial& total(size_t query) const {
    return *reinterpret_cast<Partial*>(scratch_ + offsets_.totals + query * partial_bytes(store_.values.size));
  }

  // The batch-size switch.
  std::byte* widened(const CacheKernels& kernels, size_t query_count) const {
    return query_count >= widen_from_.value_or(kernels.widen_from) ? scratch_ + offsets_.widened : nullptr;
  }

  const Workspace& space_;
  const AttendStage& stage_;
  const Block& block_;
  const StoreLayout& layout_;
  const KvCache& store_;
  const MemberLayout offsets_;
  std::byte* scratch_;
  std::optional<size_t> widen_from_;
  const PageId* page_table_;
  std::array<Query, kMostQueries> queries_;
  std::array<float, kMostQueries> units_;  // what turns a query's scores into exponents of 2
};

size_t AttentionRunner::scratch_bytes(const Program& program, const BackendLimits& limits, size_t thread_count) {
  return thread_count * MemberLayout(program).size + kept_bytes(program, limits);
}

AttentionRunner::AttentionRunner(const Workspace& workspace, std::optional<size_t> widen_from)
    : space_(workspace),
      widen_from_(widen_from),
      scratch_(scratch_bytes(workspace.program, workspace.limits, workspace.thread_count)),
      tasks_left_(workspace.limits.rows * workspace.program.head_count) {
  blocks_.reserve(tasks_left_.size());
  tasks_.reserve(tasks_left_.size() + kAttentionTasksPerThread * workspace.thread_count);
}

void AttentionRunner::list_blocks(const AttendStage& stage) {
  const KvCache& kv_cache = space_.plan[stage.op.kv_cache];
  const size_t group = stage.op.head_count / kv_cache.head_count;
  blocks_.clear();
  for (size_t head = 0; head < kv_cache.head_count; ++head) {
    size_t end = 0;
    for (const Run& run : space_.runs) {
      end += run.tokens.size() * group;
      const size_t wanted = stage.rows == Rows::all ? run.tokens.size() : run.output_count;
      for (size_t first = end - wanted * group; first < end; first += kMostQueries) {
        const size_t count = std::min(kMostQueries, end - first);
        const size_t first_slot = kv_cache.first_visible(space_.rows[first / group].slot);
        const size_t last_slot = end_of_sight(stage.op, space_.rows[(first + count - 1) / group]) - 1;
        blocks_.push_back({head, first, count, {first_slot / kSegmentSlots, last_slot / kSegmentSlots + 1}});
      }
    }
  }
}

Work AttentionRunner::begin(const AttendStage& stage) {
  list_blocks(stage);
  const auto partial_count = [](const Block& block) {
    return (block.segments.end - block.segments.begin) * block.query_count;
  };
  size_t all_partials = 0;
  for (const Block& block : blocks_) all_partials += partial_count(block);
  const size_t task_size =
      divide_up(all_partials, space_.thread_count == 1 ? 1 : kAttentionTasksPerThread * space_.thread_count);

  size_t kept = space_.thread_count * MemberLayout(space_.program).size;
  const size_t kept_end = scratch_bytes(space_.program, space_.limits, space_.thread_count);
  tasks_.clear();
  for (size_t index = 0; index < blocks_.size(); ++index) {
    Block& block = blocks_[index];
    const size_t segments = block.segments.end - block.segments.begin;
    const size_t bytes = partial_count(block) * partial_bytes(space_.plan[stage.op.kv_cache].values.size);
    const size_t parts =
        kept + bytes > kept_end ? 1 : std::clamp<size_t>(partial_count(block) / task_size, 1, segments);
    if (parts > 1) {
      block.kept = scratch_.at(std::exchange(kept, kept + bytes));
      tasks_left_[index].store(parts, std::memory_order_relaxed);
    }
    const auto bound = [&](size_t part) { return block.segments.begin + segments * part / parts; };
    for (size_t part = 0; part < parts; ++part) tasks_.push_back({index, {bound(part), bound(part + 1)}});
  }
  return {tasks_.size(), tasks_.size() <= 1};
}

void AttentionRunner::run(const AttendStage& stage, size_t member, size_t task) {
  const auto [index, segments] = tasks_[task];
  const Block& block = blocks_[index];
  const BlockReader reader(*this, stage, block, member);
  if (block.kept == nullptr) {
    for (size_t segment = segments.begin; segment < segments.end; ++segment) {
      reader.read(segment, reader.own_partials());
      reader.merge(segment, reader.own_partials());
    }
    return reader.conclude();
  }
  const size_t segment_bytes = block.query_count * partial_bytes(space_.plan[stage.op.kv_cache].values.size);
  const auto kept = [&](size_t segment) { return block.kept + (segment - block.segments.begin) * segment_bytes; };
  for (size_t segment = segments.begin; segment < segments.end; ++segment) reader.read(segment, kept(segment));
  if (tasks_left_[index].fetch_sub(1, std::memory_order_acq_rel) > 1) return;
  for (size_t segment = block.segments.begin; segment < block.segments.end; ++segment)
    reader.merge(segment, kept(segment));
  reader.conclude();
}

}  // namespace samovar::cpu
