// The ops that need nothing but their own row.
#include <algorithm>
#include <bit>

#include "backends/vulkan/builder.h"

namespace samovar::vulkan {
namespace {

constexpr size_t kFewestLanes = 32;
constexpr size_t kMostNormValues = 16;  // of a lane

// For own_part.glsl.
template <class Arguments>
Stage over_rows(Builder& builder, Shader shader, Outlet outlet, const Arguments& arguments,
                std::vector<Binding> bindings, uint own_constant = 0) {
  const RowRange range(outlet.width, 4);
  const KernelId kernel = builder.kernel(shader, {range.lanes, range.own, own_constant}, std::move(bindings));
  return [=](const StepShape& step) {
    const size_t rows = step.counts[outlet.counted] * outlet.repeat;
    return Launches{{kernel, arguments, {range.count_in(outlet.width), rows}}};
  };
}

}  // namespace

RowRange::RowRange(size_t size, size_t most_own, size_t most_lanes)
    : lanes(narrow(std::clamp<size_t>(std::bit_ceil(size), kFewestLanes, most_lanes))),
      own(narrow(std::min(divide_up(size, lanes), most_own))) {}

Stage pointwise_stage(Builder& builder, const Target& target, PointwiseArguments arguments, BufferId input,
                      BufferId multipliers) {
  arguments.outlet = target.outlet;
  if (arguments.input_width == 0) arguments.input_width = target.outlet.width;
  arguments.multiplies = flag(multipliers != BufferId::nothing);
  return over_rows(builder, Shader::pointwise, target.outlet, arguments, target.bindings({{input}, {multipliers}}));
}

void add_combine(Builder& builder, const Target& target, size_t active, BufferId routed, BufferId choices) {
  builder.stage(over_rows(builder, Shader::combine, target.outlet, target.outlet,
                          target.bindings({{routed}, {choices}}), narrow(active)));
}

void add_copy(Builder& builder, const CopyArguments& arguments, BufferId from, BufferId to) {
  const size_t count = size_t{arguments.run_count} * arguments.run_size;
  const uint lanes = RowRange(count, 1).lanes;
  const KernelId kernel = builder.kernel(Shader::copy, {lanes}, {written(to), {from}, {BufferId::draft_rows}});
  builder.stage([=](const StepShape& step) {
    return Launches{{kernel, arguments, {divide_up(count, lanes), step.counts[arguments.counted]}}};
  });
}

void add_stages(Builder& builder, const ops::Norm& norm) {
  const Target target = builder.result(norm.size % 32 == 0 ? Rounding::if_wanted : Rounding::never);
  const auto count_of = [&](std::optional<WeightId> weight) { return weight ? narrow(builder.plan[*weight].rows) : 0; };
  const NormArguments arguments{.outlet = target.outlet,
                                .size = narrow(norm.size),
                                .is_centred = flag(norm.kind == ops::Norm::Kind::layer),
                                .gain_count = count_of(norm.gain),
                                .bias_count = count_of(norm.bias),
                                .epsilon = norm.epsilon,
                                .factor = norm.factor};
  const RowRange range(norm.size, kMostNormValues, norm.size <= kMostLanes ? kFewestLanes : kMostLanes);
  const KernelId kernel = builder.kernel(
      Shader::norm, {range.lanes, range.own},
      target.bindings({{builder.input()}, {builder.constants({norm.gain})}, {builder.constants({norm.bias})}}));
  builder.stage([=](const StepShape& step) {
    return Launches{{kernel,
                     arguments,
                     {arguments.outlet.width / arguments.size * range.count_in(arguments.size),
                      step.counts[arguments.outlet.counted]}}};
  });
}

void add_stages(Builder& builder, const ops::Add& /*add*/) {
  Target target = builder.unfused_result(Rounding::if_wanted);
  target.outlet.adds = 1;
  target.addends = builder.input(1);
  builder.stage(pointwise_stage(builder, target, {.factor = 1}, builder.input()));
}

void add_stages(Builder& builder, const ops::Scale& scale) {
  builder.stage(
      pointwise_stage(builder, builder.result(Rounding::if_wanted), {.factor = scale.factor}, builder.input()));
}

void add_stages(Builder& builder, const ops::Gate& gate) {
  const PointwiseArguments arguments{.input_width = narrow(builder.input_width()),
                                     .activation = narrow(index_of(gate.activation)),
                                     .limit = 1,
                                     .factor = 1};
  builder.stage(
      pointwise_stage(builder, builder.result(Rounding::if_wanted), arguments, builder.input(), builder.input(1)));
}

void add_stages(Builder& builder, const ops::Slice& slice) {
  const size_t width = builder.op().width;
  const CopyArguments arguments{.counted = builder.counted(),
                                .run_count = narrow(width / slice.count),
                                .run_size = narrow(slice.count),
                                .from = {narrow(builder.input_width()), narrow(slice.first), narrow(slice.period)},
                                .to = {narrow(width), 0, narrow(slice.count)}};
  add_copy(builder, arguments, builder.input(), builder.unfused_result().floats);
}

void add_stages(Builder& builder, const ops::Join& join) {
  const BufferId result = builder.unfused_result().floats;
  const size_t width = builder.op().width;
  CopyArguments arguments{.counted = builder.counted(),
                          .run_count = narrow(join.section_count),
                          .to = {narrow(width), 0, narrow(width / join.section_count)}};
  for (size_t i = 0; i < builder.op().inputs.size(); ++i) {
    arguments.run_size = narrow(builder.input_width(i) / join.section_count);
    arguments.from = {narrow(builder.input_width(i)), 0, arguments.run_size};
    add_copy(builder, arguments, builder.input(i), result);
    arguments.to.first += arguments.run_size;
  }
}

void add_stages(Builder& builder, const ops::Rope& rope) {
  if (const ops::KvWrite* remember = builder.take_on_remember(rope.head_size))
    return add_stages(builder, *remember, &rope);
  const Target target = builder.result(Rounding::if_wanted);
  const RopeArguments arguments{target.outlet, narrow(rope.head_size),
                                narrow(builder.plan[rope.table].frequencies.size())};
  builder.stage(over_rows(builder, Shader::rope, target.outlet, arguments,
                          target.bindings({{builder.input()}, {builder.angles(rope.table)}})));
}

}  // namespace samovar::vulkan
