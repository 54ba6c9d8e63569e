#include "models/blocks/basic.h"

#include <algorithm>
#include <array>

namespace samovar {
namespace {

Value norm_with_gain(Scope scope, std::string_view name, Value x, ops::Norm norm) {
  ModelBuilder& model = scope.model;
  norm.gain = model.vector(scope, name, "weight", {norm.size});
  if (model.has(scope, name, "bias")) norm.bias = model.vector(scope, name, "bias", {norm.size});
  return model.ops().norm(x, norm);
}

size_t intermediate_size_of(Scope layer) {
  return layer.model.settings().size_at("feed_forward_length", layer.layer.value());
}

Value up_and_down(Scope layer, Value x, const ops::Linear& up) {
  return block_output(layer, "ffn_down", layer.model.ops().linear(x, up), {x.width});
}

}  // namespace

Value linear(Scope scope, std::string_view name, Value x, const RowSlice& rows) {
  return scope.model.ops().linear(x, {.projection = scope.model.projection(scope, name, x.width, rows)});
}

Value block_output(Scope scope, std::string_view name, Value x, const RowSlice& rows) {
  return scope.model.ops().end_block(x, scope.model.projection(scope, name, x.width, rows));
}

float rms_epsilon(Scope scope) {
  return static_cast<float>(scope.model.settings().positive("attention.layer_norm_rms_epsilon", 1e-6));
}

Value rms_norm(Scope scope, std::string_view name, Value x, std::optional<size_t> size, std::optional<float> epsilon) {
  return norm_with_gain(scope, name, x,
                        {ops::Norm::Kind::rms, size.value_or(x.width), epsilon.value_or(rms_epsilon(scope))});
}

Value rms_norm_without_gain(Value x, size_t size, float epsilon, double factor) {
  return x.builder->norm(
      x, {.kind = ops::Norm::Kind::rms, .size = size, .epsilon = epsilon, .factor = static_cast<float>(factor)});
}

Value layer_norm(Scope scope, std::string_view name, Value x, std::optional<float> epsilon) {
  const auto stated = static_cast<float>(scope.model.settings().positive("attention.layer_norm_epsilon", 1e-5));
  return norm_with_gain(scope, name, x, {ops::Norm::Kind::layer, x.width, epsilon.value_or(stated)});
}

Value mlp(Scope layer, Value x, Activation activation) {
  return up_and_down(layer, x,
                     {layer.model.projection(layer, "ffn_up", x.width, {intermediate_size_of(layer)}), activation});
}

Value gated_mlp(Scope layer, Value x, Activation activation) {
  const RowSlice rows{intermediate_size_of(layer)};
  return up_and_down(layer, x,
                     {layer.model.projection(layer, "ffn_gate", x.width, rows), activation,
                      layer.model.projection(layer, "ffn_up", x.width, rows)});
}

Activation read_activation(const ModelSettings& settings, Activation default_value) {
  using Named = std::pair<std::string_view, Activation>;
  constexpr std::array kNames{Named{"silu", Activation::silu},
                              Named{"swish", Activation::silu},
                              Named{"gelu", Activation::gelu},
                              Named{"gelu_new", Activation::gelu_tanh},
                              Named{"gelu_pytorch_tanh", Activation::gelu_tanh},
                              Named{"relu2", Activation::relu_squared}};
  const auto name = settings.text("activation");
  if (!name) return default_value;
  const auto* known = std::ranges::find(kNames, *name, &Named::first);
  if (known == kNames.end()) {
    settings.refuse("activation", fmt::format("is '{}'; samovar has silu, gelu, gelu_new and relu2", *name));
  }
  settings.mark_extension("activation", known->second == default_value);
  return known->second;
}

}  // namespace samovar
