// Remember and Attend.
#include <algorithm>
#include <numbers>

#include "backends/vulkan/attention_kernels.h"
#include "backends/vulkan/builder.h"
#include "backends/vulkan/step_tables.h"

namespace samovar::vulkan {
namespace {

constexpr size_t kMostPassSegments = 2048;

// The queries as the keys need them, and their size.
std::pair<BufferId, uint> prepared_queries(Builder& builder, const Sheet& keys, size_t head_count) {
  if (keys.type < kCacheQ8) return {builder.input(), keys.size};
  const BufferId rotated = builder.temporary_rows(head_count * keys.padded_size).floats;
  const KernelId kernel = builder.kernel(Shader::rotate, {}, {written(rotated), {builder.input()}});
  const RotateArguments arguments{builder.counted(), narrow(head_count), keys.size, keys.padded_size};
  builder.stage([=](const StepShape& step) {
    return Launches{{kernel, arguments, {head_count, step.counts[arguments.counted]}}};
  });
  return {rotated, keys.padded_size};
}

struct AttendKernel {
  KernelId kernel;
  size_t queries;  // that a workgroup has
};

struct AttendStage {
  AttendKernel narrow_short;  // for short runs, if no band has more queries than it takes
  AttendKernel wide_short;
  AttendKernel wide_long;
  KernelId merge;
  AttendArguments attending;
  MergeArguments merging;
  size_t segment_length;
  size_t partial_rows;  // the room for partials, in rows times segments

  Launch attend(const AttendKernel& with, AttendArguments arguments, const StepShape& step, size_t band_tokens) const {
    const size_t stored_heads = arguments.sight.head_count / arguments.heads_per_store_head;
    arguments.chunks_per_band = narrow(divide_up(band_tokens * arguments.heads_per_store_head, with.queries));
    return {with.kernel,
            arguments,
            {stored_heads * arguments.chunks_per_band, step.counts[arguments.counted_bands],
             arguments.sight.segment_count}};
  }

