#include "models/checkpoint/harmless_settings.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <optional>
#include <vector>

#include "base/overloaded.h"

namespace samovar {
namespace {

struct Harmless {
  std::vector<std::string_view> keys;   // a key that ends in a dot matches every key with that prefix
  std::vector<Settings::Value> values;  // the harmless values; empty for any
  std::string_view family;              // a prefix of the architectures that this applies to; empty for all
};

// From the keys in llama.cpp's llama-arch.cpp, and those that Ollama's and Google's converters add.
const std::vector<Harmless>& harmless_in_gguf() {
  static const std::vector<Harmless> kList{
      // Sizes that the tensors' shapes state too, or that belong to a block which the model lacks.
      {{"vocab_size", "feed_forward_length", "expert_feed_forward_length", "expert_shared_feed_forward_length",
        "expert_shared_count", "leading_dense_block_count", "attention.head_dim"}},
      {{"expert_count", "expert_used_count"}, {}, "gemma4"},
      // The epsilon of the other kind of norm, and details of a window or a scaling that is off.
      {{"attention.layer_norm_epsilon", "attention.layer_norm_rms_epsilon", "attention.sliding_window_pattern",
        "rope.scaling.original_context_length"}},
      // Descriptive keys, and those that choose_pooling() or an embedding request decides.
      {{"tensor_data_layout", "rope.scaling.finetuned", "classifier.output_labels", "pooling_type",
        "normalize_embeddings"}},
      // Keys that matter only for images and audio. A text token has the same position in every section of M-RoPE.
      {{"vision.", "audio.", "mm.", "n_deepstack_layers", "deepstack_mapping", "rope.dimension_sections",
        "rope.section_order", "rope.mrope_section"}},
      // Qwen3.5's list of recurrent layers overrides the interval. Nemotron-H has no RoPE.
      {{"full_attention_interval"}, {}, "qwen35"},
      {{"rope."}, {}, "nemotron_h"},
      // Features that are off.
      {{"expert_count", "expert_used_count", "expert_gating_func", "expert_group_scale", "experts_per_group",
        "expert_latent_length", "moe_latent_size", "moe_every_n_layers", "interleave_moe_layer_step",
        "embedding_length_out", "embedding_length_per_layer_input", "use_parallel_residual", "swin_norm",
        "rescale_every_n_layers", "swiglu_clamp_exp", "swiglu_clamp_shexp", "ssm.dt_b_c_rms"},
       {0.0}},
      {{"attn_logit_softcapping", "router_logit_softcapping", "final_logit_softcapping", "attention.max_alibi_bias",
        "attention.clamp_kqv", "attention.scale", "attention.sliding_window", "attention.shared_kv_layers",
        "attention.temperature_scale", "attention.temperature_length", "attention.relative_buckets_count",
        "attention.q_lora_rank", "attention.kv_lora_rank", "attention.key_length_mla", "attention.value_length_mla",
        "rope.scaling.alpha", "rope.scaling.yarn_log_multiplier"},
       {0.0}},
      {{"expert_group_count", "expert_group_used_count", "expert_weights_scale", "logit_scale", "residual_scale",
        "embedding_scale", "attention.output_scale", "attention.value_scale", "rope.scaling.factor", "num_loops"},
       {0.0, 1.0}},
      {{"attention.rope_pattern", "rope.scaling.yarn_attn_factor", "rope.scaling.yarn_beta_slow"}, {1.0}},
      {{"rope.scaling.yarn_ext_factor"}, {1.0, -1.0}},
      {{"rope.scaling.yarn_beta_fast"}, {32.0}},
  };
  return kList;
}

const std::vector<Harmless>& harmless_in_config() {
  using Text = std::string;
  static const std::vector<Harmless> kList{
      {{"rope_parameters.original_max_position_embeddings", "rope_parameters.max_position_embeddings",
        "rope_parameters.finetuned", "rope_parameters.mrope_section", "rope_parameters.mrope_interleaved"}},
      {{"rope_parameters.factor", "rope_parameters.extrapolation_factor", "rope_parameters.attn_factor",
        "rope_parameters.sliding_attention.partial_rotary_factor", "rotary_pct"},
       {1.0}},
      {{"rope_interleaved", "rope_interleave", "rope_traditional", "use_mrope"}, {0.0}},
      {{"no_rope_layer_interval"}, {}, "smollm3"},  // no_rope_layers overrides it
      {{"rope_theta", "partial_rotary_factor", "rope_parameters."}, {}, "nemotron_h"},

      // These methods store each weight as a number times a scale, and the tensors' types and shapes say how. Their
      // settings for activations ask for a coarser quantization than samovar's, so they can be ignored.
      {{"quantization_config.quant_method"},
       {Text("fp8"), Text("fbgemm_fp8"), Text("mxfp4"), Text("mxfp8"), Text("compressed-tensors"), Text("modelopt")}},
      {{"quantization_config.fmt"}, {Text("e4m3")}},
      {{"quantization_config.expert_dtype"}, {Text("fp8")}},
      {{"quantization_config.quant_library"}, {Text("modelopt")}},
      {{"quantization_config.sparsity_config.format"}, {Text("dense")}},
      {{"quantization_config.weight_block_size", "quantization_config.scale_fmt", "quantization_config.format",
        "quantization_config.config_groups.", "quantization_config.quant_algo", "quantization_config.dequantize",
        "quantization_config.weight_per_tensor", "quantization_config.act_per_tensor",
        "quantization_config.activation_scheme", "quantization_config.activation_scale_ub",
        "quantization_config.kv_cache_scheme", "quantization_config.kv_cache_scheme.",
        "quantization_config.kv_cache_quant_algo", "quantization_config.quant_type",
        "quantization_config.quantized_layers."}},
      // Lists of the layers that were left as floats, and descriptions.
      {{"quantization_config.modules_to_not_convert", "quantization_config.modules_to_convert",
        "quantization_config.ignore", "quantization_config.ignored_layers", "quantization_config.exclude_modules",
        "quantization_config.quantization_status", "quantization_config.global_compression_ratio",
        "quantization_config.version", "quantization_config.producer.",
        "quantization_config.sparsity_config.global_sparsity", "quantization_config.sparsity_config.sparsity_structure",
        "quantization_config.sparsity_config.registry_requires_subclass", "quantization_config.sparsity_config.targets",
        "quantization_config.sparsity_config.ignore"}},
  };
  return kList;
}

bool is_listed(const std::vector<Harmless>& list, std::string_view architecture, std::string_view key,
               const Settings::Value& value) {
  const auto is_key = [&](std::string_view listed) {
    return listed.ends_with('.') ? key.starts_with(listed) : key == listed;
  };
  const auto is_value = [&](const Settings::Value& listed) { return has_value(value, listed); };
  return std::ranges::any_of(list, [&](const Harmless& entry) {
    return architecture.starts_with(entry.family) && std::ranges::any_of(entry.keys, is_key) &&
           (entry.values.empty() || std::ranges::any_of(entry.values, is_value));
  });
}

}  // namespace

bool is_harmless_in_gguf(std::string_view architecture, std::string_view key, const Settings::Value& value) {
  return is_listed(harmless_in_gguf(), architecture, key, value);
}

bool is_harmless_in_config(std::string_view architecture, std::string_view key, const Settings::Value& value) {
  return is_listed(harmless_in_config(), architecture, key, value);
}

std::optional<Settings::Reals> as_numbers(const Settings::Value& value) {
  using Numbers = std::optional<Settings::Reals>;
  return std::visit(
      Overloaded{[](const std::string&) { return Numbers(); }, [](const Settings::Texts&) { return Numbers(); },
                 [](const Settings::Reals& list) { return Numbers(list); },
                 [](const Settings::Integers& list) {
                   return Numbers({list.begin(), list.end()});
                 },
                 [](auto number) { return Numbers(Settings::Reals{static_cast<double>(number)}); }},
      value);
}

bool has_value(const Settings::Value& stated, const Settings::Value& wanted) {
  const auto numbers = as_numbers(stated);
  const auto wanted_numbers = as_numbers(wanted);
  if (!numbers || !wanted_numbers) return stated == wanted;
  const double target = wanted_numbers->at(0);
  return std::ranges::all_of(*numbers, [&](double number) {
    return std::abs(number - target) <= std::abs(target) * std::numeric_limits<float>::epsilon();
  });
}

}  // namespace samovar
