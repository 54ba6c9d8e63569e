"""Tiny configs for each model family and each of its published variants: (model_type, settings for save_tiny)."""

from support.checkpoints import EXPERTS, VOCABULARY

WINDOW = {"sliding_window": 40}
YARN = {"rope_type": "yarn", "factor": 8.0, "original_max_position_embeddings": 64, "rope_theta": 1e4}
DELTA_NET = {
    "num_hidden_layers": 4,
    "head_dim": 64,
    "rope_parameters": {"rope_theta": 1e7, "partial_rotary_factor": 0.25, "mrope_section": [3, 3, 2]},
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 4,
    "linear_key_head_dim": 32,
    "linear_value_head_dim": 32,
}
GEMMA3 = WINDOW | {"num_hidden_layers": 6, "head_dim": 32, "query_pre_attn_scalar": 32}
GEMMA4 = WINDOW | {
    "num_hidden_layers": 4,
    "layer_types": ["sliding_attention", "full_attention"] * 2,
    "head_dim": 32,
    "global_head_dim": 64,
    "final_logit_softcapping": 3.0,
}
LARGE_GEMMA4 = GEMMA4 | {"attention_k_eq_v": True, "num_global_key_value_heads": 1}
MAMBA = {"head_dim": 32, "mamba_num_heads": 6, "mamba_head_dim": 32, "ssm_state_size": 16, "n_groups": 2}
MAMBA_EXPERTS = MAMBA | {
    "layers_block_type": ["mamba", "moe", "attention", "moe"],
    "n_routed_experts": 8,
    "moe_intermediate_size": 64,
    "moe_shared_expert_intermediate_size": 128,
    "routed_scaling_factor": 2.5,
}


def long_rope(pairs):
    factors = {"short_factor": [1 + i / 10 for i in range(pairs)], "long_factor": [2.0 + i for i in range(pairs)]}
    return {"rope_type": "longrope", "rope_theta": 1e4} | factors


FAMILIES = {
    "llama": ("llama", {}),
    "qwen2": ("qwen2", {}),
    "qwen3": ("qwen3", {"head_dim": 32}),
    "qwen3moe": ("qwen3_moe", EXPERTS | {"norm_topk_prob": True}),
    "gpt2": ("gpt2", {}),
    "mistral3": ("ministral3", {"head_dim": 32, "rope_parameters": YARN | {"llama_4_scaling_beta": 0.1}}),
    "smollm3": ("smollm3", {"num_hidden_layers": 4}),
    "phi3": ("phi3", {"original_max_position_embeddings": 64, "rope_parameters": long_rope(8)}),
    "gemma3": ("gemma3_text", GEMMA3),
    "gemma4 e2b": (
        "gemma4_text",
        GEMMA4
        | {
            "vocab_size_per_layer_input": VOCABULARY,
            "hidden_size_per_layer_input": 32,
            "num_kv_shared_layers": 2,
            "use_double_wide_mlp": True,
        },
    ),
    "gemma4 12b": ("gemma4_unified_text", LARGE_GEMMA4),
    "gemma4 26b": (
        "gemma4_text",
        LARGE_GEMMA4
        | {"hidden_size_per_layer_input": 0, "enable_moe_block": True}
        | {"num_experts": 8, "top_k_experts": 2, "moe_intermediate_size": 64},
    ),
    "gemma4 31b": ("gemma4_text", LARGE_GEMMA4 | {"hidden_size_per_layer_input": 0}),
    "qwen35": ("qwen3_5_text", DELTA_NET),
    "qwen35moe": ("qwen3_5_moe_text", EXPERTS | DELTA_NET | {"shared_expert_intermediate_size": 96}),
    "gpt-oss": (
        "gpt_oss",
        WINDOW | {"head_dim": 32, "num_local_experts": 8, "rope_parameters": YARN | {"truncate": False}},
    ),
    "nemotron_h": ("nemotron_h", MAMBA | {"layers_block_type": ["mamba", "mlp", "attention", "mamba"]}),
    "nemotron_h_moe": ("nemotron_h", MAMBA_EXPERTS),
    "minicpm3": (
        "minicpm3",
        {"num_key_value_heads": 6, "kv_lora_rank": 64, "q_lora_rank": 64, "qk_nope_head_dim": 16},
    ),
}


def variant(name, **changes):
    model_type, settings = FAMILIES[name]
    return model_type, settings | changes
