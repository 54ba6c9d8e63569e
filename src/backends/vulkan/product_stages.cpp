// Linear and Mixture. An expert's product is an ordinary one, of the routed rows that chose it.
#include <algorithm>

#include "backends/vulkan/builder.h"

namespace samovar::vulkan {
namespace {

constexpr size_t kMostFewRows = 8;
constexpr uint kFewTokens = 4;
constexpr uint kSmallTile = 2;  // tokens for each lane
constexpr uint kLargeTile = 4;

struct Routes {
  BufferId choices;
  BufferId lists;
  RoutingArguments arguments;

  // With so few routed rows, most experts would have a tile to themselves.
  bool are_few(const StepShape& step) const {
    const size_t rows = step.counts[arguments.counted];
    return rows <= 1 || rows * arguments.active_count <= size_t{2} * arguments.expert_count;
  }
};

struct ProductInput {
  BufferId floats;
  std::function<BufferId()> rounded;
  uint rows_per_input = 1;
};

struct ShaderPair {
  Shader few;
  Shader many;
};

ShaderPair shaders_for(const Weight& weight, const DeviceInfo& device) {
  if (is_quantized(weight.type) && device.has_packed_dot)
    return {Shader::product_few_packed_dot, Shader::product_many_packed_dot};
  if (is_quantized(weight.type)) return {Shader::product_few_quantized, Shader::product_many_quantized};
  if (weight.type == BlockType::f16 && weight.scale_count() == 0 && device.has_halves)
    return {Shader::product_few_halves, Shader::product_many_halves};
  return {Shader::product_few, Shader::product_many};
}

size_t unit_columns(BlockType type) { return is_quantized(type) ? 32 : 8; }

Matrices matrices_of(Builder& builder, const std::vector<Projection>& projections) {
  const auto form_of = [&](const Projection& projection) {
    const Weight& weight = builder.plan[projection.matrix];
    return std::tuple(weight.type, weight.rows, weight.scale_count() > 0 ? weight.scales->tile_columns : 0,
                      projection.bias.has_value());
  };
  const Projection& first = projections.front();
  if (std::ranges::count(projections, form_of(first), form_of) != std::ssize(projections))
    builder.object("its experts are stored in different types");
  const Weight& weight = builder.plan[first.matrix];
  if (!has_shaders(weight.type)) builder.object(fmt::format("no shader reads {} weights", format_of(weight.type).name));
  if (weight.scale_count() > 1 && weight.scales->tile_columns % unit_columns(weight.type) != 0)
    builder.object(fmt::format("its weights have a scale for each {} columns", weight.scales->tile_columns));
  if (weight.rows > kLongestGrid * kPanelRows) builder.object(fmt::format("a matrix has {} rows", weight.rows));
  return {projections, lay_out(weight, first.bias.has_value(),
                               std::min(builder.options.piece_bytes, builder.options.device.largest_allocation))};
}

// Of one matrix, or with `routes` of one for each expert.
void add_product(Builder& builder, const std::vector<Projection>& projections, const ProductInput& input,
                 const Target& target, const std::optional<Routes>& routes) {
  const Weight& weight = builder.plan[projections.front().matrix];
  const Matrices matrices = matrices_of(builder, projections);
  const BufferId pieces =
      builder.add_buffer({projections.size() * matrices.layout.piece_count * sizeof(uvec2), matrices});
  const BufferId inputs = is_quantized(weight.type) ? input.rounded() : input.floats;
  const auto kernel = [&](Shader shader, uint tokens, BufferId routing) {
    return builder.kernel(
        shader,
        {tokens, narrow(index_of(weight.type)), flag(weight.scale_count() > 0), narrow(block_words(weight.type)),
         narrow(format_of(weight.type).weights / 32)},
        {written(target.floats), {target.addends}, {pieces}, {routing}, {inputs}, {builder.tables(weight.type)}});
  };
  const size_t units = divide_up(weight.columns, unit_columns(weight.type));
  const ProductArguments arguments{.outlet = target.outlet,
                                   .matrix = matrices.layout,
                                   .part_units = narrow(round_up(divide_up(units, kSumParts), 2)),
                                   .is_routed = flag(routes.has_value()),
                                   .rows_per_input = input.rows_per_input,
                                   .list_stride = routes ? routes->arguments.list_stride : 0};
  const ShaderPair shaders = shaders_for(weight, builder.options.device);
  const size_t panels = divide_up(weight.rows, kPanelRows);
  const size_t tiles = divide_up(weight.rows, kTileRows);
  const KernelId one = kernel(shaders.few, 1, routes ? routes->choices : BufferId::nothing);
  const KernelId small = kernel(shaders.many, kSmallTile, routes ? routes->lists : BufferId::nothing);
  constexpr size_t kSmallRows = size_t{kSmallTile} * kTileLanes;

  if (routes) {
    return builder.stage([=](const StepShape& step) {
      const size_t rows = step.counts[arguments.outlet.counted];
      if (routes->are_few(step)) return Launches{{one, arguments, {panels, rows * arguments.outlet.repeat}}};
      return Launches{{small, arguments, {tiles, divide_up(rows, kSmallRows), routes->arguments.expert_count}}};
    });
  }
  const KernelId few = kernel(shaders.few, kFewTokens, BufferId::nothing);
  const KernelId large = kernel(shaders.many, kLargeTile, BufferId::nothing);
  builder.stage([=](const StepShape& step) {
    const size_t rows = step.counts[arguments.outlet.counted];
    if (rows <= 1) return Launches{{one, arguments, {panels, rows}}};
    if (rows <= kMostFewRows) return Launches{{few, arguments, {panels, divide_up(rows, kFewTokens)}}};
    if (rows <= kSmallRows) return Launches{{small, arguments, {tiles}}};
    return Launches{{large, arguments, {tiles, divide_up(rows, size_t{kLargeTile} * kTileLanes)}}};
  });
}

// All have the first one's activation.
void add_activated(Builder& builder, const std::vector<ops::Linear>& linears, const ProductInput& input,
                   const Target& target, const std::optional<Routes>& routes = {}) {
  const auto product_of = [&](auto projection_of) {
    std::vector<Projection> projections(linears.size());
    std::ranges::transform(linears, projections.begin(), projection_of);
    const Target product = builder.temporary_rows(target.outlet.width, target.outlet.repeat);
    add_product(builder, projections, input, product, routes);
    return product.floats;
  };
  const ops::Linear& first = linears.front();
  const BufferId main = product_of([](const ops::Linear& linear) { return linear.projection; });
  const BufferId multipliers = first.multiplier
                                   ? product_of([](const ops::Linear& linear) { return linear.multiplier.value(); })
                                   : BufferId::nothing;
  const PointwiseArguments arguments{.activation = narrow(index_of(first.activation)),
                                     .limit = first.limit,
                                     .factor = 1,
                                     .clamps_multiplier = flag(first.activation == Activation::clamped_swiglu)};
  add_pointwise(builder, target, arguments, main, multipliers);
}

Routes add_routing(Builder& builder, size_t expert_count, const ops::Choosing& choosing) {
  const size_t rows = builder.row_limit();
  if (expert_count > kMostExperts) builder.object(fmt::format("it has over {} experts", kMostExperts));
  if (rows * choosing.active > kLongestGrid) builder.object(fmt::format("{} experts are active", choosing.active));
  const Routes routes{builder.temporary(rows * choosing.active * sizeof(Choice)),
                      builder.temporary(expert_count * (rows + 1) * sizeof(uint)),
                      {.counted = builder.counted(),
                       .expert_count = narrow(expert_count),
                       .active_count = narrow(choosing.active),
                       .list_stride = narrow(rows + 1),
                       .by_sigmoid = flag(choosing.by_sigmoid),
                       .renormalizes = flag(choosing.renormalizes),
                       .has_bias = flag(choosing.bias.has_value()),
                       .factor = choosing.factor}};
  const KernelId choose = builder.kernel(
      Shader::choose, {}, {written(routes.choices), {builder.input(1)}, {builder.constants({choosing.bias})}});
  const KernelId list = builder.kernel(Shader::list_routes, {}, {written(routes.lists), {routes.choices}});
  builder.stage([=](const StepShape& step) {
    return Launches{{choose, routes.arguments, {step.counts[routes.arguments.counted]}},
                    {list, routes.arguments, {routes.are_few(step) ? 0 : expert_count}}};
  });
  return routes;
}

ProductInput first_input(Builder& builder, size_t rows_per_input = 1) {
  return {builder.input(), [&builder] { return builder.rounded_input(); }, narrow(rows_per_input)};
}

}  // namespace

void add_stages(Builder& builder, const ops::Linear& linear) {
  if (linear.activation == Activation::none && !linear.multiplier)
    return add_product(builder, {linear.projection}, first_input(builder), builder.result(Rounding::never), {});
  add_activated(builder, {linear}, first_input(builder), builder.result(Rounding::if_wanted));
}

void add_stages(Builder& builder, const ops::Mixture& mixture) {
  std::vector<ops::Linear> ups;
  std::vector<Projection> downs;
  for (const ops::Expert& expert : mixture.experts) ups.push_back(expert.up), downs.push_back(expert.down);
  const size_t active = mixture.choosing.active;
  const Weight& down = builder.plan[downs.front().matrix];

  const Routes routes = add_routing(builder, ups.size(), mixture.choosing);
  const Target hidden = builder.temporary_rows(down.columns, active, is_quantized(down.type));
  add_activated(builder, ups, first_input(builder, active), hidden, routes);
  const Target routed = builder.temporary_rows(down.rows, active);
  add_product(builder, downs, {hidden.floats, [&] { return hidden.rounded; }}, routed, routes);
  add_combine(builder, builder.result(Rounding::if_wanted), active, routed.floats, routes.choices);
}

}  // namespace samovar::vulkan
