// The small parts that families are wired from. Each names the weights that it uses, within its scope.
#pragma once

#include <optional>
#include <string_view>

#include "models/model_builder.h"

namespace samovar {

Value linear(Scope scope, std::string_view name, Value x, const RowChoice& rows);

// The projection that ends attention, an MLP or their like. It marks the block as one that ranks can divide.
Value block_output(Scope scope, std::string_view name, Value x, const RowChoice& rows);

float rms_epsilon(Scope scope);

// Each normalizes runs of `size` values; by default the whole row.
Value rms_norm(Scope scope, std::string_view name, Value x, std::optional<size_t> size = {},
               std::optional<float> epsilon = {});
Value rms_norm_without_gain(Value x, size_t size, float epsilon, double factor = 1);
Value layer_norm(Scope scope, std::string_view name, Value x);

// ffn_up and ffn_down; the gated one has ffn_gate too.
Value mlp(Scope layer, Value x, Activation activation);
Value gated_mlp(Scope layer, Value x, Activation activation);

// The setting "activation", which GGUF files seldom have.
Activation read_activation(const ModelSettings& settings, Activation usual);

}  // namespace samovar
