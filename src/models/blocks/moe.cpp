#include "models/blocks/moe.h"

namespace samovar {
namespace {

ops::Expert read_expert(Scope scope, std::string_view ending, size_t width, size_t hidden_width,
                        const ExpertOptions& options) {
  const auto projection = [&](std::string_view role, size_t columns, size_t rows) {
    return scope.model.projection(scope, fmt::format("ffn_{}_{}", role, ending), columns, {rows});
  };
  ops::Linear up{.projection = projection(options.is_gated ? "gate" : "up", width, hidden_width),
                 .activation = options.activation,
                 .limit = options.limit};
  if (options.is_gated) up.multiplier = projection("up", width, hidden_width);
  return {up, projection("down", hidden_width, width)};
}

void accept_routing_keys(const ModelSettings& settings, const ops::Router& router) {
  constexpr int64_t kSoftmax = 1;
  constexpr int64_t kSigmoid = 2;
  constexpr int64_t kSoftmaxOfChosen = 3;
  settings.accept("expert_gating_func", router.by_sigmoid ? kSigmoid : kSoftmax);
  if (!router.by_sigmoid && router.renormalizes) settings.accept("expert_gating_func", kSoftmaxOfChosen);
  settings.accept("expert_weights_norm", router.renormalizes);
}

}  // namespace

Value route(Scope layer, Value x) {
  ModelBuilder& model = layer.model;
  const size_t count = model.settings().size("expert_count");
  return model.ops().linear(x, {model.float_projection(layer, "ffn_gate_inp", x.width, {count})});
}

Value mixture_of_experts(Scope layer, Value x, Value scores, const ExpertOptions& options) {
  const ModelSettings& settings = layer.model.settings();
  const size_t hidden_width = settings.size("expert_feed_forward_length");
  ops::Moe mixture{.router = options.router};
  mixture.router.active = settings.size("expert_used_count");
  if (mixture.router.active > scores.width) {
    settings.refuse("expert_used_count", fmt::format("is more than the {} experts", scores.width));
  }
  accept_routing_keys(settings, mixture.router);
  for (size_t index = 0; index < scores.width; ++index) {
    mixture.experts.push_back(read_expert({layer.model, layer.layer, index}, "exps", x.width, hidden_width, options));
  }
  return layer.model.ops().mixture(x, scores, std::move(mixture));
}

Value shared_expert(Scope layer, Value x, const ExpertOptions& options) {
  const size_t hidden_width = layer.model.settings().size("expert_shared_feed_forward_length");
  const ops::Expert expert = read_expert(layer, "shexp", x.width, hidden_width, options);
  return layer.model.ops().end_block(layer.model.ops().linear(x, expert.up), expert.down);
}

}  // namespace samovar
