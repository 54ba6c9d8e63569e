// Lowers ops::KvWrite and ops::Attention. Attention is flash attention over the paged KV cache, followed by a merge
// kernel. Prefill runs take one launch. Decode runs are split-K, and take as many passes as their partials need room.
#include <algorithm>
#include <numbers>

#include "backends/gpu/kernels.h"
#include "backends/gpu/step_tables.h"

namespace samovar::gpu {
namespace {

constexpr size_t kMaxPassSegments = 2048;

// Returns the queries' buffer and head size. For an integer cache, it first adds a kernel that rotates them like the
// keys.
std::pair<BufferId, uint> prepared_queries(Builder& builder, const PageLayout& keys, size_t head_count) {
  if (keys.type < kCacheQ8) return {builder.input(), keys.size};
  const BufferId rotated = builder.temporary_rows(head_count * keys.padded_size).floats;
  const KernelId kernel = builder.kernel({"rotate_queries"}, {written(rotated), {builder.input()}});
  const RotateArguments arguments{builder.count_index(), narrow(head_count), keys.size, keys.padded_size};
  builder.stage([=](const StepShape& step) {
    const size_t rows = step.counts[arguments.count_index];
    return Launches{{kernel,
                     arguments,
                     {head_count, rows},
                     moving(2 * rows * float_row_bytes(head_count * arguments.padded_size))}};
  });
  return {rotated, keys.padded_size};
}

uint reach_of(const ops::Attention& attention) {
  if (!attention.is_causal) return kToRunEnd;
  return attention.sees_whole_span ? kToSpanEnd : kToOwnSlot;
}

struct AttentionKernel {
  KernelId kernel;
  size_t queries;  // in each workgroup
  bool rereads_queries;
  size_t value_parts;
};

struct AttentionStage {
  AttentionKernel decode_few;   // for decode runs, if every tile's queries fit two of its workgroups
  AttentionKernel decode_many;  // for other decode runs, such as tokens with many drafts
  AttentionKernel prefill;
  KernelId merge;
  AttentionArguments attention_arguments;
  MergeArguments merge_arguments;
  size_t segment_length;
  size_t partial_rows;  // capacity of the buffer of partials, in rows times segments
  size_t result_bytes;  // of each row

  // A partial is a head's weighted sum of values, with its maximum score and its softmax denominator.
  size_t partial_bytes() const { return (attention_arguments.values.padded_size + 4) * sizeof(float); }

  // The work is that of `rows` tokens that each attend to `slots` slots.
  Launch launch_for(const AttentionKernel& chosen, AttentionArguments arguments, const StepShape& step,
                    size_t tile_tokens, size_t rows, size_t slots) const {
    const size_t kv_heads = arguments.mask.head_count / arguments.gqa_ratio;
    arguments.workgroups_per_tile = narrow(divide_up(tile_tokens * arguments.gqa_ratio, chosen.queries));
    const Grid grid{kv_heads * arguments.workgroups_per_tile * chosen.value_parts,
                    step.counts[arguments.tile_count_index], arguments.mask.segment_count};
    const size_t queries = rows * arguments.mask.head_count;
    const size_t readers = kv_heads * std::min(grid.y, rows) *
                           divide_up(std::min(tile_tokens, rows) * arguments.gqa_ratio, chosen.queries);
    const size_t query_reads = chosen.rereads_queries ? divide_up(slots, segment_length) : grid.z;
    const size_t bytes =
        readers * slots * (chosen.value_parts * head_bytes(arguments.keys) + head_bytes(arguments.values)) +
        queries * (query_reads * arguments.query_size * sizeof(float) + grid.z * partial_bytes());
    const size_t multiplications = queries * slots * (chosen.value_parts * arguments.keys.size + arguments.values.size);
    return {chosen.kernel, arguments, grid, {static_cast<double>(bytes), static_cast<double>(multiplications)}};
  }