  Launches operator()(const StepShape& step) const {
    const size_t rows = step.counts[attending.counted];
    if (rows == 0) return {};
    AttendArguments pass = attending;
    pass.counted_bands = kLongRunBands;
    pass.sight.segment_count = 1;
    Launches launches{attend(wide_long, pass, step, kBandTokens)};

    // Short runs take as many segments in a pass as there is room for.
    const size_t short_rows = step.counts[kShortRunRows];
    const size_t in_window = divide_up(attending.sight.window + short_rows, segment_length) + 1;
    const size_t segments = short_rows == 0 ? 1 : std::min(divide_up(step.slots, segment_length), in_window);
    const size_t per_pass =
        std::clamp<size_t>(partial_rows / std::max<size_t>(short_rows, 1), 1, std::min(segments, kMostPassSegments));
    const bool is_narrow = step.short_tokens * attending.heads_per_store_head <= 2 * narrow_short.queries;
    pass.counted_bands = kShortRunBands;
    pass.sight.segment_count = narrow(per_pass);
    MergeArguments pass_end = merging;
    for (size_t first = 0; first < segments; first += per_pass) {
      pass.sight.first_segment = narrow(first);
      launches.push_back(attend(is_narrow ? narrow_short : wide_short, pass, step, step.short_tokens));
      pass_end.sight = pass.sight;
      pass_end.is_last_pass = flag(first + per_pass >= segments);
      launches.emplace_back(merge, pass_end, Grid{pass.sight.head_count, rows});
    }
    return launches;
  }
};

}  // namespace

void add_stages(Builder& builder, const ops::KvWrite& remember, const ops::Rope* rope) {
  const StoreLayout& layout = builder.program.kv_caches[index_of(remember.kv_cache)].value();
  const KvCache& kv_cache = builder.plan[remember.kv_cache];
  if (builder.program.buffers[index_of(BufferId::page_tables)].bytes > builder.options.device.largest_binding)
    builder.object(fmt::format("a context of {} tokens has too many pages", builder.limits.context));
  const RememberArguments arguments{
      .sheets = {layout.keys, layout.values},
      .head_count = narrow(layout.head_count),
      .group = narrow(index_of(layout.group)),
      .rope_pairs = narrow(rope != nullptr ? builder.plan[rope->table].frequencies.size() : 0),
      .keeps_finite = flag(attends_on_tiles(kv_cache, builder.options.device))};
  const size_t longest = std::max(layout.keys.padded_size, layout.values.padded_size);
  const KernelId kernel =
      builder.kernel(Shader::remember, {narrow(divide_up(longest, 32)), layout.keys.type, layout.values.type},
                     {{builder.input(0)},
                      {rope != nullptr ? builder.next_input(1) : builder.input(1)},
                      {BufferId::rows},
                      {BufferId::page_tables},
                      {rope != nullptr ? builder.angles(rope->table) : BufferId::nothing},
                      written(BufferId::pages)});
  const size_t sides = kv_cache.is_latent ? 1 : 2;
  builder.stage([=](const StepShape& step) {
    return Launches{{kernel, arguments, {arguments.head_count, step.counts[kAllRows], sides}}};
  });
}

void add_stages(Builder& builder, const ops::Attention& attend) {
  const StoreLayout& layout = builder.program.kv_caches[index_of(attend.kv_cache)].value();
  const KvCache& kv_cache = builder.plan[attend.kv_cache];
  const size_t context = builder.limits.context;
  const uint sharers = narrow(attend.head_count / layout.head_count);
  const AttentionPipelines pipelines = attention_pipelines(kv_cache, layout, sharers, builder.options.device);
  const auto [queries, query_size] = prepared_queries(builder, layout.keys, attend.head_count);

  const size_t row_bytes = attend.head_count * (layout.values.padded_size + 4) * sizeof(float);
  const size_t step_rows = builder.limits.rows;
  const size_t partial_rows = std::clamp(builder.options.partial_bytes / row_bytes, step_rows,
                                         step_rows * divide_up(context, pipelines.segment_length));
  const BufferId partials = builder.temporary(partial_rows * row_bytes);
  const BufferId merged = builder.temporary(builder.row_limit() * row_bytes);
  const Target target = builder.result(layout.values.size % 32 == 0 ? Rounding::if_wanted : Rounding::never);

  const auto kernel = [&, queries = queries](const AttentionPipeline& chosen, BufferId results, BufferId bands) {
    const std::vector<Binding> bindings{written(results),        {queries},        {BufferId::order}, {bands},
                                        {BufferId::page_tables}, {BufferId::pages}};
    return AttendKernel{builder.kernel(chosen.pipeline.shader, chosen.pipeline.constants, bindings, "attend"),
                        chosen.queries};
  };
  const RowRange range(layout.values.padded_size, kLongestHead / kMostLanes);
  builder.stage(AttendStage{
      .narrow_short = kernel(pipelines.narrow, partials, BufferId::short_run_bands),
      .wide_short = kernel(pipelines.wide, partials, BufferId::short_run_bands),
      .wide_long = kernel(pipelines.wide, merged, BufferId::long_run_bands),
      .merge = builder.kernel(
          Shader::merge, {range.lanes, range.own, narrow(pipelines.segment_length)},
          target.bindings({written(merged), {partials}, {BufferId::rows}, {builder.constants({attend.sinks})}})),
      .attending = {.counted = builder.counted(),
                    .sight = {.head_count = narrow(attend.head_count),
                              .window = narrow(std::min(kv_cache.window.value_or(context), context)),
                              .is_causal = flag(attend.is_causal)},
                    .keys = layout.keys,
                    .values = layout.values,
                    .group = narrow(index_of(layout.group)),
                    .heads_per_store_head = sharers,
                    .query_size = query_size,
                    .scale = attend.scale * layout.keys.scale * std::numbers::log2e_v<float>},
      .merging = {.outlet = target.outlet, .values = layout.values, .has_sinks = flag(attend.sinks.has_value())},
      .segment_length = pipelines.segment_length,
      .partial_rows = partial_rows});
}

}  // namespace samovar::vulkan
