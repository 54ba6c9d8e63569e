// Remember and Attend.
#include <algorithm>
#include <bit>
#include <numbers>

#include "backends/vulkan/builder.h"
#include "backends/vulkan/step_tables.h"

namespace samovar::vulkan {
namespace {

constexpr uint kMostLoneQueries = 8;
constexpr uint kWideQueries = 16;
constexpr uint kWideMixed = 4;
constexpr size_t kMostPassSegments = 1024;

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

// One side of the batch-size switch.
struct AttendKernel {
  KernelId kernel;
  uint counted_bands;
  uint chunks_per_band;
};

// A step takes as many segments in a pass as there is room for partials.
struct AttendStage {
  std::array<AttendKernel, 2> sides;
  KernelId merge;
  AttendArguments attending;
  MergeArguments merging;
  size_t partial_rows;  // the room, in rows times segments

  Launches operator()(const StepShape& step) const {
    const size_t rows = step.counts[attending.counted];
    if (rows == 0) return {};
    const size_t in_window = divide_up(attending.sight.window + step.counts[kAllRows], kSegmentLength) + 1;
    const size_t segments = std::min(step.segments, in_window);
    const size_t per_pass = std::clamp<size_t>(partial_rows / rows, 1, std::min(segments, kMostPassSegments));
    const size_t stored_heads = attending.sight.head_count / attending.heads_per_store_head;

    Launches launches;
    AttendArguments pass = attending;
    MergeArguments pass_end = merging;
    for (size_t first = 0; first < segments; first += per_pass) {
      pass.sight.first_segment = narrow(first);
      pass.sight.segment_count = narrow(per_pass);
      for (const AttendKernel& side : sides) {
        pass.counted_bands = side.counted_bands;
        pass.chunks_per_band = side.chunks_per_band;
        launches.emplace_back(side.kernel, pass,
                              Grid{stored_heads * side.chunks_per_band, step.counts[side.counted_bands], per_pass});
      }
      pass_end.sight = pass.sight;
      pass_end.is_last_pass = flag(first + per_pass >= segments);
      launches.emplace_back(merge, pass_end, Grid{pass.sight.head_count, rows});
    }
    return launches;
  }
};

}  // namespace

void add_stages(Builder& builder, const ops::Remember& remember) {
  const StoreLayout& layout = builder.program.stores[index_of(remember.store)].value();
  if (builder.program.buffers[index_of(BufferId::page_tables)].bytes > builder.options.device.largest_binding)
    builder.object(fmt::format("a context of {} tokens has too many pages", builder.limits.context));
  const RememberArguments arguments{
      {layout.keys, layout.values}, narrow(layout.head_count), narrow(index_of(layout.group))};
  const KernelId kernel = builder.kernel(
      Shader::remember, {},
      {{builder.input(0)}, {builder.input(1)}, {BufferId::rows}, {BufferId::page_tables}, written(BufferId::pages)});
  const size_t sides = builder.plan[remember.store].is_latent ? 1 : 2;
  builder.stage([=](const StepShape& step) {
    return Launches{{kernel, arguments, {arguments.head_count, step.counts[kAllRows], sides}}};
  });
}

void add_stages(Builder& builder, const ops::Attend& attend) {
  const StoreLayout& layout = builder.program.stores[index_of(attend.store)].value();
  const size_t context = builder.limits.context;
  const uint sharers = narrow(attend.head_count / layout.head_count);
  const auto [queries, query_size] = prepared_queries(builder, layout.keys, attend.head_count);
  const Sight sight{.head_count = narrow(attend.head_count),
                    .window = narrow(std::min(builder.plan[attend.store].window.value_or(context), context)),
                    .is_causal = flag(attend.is_causal)};

  const size_t rows = builder.row_limit();
  const size_t row_bytes = attend.head_count * (layout.values.padded_size + 4) * sizeof(float);
  const size_t partial_rows =
      std::clamp(builder.options.partial_bytes / row_bytes, rows, rows * divide_up(context, kSegmentLength));
  const BufferId partials = builder.temporary(partial_rows * row_bytes);
  const BufferId running = builder.temporary(rows * row_bytes);
  const Target target = builder.result(layout.values.size % 32 == 0 ? Rounding::if_wanted : Rounding::never);

  const auto side = [&, queries = queries](uint counted, size_t band_tokens, uint query_count, uint mixed) {
    const BufferId bands = counted == kLoneBands ? BufferId::lone_bands : BufferId::wide_bands;
    const KernelId kernel = builder.kernel(Shader::attend, {query_count, mixed, layout.keys.type, layout.values.type},
                                           {written(partials),
                                            {queries},
                                            {BufferId::rows},
                                            {BufferId::order},
                                            {bands},
                                            {BufferId::page_tables},
                                            {BufferId::pages}});
    return AttendKernel{kernel, counted, narrow(divide_up(band_tokens * sharers, query_count))};
  };
  builder.stage(AttendStage{
      .sides = {side(kLoneBands, 1, std::min(std::bit_ceil(sharers), kMostLoneQueries), 1),
                side(kWideBands, kBandTokens, kWideQueries, kWideMixed)},
      .merge = builder.kernel(
          Shader::merge, {lanes_for(layout.values.padded_size)},
          target.bindings({written(running), {partials}, {BufferId::rows}, {builder.constants({attend.sinks})}})),
      .attending = {.counted = builder.counted(),
                    .sight = sight,
                    .keys = layout.keys,
                    .values = layout.values,
                    .group = narrow(index_of(layout.group)),
                    .heads_per_store_head = sharers,
                    .query_size = query_size,
                    .scale = attend.scale * layout.keys.scale * std::numbers::log2e_v<float>},
      .merging = {.outlet = target.outlet, .values = layout.values, .has_sinks = flag(attend.sinks.has_value())},
      .partial_rows = partial_rows});
}

}  // namespace samovar::vulkan
