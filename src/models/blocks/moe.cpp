#include "models/blocks/moe.h"

namespace samovar {
namespace {

ops::Expert read_expert(Scope scope, std::string_view name_suffix, size_t width, size_t intermediate_size,
                        const ExpertOptions& options) {
  const auto projection = [&](std::string_view role, size_t columns, size_t rows) {
    return scope.model.projection(scope, fmt::format("ffn_{}_{}", role, name_suffix), columns, {rows});
  };
  ops::Linear up{.projection = projection(options.is_gated ? "gate" : "up", width, intermediate_size),
                 .activation = options.activation,
                 .limit = options.limit};
  if (options.is_gated) up.multiplier = projection("up", width, intermediate_size);
  return {up, projection("down", intermediate_size, width)};
}

// A GGUF file may state the routing that the family implements anyway. The numbers are GGUF's expert_gating_func. A
// softmax that is renormalized over the top k equals a softmax of the top k alone.
void accept_routing_keys(const ModelSettings& settings, const ops::Router& router) {
  constexpr int64_t kSoftmax = 1;
  constexpr int64_t kSigmoid = 2;
  constexpr int64_t kSoftmaxOfTopK = 3;
  settings.accept("expert_gating_func", router.by_sigmoid ? kSigmoid : kSoftmax);
  if (!router.by_sigmoid && router.renormalizes) settings.accept("expert_gating_func", kSoftmaxOfTopK);
  settings.accept("expert_weights_norm", router.renormalizes);
}

}  // namespace

Value router_logits(Scope layer, Value x) {
  ModelBuilder& model = layer.model;
  const size_t count = model.settings().size("expert_count");
  return model.ops().linear(x, {model.float_projection(layer, "ffn_gate_inp", x.width, {count})});
}

Value mixture_of_experts(Scope layer, Value x, Value logits, const ExpertOptions& options) {
  const ModelSettings& settings = layer.model.settings();
  const size_t intermediate_size = settings.size("expert_feed_forward_length");
  ops::Moe moe{.router = options.router};
  moe.router.top_k = settings.size("expert_used_count");
  if (moe.router.top_k > logits.width) {
    settings.refuse("expert_used_count", fmt::format("is more than the {} experts", logits.width));
  }
  accept_routing_keys(settings, moe.router);
  for (size_t index = 0; index < logits.width; ++index) {
    moe.experts.push_back(read_expert({layer.model, layer.layer, index}, "exps", x.width, intermediate_size, options));
  }
  return layer.model.ops().moe(x, logits, std::move(moe));
}

Value shared_expert(Scope layer, Value x, const ExpertOptions& options) {
  const size_t intermediate_size = layer.model.settings().size("expert_shared_feed_forward_length");
  const ops::Expert expert = read_expert(layer, "shexp", x.width, intermediate_size, options);
  return layer.model.ops().end_block(layer.model.ops().linear(x, expert.up), expert.down);
}

}  // namespace samovar
