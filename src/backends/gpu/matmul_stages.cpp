// Lowers the ops that read matrices: Embed, Linear and Moe. MoE is the router's top-k; then the experts' matmuls, which
// are ordinary matmuls over the routed rows of each expert; and then the sum of their outputs, times the gate weights.
#include <algorithm>

#include "backends/gpu/kernels.h"
#include "base/strings.h"

namespace samovar::gpu {
namespace {

struct MatmulInput {
  BufferId floats;
  std::function<BufferId()> quantized;  // a function, so that the input is quantized only if a matrix needs it
  uint rows_per_input = 1;
  std::optional<Routes> routes;
};

// Whether the matrices have the same type and layout, so that one kernel can read them all.
bool are_alike(const Plan& plan, const std::vector<Projection>& projections) {
  const auto form_of = [&](const Projection& projection) {
    const Weight& weight = plan[projection.matrix];
    return std::tuple(weight.type, weight.rows, weight.scale_count() > 0 ? weight.scales->tile_columns : 0,
                      projection.bias.has_value());
  };
  return std::ranges::count(projections, form_of(projections.front()), form_of) == std::ssize(projections);
}

Matmul make_matmul(Builder& builder, const std::vector<Projection>& projections, const MatmulInput& input) {
  if (!are_alike(builder.plan, projections)) builder.mark_unsupported("its experts are stored in different types");
  const Projection& first = projections.front();
  const Weight& weight = builder.plan[first.matrix];
  if (const auto why = builder.kernels.why_unreadable(weight)) builder.mark_unsupported(*why);

  const Packing packing = packing_of(weight, first.bias.has_value(),
                                     std::min(builder.options.piece_bytes, builder.options.device.largest_allocation));
  std::string name(&builder.op() == &builder.plan.output_op() ? "logits" : short_name(weight.tensor->name));
  const std::string_view last_name = short_name(builder.plan[projections.back().matrix].tensor->name);
  if (projections.size() > 1 && last_name != name) append_with_separator(name, ", ", last_name);
  return {.weight = &weight,
          .has_bias = first.bias.has_value(),
          .name = std::move(name),
          .packing = packing,
          .pieces = builder.matrices(projections, packing),
          .inputs = is_quantized(weight.type) ? input.quantized() : input.floats,
          .rows_per_input = input.rows_per_input,
          .routes = input.routes};
}

// Runs the GEMV, or else the stages that do the same work for many tokens.
void add_gemv_or(Builder& builder, const Stage& gemv, const std::vector<Stage>& for_many) {
  builder.stage([=](const StepShape& step) {
    Launches launches = gemv(step);
    if (!launches.empty()) return launches;
    for (const Stage& stage : for_many) std::ranges::move(stage(step), std::back_inserter(launches));
    return launches;
  });
}

void add_matmul(Builder& builder, const std::vector<Projection>& projections, const MatmulInput& input,
                const Target& target) {
  const Matmul matmul = make_matmul(builder, projections, input);
  const Stage gemv = builder.kernels.gemv(builder, matmul, target, nullptr);
  add_gemv_or(builder, gemv, {builder.kernels.gemm(builder, matmul, target, false)});
}

// Adds a Linear with an activation or a gate, or one for each expert, all with the first one's activation. The GEMV
// fuses the activation if the gate and up matrices are alike. Otherwise, and after a GEMM, a pointwise kernel applies
// it.
void add_activated(Builder& builder, const std::vector<ops::Linear>& linears, const MatmulInput& input,
                   const Target& target) {
  const ops::Linear& first = linears.front();
  std::vector<Projection> mains;
  std::vector<Projection> multipliers;
  for (const ops::Linear& linear : linears) {
    mains.push_back(linear.projection);
    if (first.multiplier) multipliers.push_back(linear.multiplier.value());
  }
  std::vector<Projection> both = mains;
  both.insert(both.end(), multipliers.begin(), multipliers.end());

  const auto temporary = [&] { return builder.temporary_rows(target.epilogue.width, target.epilogue.repeat); };
  const Target main_rows = temporary();
  const Target multiplier_rows = first.multiplier ? temporary() : Target{.floats = BufferId::nothing};
  const PointwiseArguments arguments{
      .activation = narrow(index_of(first.activation)), .limit = first.limit, .factor = 1};
  const Stage activate = pointwise_stage(builder, target, arguments, main_rows.floats, multiplier_rows.floats);
  if (!are_alike(builder.plan, both)) {
    add_matmul(builder, mains, input, main_rows);
    if (first.multiplier) add_matmul(builder, multipliers, input, multiplier_rows);
    return builder.stage(activate);
  }

  const Matmul matmul = make_matmul(builder, both, input);
  std::vector<Stage> for_many{builder.kernels.gemm(builder, matmul, main_rows, false)};
  if (first.multiplier) for_many.push_back(builder.kernels.gemm(builder, matmul, multiplier_rows, true));
  for_many.push_back(activate);
  add_gemv_or(builder, builder.kernels.gemv(builder, matmul, target, &first), for_many);
}

Routes add_routing(Builder& builder, size_t expert_count, const ops::Router& router) {
  const size_t rows = builder.row_limit();
  if (expert_count > kMaxExperts) builder.mark_unsupported(fmt::format("it has over {} experts", kMaxExperts));
  if (rows * router.top_k > kMaxGridSize) builder.mark_unsupported(fmt::format("{} experts are active", router.top_k));
  const Routes routes{builder.temporary(rows * router.top_k * sizeof(ExpertChoice)),
                      builder.temporary(expert_count * (rows + 1) * sizeof(uint)),
                      {.count_index = builder.count_index(),
                       .expert_count = narrow(expert_count),
                       .active_count = narrow(router.top_k),
                       .list_stride = narrow(rows + 1),
                       .by_sigmoid = flag(router.by_sigmoid),
                       .renormalizes = flag(router.renormalizes),
                       .has_bias = flag(router.bias.has_value()),
                       .factor = router.factor}};
  const KernelId top_k =
      builder.kernel({"moe_top_k"}, {written(routes.choices), {builder.input(1)}, {builder.constants({router.bias})}});
  const KernelId group = builder.kernel({"moe_group"}, {written(routes.lists), {routes.choices}});
  builder.stage([=](const StepShape& step) {
    const size_t tokens = step.counts[routes.arguments.count_index];
    const size_t choice_bytes = tokens * routes.arguments.active_count * sizeof(ExpertChoice);
    return Launches{
        {top_k, routes.arguments, {tokens}, moving(tokens * float_row_bytes(expert_count) + choice_bytes)},
        {group, routes.arguments, {routes.are_few(step) ? 0 : expert_count}, moving(expert_count * choice_bytes)}};
  });
  return routes;
}

MatmulInput first_input(Builder& builder, size_t rows_per_input = 1, const std::optional<Routes>& routes = {}) {
  return {builder.input(), [&builder] { return builder.quantized_input(); }, narrow(rows_per_input), routes};
}

}  // namespace

void add_stages(Builder& builder, const ops::Embed& embed) {
  Matmul table = make_matmul(builder, {{embed.table}}, {BufferId::nothing, [] { return BufferId::nothing; }});
  table.name = "embed";
  builder.stage(builder.kernels.embed(builder, table, builder.unfused_result(), embed));
}

void add_stages(Builder& builder, const ops::Linear& linear) {
  if (linear.activation == Activation::none && !linear.multiplier)
    return add_matmul(builder, {linear.projection}, first_input(builder), builder.result(Quantization::never));
  add_activated(builder, {linear}, first_input(builder), builder.result(Quantization::if_wanted));
}

void add_stages(Builder& builder, const ops::Moe& moe) {
  std::vector<ops::Linear> ups;
  std::vector<Projection> downs;
  for (const ops::Expert& expert : moe.experts) {
    ups.push_back(expert.up);
    downs.push_back(expert.down);
  }
  const size_t top_k = moe.router.top_k;
  const Weight& down = builder.plan[downs.front().matrix];

  const Routes routes = add_routing(builder, ups.size(), moe.router);
  const Target hidden = builder.temporary_rows(down.columns, top_k, is_quantized(down.type));
  add_activated(builder, ups, first_input(builder, top_k, routes), hidden);
  const Target routed = builder.temporary_rows(down.rows, top_k);
  add_matmul(builder, downs, {hidden.floats, [&] { return hidden.quantized; }, 1, routes}, routed);
  add_combine(builder, builder.result(Quantization::if_wanted), top_k, routed.floats, routes.choices);
}

}  // namespace samovar::gpu