  Launches operator()(const StepShape& step) const {
    const size_t rows = step.counts[attention_arguments.count_index];
    if (rows == 0) return {};
    const size_t window = attention_arguments.mask.window;
    AttentionArguments pass = attention_arguments;
    pass.tile_count_index = kPrefillTiles;
    pass.mask.segment_count = 1;
    const size_t ahead = step.has_media && pass.mask.reach == kToSpanEnd ? step.counts[kAllRows] : kTileTokens;
    Launches launches{launch_for(prefill, pass, step, kTileTokens, rows, std::min(step.slots, window + ahead))};

    // For decode runs, each pass takes as many segments as the buffer of partials has room for.
    const size_t decode_rows = step.counts[kDecodeRows];
    const size_t in_window = divide_up(window + decode_rows, segment_length) + 1;
    const size_t segments = decode_rows == 0 ? 1 : std::min(divide_up(step.slots, segment_length), in_window);
    const size_t per_pass =
        std::clamp<size_t>(partial_rows / std::max<size_t>(decode_rows, 1), 1, std::min(segments, kMaxPassSegments));
    const bool has_few_queries = step.decode_tokens * attention_arguments.gqa_ratio <= 2 * decode_few.queries;
    pass.tile_count_index = kDecodeTiles;
    pass.mask.segment_count = narrow(per_pass);
    MergeArguments merge_pass = merge_arguments;
    const size_t merged_partials = (decode_rows * per_pass + rows - std::min(rows, decode_rows)) * pass.mask.head_count;
    for (size_t first = 0; first < segments; first += per_pass) {
      pass.mask.first_segment = narrow(first);
      launches.push_back(launch_for(has_few_queries ? decode_few : decode_many, pass, step, step.decode_tokens,
                                    decode_rows,
                                    std::min(step.slots, std::min(per_pass, segments - first) * segment_length)));
      merge_pass.mask = pass.mask;
      merge_pass.is_last_pass = flag(first + per_pass >= segments);
      launches.emplace_back(merge, merge_pass, Grid{pass.mask.head_count, rows},
                            moving(merged_partials * partial_bytes() + rows * result_bytes));
    }
    return launches;
  }
};

}  // namespace

void add_stages(Builder& builder, const ops::KvWrite& kv_write, const ops::Rope* rope) {
  const KvCacheLayout& layout = builder.program.kv_caches[index_of(kv_write.kv_cache)].value();
  const KvCache& kv_cache = builder.plan[kv_write.kv_cache];
  if (builder.program.buffers[index_of(BufferId::page_tables)].bytes > builder.options.device.largest_binding)
    builder.mark_unsupported(fmt::format("a context of {} tokens has too many pages", builder.limits.context));
  const KvWriteArguments arguments{
      .layouts = {layout.keys, layout.values},
      .head_count = narrow(layout.head_count),
      .group = narrow(index_of(layout.group)),
      .rope_pairs = narrow(rope != nullptr ? builder.plan[rope->table].frequencies.size() : 0),
      .keeps_finite = flag(builder.kernels.needs_finite_values(kv_cache, builder.options.device))};
  const size_t head_size = std::max(layout.keys.padded_size, layout.values.padded_size);
  const KernelId kernel =
      builder.kernel({"kv_write", {narrow(divide_up(head_size, 32)), layout.keys.type, layout.values.type}},
                     {{builder.input(0)},
                      {rope != nullptr ? builder.next_input(1) : builder.input(1)},
                      {BufferId::rows},
                      {BufferId::page_tables},
                      {rope != nullptr ? builder.angles(rope->table) : BufferId::nothing},
                      written(BufferId::pages)});
  const size_t sides = kv_cache.is_latent ? 1 : 2;
  const size_t row_bytes = layout.head_count * sides * (2 * head_size * sizeof(float) + head_bytes(layout.keys));
  builder.stage([=](const StepShape& step) {
    const size_t rows = step.counts[kAllRows];
    return Launches{{kernel, arguments, {arguments.head_count, rows, sides}, moving(rows * row_bytes)}};
  });
}

void add_stages(Builder& builder, const ops::Attention& attention) {
  const KvCacheLayout& layout = builder.program.kv_caches[index_of(attention.kv_cache)].value();
  const KvCache& kv_cache = builder.plan[attention.kv_cache];
  const size_t context = builder.limits.context;
  const uint gqa_ratio = narrow(attention.head_count / layout.head_count);
  const AttentionPipelines pipelines = builder.kernels.attention(kv_cache, layout, gqa_ratio, builder.options.device);
  const auto [queries, query_size] = prepared_queries(builder, layout.keys, attention.head_count);

  const size_t row_bytes = attention.head_count * (layout.values.padded_size + 4) * sizeof(float);
  const size_t step_rows = builder.limits.rows;
  const size_t partial_rows = std::clamp(builder.options.partial_bytes / row_bytes, step_rows,
                                         step_rows * divide_up(context, pipelines.segment_length));
  const BufferId partials = builder.temporary(partial_rows * row_bytes);
  const BufferId merged = builder.temporary(builder.row_limit() * row_bytes);
  const Target target = builder.result(layout.values.size % 32 == 0 ? Quantization::if_wanted : Quantization::never);

  const auto kernel = [&, queries = queries](const AttentionPipeline& chosen, BufferId results, BufferId tiles) {
    const std::vector<Binding> bindings{written(results),        {queries},        {BufferId::order}, {tiles},
                                        {BufferId::page_tables}, {BufferId::pages}};
    return AttentionKernel{builder.kernel(chosen.pipeline, bindings, "flash_attention"), chosen.queries,
                           chosen.rereads_queries, chosen.value_parts};
  };
  const RowRange range(layout.values.padded_size, kMaxHeadSize / kMaxLanes);
  builder.stage(AttentionStage{
      .decode_few = kernel(pipelines.few_queries, partials, BufferId::decode_tiles),
      .decode_many = kernel(pipelines.some_queries, partials, BufferId::decode_tiles),
      .prefill = kernel(pipelines.many_queries, merged, BufferId::prefill_tiles),
      .merge = builder.kernel(
          {"attention_merge", {range.lanes, range.lane_values, narrow(pipelines.segment_length)}},
          target.bindings({written(merged), {partials}, {BufferId::rows}, {builder.constants({attention.sinks})}})),
      .attention_arguments = {.count_index = builder.count_index(),
                              .mask = {.head_count = narrow(attention.head_count),
                                       .window = narrow(std::min(kv_cache.window.value_or(context), context)),
                                       .first_slot = narrow(kv_cache.first_slot),
                                       .reach = reach_of(attention)},
                              .keys = layout.keys,
                              .values = layout.values,
                              .group = narrow(index_of(layout.group)),
                              .gqa_ratio = gqa_ratio,
                              .query_size = query_size,
                              .scale = attention.scale * layout.keys.scale * std::numbers::log2e_v<float>},
      .merge_arguments = {.epilogue = target.epilogue,
                          .values = layout.values,
                          .has_sinks = flag(attention.sinks.has_value())},
      .segment_length = pipelines.segment_length,
      .partial_rows = partial_rows,
      .result_bytes = target.row_bytes()});
}

}  // namespace samovar::gpu
