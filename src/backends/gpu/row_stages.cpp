// Lowers the ops that compute each row from that row alone: norms, RoPE, elementwise ops, copies and media rows.
// The selection of the top logits is here too.
#include <algorithm>
#include <bit>
#include <cmath>
#include <numbers>

#include "backends/gpu/kernels.h"

namespace samovar::gpu {
namespace {

constexpr size_t kMinLanes = 32;
constexpr size_t kMaxNormValues = 16;  // for each lane
constexpr size_t kMaxSpreadRows = 8;

// A stage for a kernel whose grid is [row][range of values]. It reads `input_rows` rows for each row of its result.
template <class Arguments>
Stage elementwise_stage(Builder& builder, std::string_view name, const Target& target, const Arguments& arguments,
                        std::initializer_list<Binding> inputs, size_t input_rows, uint own_constant = 0) {
  const Epilogue epilogue = target.epilogue;
  const RowRange range(epilogue.width, 4);
  const KernelId kernel =
      builder.kernel({std::string(name), {range.lanes, range.lane_values, own_constant}}, target.bindings(inputs));
  const size_t row_bytes = input_rows * float_row_bytes(epilogue.width) + target.row_bytes();
  return [=](const StepShape& step) {
    const size_t rows = step.counts[epilogue.count_index] * epilogue.repeat;
    return Launches{{kernel, arguments, {range.count_in(epilogue.width), rows}, moving(rows * row_bytes)}};
  };
}

void add_media_rows(Builder& builder, const Target& target, bool keeps_tokens) {
  const Stage read =
      elementwise_stage(builder, "read_media", target, MediaArguments{target.epilogue, flag(keeps_tokens)},
                        {{builder.media_rows()}, {BufferId::tokens}}, 1);
  builder.stage([=](const StepShape& step) { return keeps_tokens && !step.has_media ? Launches{} : read(step); });
}

}  // namespace

RowRange::RowRange(size_t size, size_t max_lane_values, size_t max_lanes)
    : lanes(narrow(std::clamp<size_t>(std::bit_ceil(size), kMinLanes, max_lanes))),
      lane_values(narrow(std::min(divide_up(size, lanes), max_lane_values))) {}

Stage pointwise_stage(Builder& builder, const Target& target, PointwiseArguments arguments, BufferId input,
                      BufferId multipliers) {
  arguments.epilogue = target.epilogue;
  if (arguments.input_width == 0) arguments.input_width = target.epilogue.width;
  arguments.multiplies = flag(multipliers != BufferId::nothing);
  return elementwise_stage(builder, "pointwise", target, arguments, {{input}, {multipliers}}, 1 + arguments.multiplies);
}

void add_combine(Builder& builder, const Target& target, size_t top_k, BufferId routed, BufferId choices) {
  builder.stage(
      elementwise_stage(builder, "moe_combine", target, target.epilogue, {{routed}, {choices}}, top_k, narrow(top_k)));
}

void add_copy(Builder& builder, const CopyArguments& arguments, BufferId from, BufferId to) {
  const size_t count = size_t{arguments.section_count} * arguments.section_size;
  const uint lanes = RowRange(count, 1).lanes;
  const KernelId kernel = builder.kernel({"copy", {lanes}}, {written(to), {from}, {BufferId::draft_rows}});
  builder.stage([=](const StepShape& step) {
    const size_t rows = step.counts[arguments.count_index];
    return Launches{{kernel, arguments, {divide_up(count, lanes), rows}, moving(2 * rows * count * sizeof(float))}};
  });
}

// A float holds too few digits for an angle far into a context. So each frequency is passed in turns, as a fraction of
// 64 bits, and the kernel multiplies it by the position in integers.
BufferId add_angles(Builder& builder, const RopeTable& table) {
  Words turns;
  Words axes;
  for (const double frequency : table.frequencies_in(builder.limits.context)) {
    const auto fraction = static_cast<uint64_t>(std::fmod(frequency / (2 * std::numbers::pi), 1) * 0x1p64);
    turns.insert(turns.end(), {narrow(fraction), narrow(fraction >> 32)});
    axes.push_back(narrow(index_of(table.axis_of(axes.size()))));
  }
  const AngleArguments arguments{narrow(turns.size() / 2), narrow(std::min<size_t>(table.original_context, UINT32_MAX)),
                                 static_cast<float>(table.magnitude), static_cast<float>(table.growth)};
  const size_t row_bytes = float_row_bytes(turns.size());
  const BufferId angles = builder.add_buffer({builder.limits.rows * row_bytes});
  const auto held = [&](const Words& words) { return builder.add_buffer({words.size() * sizeof(uint), words}); };
  const KernelId kernel =
      builder.kernel({"rope_angles"}, {written(angles), {BufferId::tokens}, {held(turns)}, {held(axes)}});
  builder.stage([=](const StepShape& step) {
    const size_t rows = step.counts[kAllRows];
    return Launches{{kernel, arguments, {1, rows}, moving(rows * row_bytes)}};
  });
  return angles;
}

// Each pass keeps the top of each chunk of its input, until one chunk is left. Two passes cover 524,288 logits.
BufferId add_top_logits(Builder& builder, BufferId logits, size_t width) {
  BufferId input = logits;
  for (size_t count = width; count > kTopCount;) {
    const size_t chunks = divide_up(count, kTopChunk);
    const TopArguments arguments{narrow(count), narrow(width), narrow(chunks * 2 * kTopCount), flag(input != logits)};
    const BufferId blocks = builder.add_buffer({builder.limits.outputs * float_row_bytes(arguments.result_width)});
    const KernelId kernel = builder.kernel({"top_logits"}, {written(blocks), {input}});
    builder.stage([=](const StepShape& step) {
      const size_t rows = step.selects_top ? step.counts[kOutputRows] : 0;
      const size_t row_bytes = float_row_bytes(arguments.input_width + arguments.result_width);
      return Launches{{kernel, arguments, {chunks, rows}, moving(rows * row_bytes)}};
    });
    input = blocks;
    width = arguments.result_width;
    count = (chunks - 1) * kTopCount + std::min<size_t>(count - (chunks - 1) * kTopChunk, kTopCount);
  }
  return input;
}

void add_stages(Builder& builder, const ops::Norm& norm) {
  const Target target = builder.result(norm.size % 32 == 0 ? Quantization::if_wanted : Quantization::never);
  const auto count_of = [&](std::optional<WeightId> weight) { return weight ? narrow(builder.plan[*weight].rows) : 0; };
  const NormArguments arguments{.epilogue = target.epilogue,
                                .size = narrow(norm.size),
                                .is_centred = flag(norm.kind == ops::Norm::Kind::layer),
                                .gain_count = count_of(norm.gain),
                                .bias_count = count_of(norm.bias),
                                .epsilon = norm.epsilon,
                                .factor = norm.factor};
  const std::vector<Binding> bindings =
      target.bindings({{builder.input()}, {builder.constants({norm.gain})}, {builder.constants({norm.bias})}});
  const auto stage_with = [&](size_t lane_values) {
    const RowRange range(norm.size, lane_values, norm.size <= kMaxLanes ? kMinLanes : kMaxLanes);
    const KernelId kernel = builder.kernel({"norm", {range.lanes, range.lane_values}}, bindings);
    const size_t workgroups = builder.op().width / norm.size * range.count_in(norm.size);
    // Each workgroup reads its whole section, and its share of the gain.
    const size_t row_bytes = (workgroups * norm.size + builder.op().width) * sizeof(float) + target.row_bytes();
    return [=](const StepShape& step) {
      const size_t rows = step.counts[arguments.epilogue.count_index];
      return Launches{{kernel, arguments, {workgroups, rows}, moving(rows * row_bytes)}};
    };
  };
  const auto for_many = stage_with(kMaxNormValues);
  if (norm.size <= kMaxLanes || !builder.kernels.spreads_norms()) return builder.stage(for_many);
  builder.stage([=, for_few = stage_with(1)](const StepShape& step) {
    return (step.counts[arguments.epilogue.count_index] <= kMaxSpreadRows ? for_few : for_many)(step);
  });
}

void add_stages(Builder& builder, const ops::Add& /*add*/) {
  Target target = builder.unfused_result(Quantization::if_wanted);
  target.epilogue.adds = 1;
  target.addends = builder.input(1);
  builder.stage(pointwise_stage(builder, target, {.factor = 1}, builder.input()));
}

void add_stages(Builder& builder, const ops::Scale& scale) {
  builder.stage(
      pointwise_stage(builder, builder.result(Quantization::if_wanted), {.factor = scale.factor}, builder.input()));
}

void add_stages(Builder& builder, const ops::Clamp& clamp) {
  const PointwiseArguments arguments{.factor = 1, .clamps = 1, .lowest = clamp.min, .highest = clamp.max};
  builder.stage(pointwise_stage(builder, builder.result(Quantization::if_wanted), arguments, builder.input()));
}

void add_stages(Builder& builder, const ops::Gate& gate) {
  const PointwiseArguments arguments{.input_width = narrow(builder.input_width()),
                                     .activation = narrow(index_of(gate.activation)),
                                     .limit = 1,
                                     .factor = 1};
  builder.stage(
      pointwise_stage(builder, builder.result(Quantization::if_wanted), arguments, builder.input(), builder.input(1)));
}

void add_stages(Builder& builder, const ops::Slice& slice) {
  const size_t width = builder.op().width;
  const CopyArguments arguments{.count_index = builder.count_index(),
                                .section_count = narrow(width / slice.count),
                                .section_size = narrow(slice.count),
                                .from = {narrow(builder.input_width()), narrow(slice.first), narrow(slice.period)},
                                .to = {narrow(width), 0, narrow(slice.count)}};
  add_copy(builder, arguments, builder.input(), builder.unfused_result().floats);
}

void add_stages(Builder& builder, const ops::Join& join) {
  const BufferId result = builder.unfused_result().floats;
  const size_t width = builder.op().width;
  CopyArguments arguments{.count_index = builder.count_index(),
                          .section_count = narrow(join.section_count),
                          .to = {narrow(width), 0, narrow(width / join.section_count)}};
  for (size_t i = 0; i < builder.op().inputs.size(); ++i) {
    arguments.section_size = narrow(builder.input_width(i) / join.section_count);
    arguments.from = {narrow(builder.input_width(i)), 0, arguments.section_size};
    add_copy(builder, arguments, builder.input(i), result);
    arguments.to.first += arguments.section_size;
  }
}

void add_stages(Builder& builder, const ops::WriteHidden& /*write*/) {
  const uint width = narrow(builder.input_width());
  add_copy(builder, {kOutputRows, 1, width, {width}, {width}}, builder.input(), builder.hidden_rows());
}

// In a decoder the kernel works in place, so a step without a picture launches nothing.
void add_stages(Builder& builder, const ops::ReadMedia& /*read*/) {
  if (const std::optional<Target> kept = builder.result_in_place()) return add_media_rows(builder, *kept, true);
  if (builder.op().inputs.empty()) return add_media_rows(builder, builder.result(Quantization::if_wanted), false);
  const Target copy = builder.unfused_result();
  builder.stage(pointwise_stage(builder, copy, {.factor = 1}, builder.input()));
  add_media_rows(builder, copy, true);
}

void add_stages(Builder& builder, const ops::Rope& rope) {
  if (const ops::KvWrite* kv_write = builder.fuse_kv_write(rope.head_size))
    return add_stages(builder, *kv_write, &rope);
  const Target target = builder.result(Quantization::if_wanted);
  const RopeArguments arguments{target.epilogue, narrow(rope.head_size),
                                narrow(builder.plan[rope.table].frequencies.size())};
  builder.stage(
      elementwise_stage(builder, "rope", target, arguments, {{builder.input()}, {builder.angles(rope.table)}}, 1));
}

}  // namespace samovar::gpu
