// The basic blocks that families are built from: projections, norms and MLPs. Each looks up its weights by their GGUF
// names within a scope, appends its ops to the plan, and returns their result.
#pragma once

#include <optional>
#include <string_view>

#include "models/model_builder.h"

namespace samovar {

// A matmul with NAME.weight, plus NAME.bias if the checkpoint has one.
Value linear(Scope scope, std::string_view name, Value x, const RowSlice& rows);

// Like linear(), for the last projection of a block such as attention or an MLP. It marks the block as one that tensor
// parallelism can shard.
Value block_output(Scope scope, std::string_view name, Value x, const RowSlice& rows);

float rms_epsilon(Scope scope);

// RMSNorm and LayerNorm. RMSNorm normalizes each group of `size` values separately, such as each head; by default the
// whole row.
Value rms_norm(Scope scope, std::string_view name, Value x, std::optional<size_t> size = {},
               std::optional<float> epsilon = {});
Value rms_norm_without_gain(Value x, size_t size, float epsilon, double factor = 1);
Value layer_norm(Scope scope, std::string_view name, Value x, std::optional<float> epsilon = {});

// The feed-forward network. mlp() is ffn_down(activation(ffn_up(x))). gated_mlp() is ffn_down(activation(ffn_gate(x)) *
// ffn_up(x)): SwiGLU with SiLU, and GeGLU with GELU.
Value mlp(Scope layer, Value x, Activation activation);
Value gated_mlp(Scope layer, Value x, Activation activation);

// The MLP's activation function, from the setting "activation". GGUF files seldom state it.
Activation read_activation(const ModelSettings& settings, Activation default_value);

}  // namespace samovar
