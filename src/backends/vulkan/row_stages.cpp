// Lowers the ops that compute each row from that row alone: norms, RoPE, elementwise ops and copies.
#include <algorithm>
#include <bit>

#include "backends/vulkan/builder.h"

namespace samovar::vulkan {
namespace {

constexpr size_t kMinLanes = 32;
constexpr size_t kMaxNormValues = 16;  // for each lane

// A stage for a shader that includes elementwise.glsl.
template <class Arguments>
Stage elementwise_stage(Builder& builder, Shader shader, Epilogue epilogue, const Arguments& arguments,
                        std::vector<Binding> bindings, uint own_constant = 0) {
  const RowRange range(epilogue.width, 4);
  const KernelId kernel = builder.kernel(shader, {range.lanes, range.lane_values, own_constant}, std::move(bindings));
  return [=](const StepShape& step) {
    const size_t rows = step.counts[epilogue.count_index] * epilogue.repeat;
    return Launches{{kernel, arguments, {range.count_in(epilogue.width), rows}}};
  };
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
  return elementwise_stage(builder, Shader::pointwise, target.epilogue, arguments,
                           target.bindings({{input}, {multipliers}}));
}

void add_combine(Builder& builder, const Target& target, size_t top_k, BufferId routed, BufferId choices) {
  builder.stage(elementwise_stage(builder, Shader::moe_combine, target.epilogue, target.epilogue,
                                  target.bindings({{routed}, {choices}}), narrow(top_k)));
}

void add_copy(Builder& builder, const CopyArguments& arguments, BufferId from, BufferId to) {
  const size_t count = size_t{arguments.section_count} * arguments.section_size;
  const uint lanes = RowRange(count, 1).lanes;
  const KernelId kernel = builder.kernel(Shader::copy, {lanes}, {written(to), {from}, {BufferId::draft_rows}});
  builder.stage([=](const StepShape& step) {
    return Launches{{kernel, arguments, {divide_up(count, lanes), step.counts[arguments.count_index]}}};
  });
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
  const RowRange range(norm.size, kMaxNormValues, norm.size <= kMaxLanes ? kMinLanes : kMaxLanes);
  const KernelId kernel = builder.kernel(
      Shader::norm, {range.lanes, range.lane_values},
      target.bindings({{builder.input()}, {builder.constants({norm.gain})}, {builder.constants({norm.bias})}}));
  builder.stage([=](const StepShape& step) {
    return Launches{{kernel,
                     arguments,
                     {arguments.epilogue.width / arguments.size * range.count_in(arguments.size),
                      step.counts[arguments.epilogue.count_index]}}};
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

void add_stages(Builder& builder, const ops::Rope& rope) {
  if (const ops::KvWrite* kv_write = builder.fuse_kv_write(rope.head_size))
    return add_stages(builder, *kv_write, &rope);
  const Target target = builder.result(Quantization::if_wanted);
  const RopeArguments arguments{target.epilogue, narrow(rope.head_size),
                                narrow(builder.plan[rope.table].frequencies.size())};
  builder.stage(elementwise_stage(builder, Shader::rope, target.epilogue, arguments,
                                  target.bindings({{builder.input()}, {builder.angles(rope.table)}})));
}

}  // namespace samovar::vulkan
