"""Tiny checkpoints that llama.cpp's converter has turned into the files under models/fixtures.

Only the GGUF files are kept. A checkpoint is made again from its tensors' names, with the same weights each time.
models/make_fixtures.py runs the converter.
"""

import zlib
from pathlib import Path

import gguf
import numpy as np
import torch
import transformers
from support.checkpoints import tiny_config
from support.families import FAMILIES, YARN, long_rope, variant

CONVERTER = "llama.cpp-b10456"
FIXTURES = Path(__file__).parent.parent / "models/fixtures" / CONVERTER
VOCABULARY = 304  # Nemotron's converter wants a multiple of 8
TOKENS = np.random.default_rng(1).integers(0, VOCABULARY, 100)

# These override the family's usual tiny settings, so that a file stays near 100 KB.
NARROW = {
    "hidden_size": 32,
    "intermediate_size": 32,
    "num_attention_heads": 4,
    "n_embd": 32,
    "n_head": 4,
    "head_dim": 8,
    "global_head_dim": 16,
    "query_pre_attn_scalar": 8,
    "vocab_size_per_layer_input": VOCABULARY,
    "num_experts": 4,
    "num_local_experts": 6,
    "n_routed_experts": 4,
    "moe_intermediate_size": 16,
    "shared_expert_intermediate_size": 24,
    "moe_shared_expert_intermediate_size": 24,
    "linear_key_head_dim": 8,
    "linear_value_head_dim": 8,
    "mamba_num_heads": 4,
    "mamba_head_dim": 16,
    "kv_lora_rank": 16,
    "q_lora_rank": 16,
}
ALWAYS = {"hidden_size", "intermediate_size", "num_attention_heads"}
LLAMA3 = {"rope_type": "llama3", "factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0, "rope_theta": 5e4}
QWEN35_ROPE = {"rope_theta": 1e7, "partial_rotary_factor": 0.5, "mrope_section": [1, 1, 0]}
MINISTRAL_ROPE = YARN | {"llama_4_scaling_beta": 0.1, "mscale": 1.0, "mscale_all_dim": 1.0}
BERT = {"hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 2, "num_attention_heads": 4}


def narrowed(name, **changes):
    model_type, settings = variant(name)
    always = {"n_embd", "n_head"} if name == "gpt2" else ALWAYS
    return model_type, settings | {key: NARROW[key] for key in NARROW.keys() & (settings.keys() | always)} | changes


DECODERS = {name: narrowed(name) for name in FAMILIES} | {
    "gpt2": narrowed("gpt2", n_ctx=128, n_positions=128),
    "mistral3": narrowed("mistral3", rope_parameters=MINISTRAL_ROPE),
    "phi3": narrowed("phi3", rope_parameters=long_rope(4)),
    "qwen35": narrowed("qwen35", rope_parameters=QWEN35_ROPE),
    "qwen35moe": narrowed("qwen35moe", rope_parameters=QWEN35_ROPE),
    "gemma4 e2b": narrowed("gemma4 e2b", hidden_size_per_layer_input=4),
    "minicpm3": narrowed("minicpm3", num_key_value_heads=4, qk_rope_head_dim=8, qk_nope_head_dim=8, v_head_dim=8),
    "llama 3": narrowed("llama", rope_parameters=LLAMA3 | {"original_max_position_embeddings": 64}),
    "gemma3 4b": narrowed("gemma3", rope_scaling={"rope_type": "linear", "factor": 8.0}),
    "qwen3 attn_factor": narrowed("qwen3", rope_parameters=YARN | {"factor": 4.0, "attn_factor": 0.8782488562869419}),
    "qwen3 attention_factor": narrowed("qwen3", rope_parameters=YARN | {"attention_factor": 1.4, "beta_fast": 4.0}),
}
ENCODERS = {"bert": transformers.BertModel, "bert cross-encoder": transformers.BertForSequenceClassification}


def fixture(name):
    return FIXTURES / f"{name.replace(' ', '-')}.gguf"


def values_for(name, shape):
    """A tensor of a few distinct values, which F16 holds exactly and git compresses well.

    RandomState gives the same numbers in every NumPy release.
    """
    steps = np.random.RandomState(zlib.crc32(name.encode())).randint(-3, 4, shape)
    is_matrix = len(shape) > 1 and "conv1d" not in name
    return torch.tensor(steps / 8 if is_matrix else 0.5 + steps / 8)


def fill(model):
    for name, weight in sorted(model.state_dict().items()):
        if weight.is_floating_point():
            weight.copy_(values_for(name, weight.shape))
    return model.eval()


def build_model(name):
    if name in ENCODERS:
        config = transformers.BertConfig(vocab_size=57, max_position_embeddings=64, num_labels=1, **BERT)
        return fill(ENCODERS[name](config))
    model_type, settings = DECODERS[name]
    config = tiny_config(model_type, vocab_size=VOCABULARY, **settings)
    return fill(transformers.AutoModelForCausalLM.from_config(config, attn_implementation="eager"))


def expected_logits(name, tokens=TOKENS):
    with torch.no_grad():
        return build_model(name)(torch.tensor([list(tokens)])).logits[0].numpy()


def edited(source, path, keys=None, tensors=lambda tensors: None):
    """Copies a GGUF file of floats. `keys` overrides metadata (None removes a key), and `tensors` edits the tensors.

    An edit may give a tensor as (its bytes, their type).
    """
    reader, keys = gguf.GGUFReader(source), keys or {}
    old_name = reader.fields["general.architecture"].contents()
    name = keys.get("general.architecture", old_name)
    writer = gguf.GGUFWriter(path, name)
    for key, field in reader.fields.items():
        if not key.startswith("GGUF.") and key != "general.architecture" and key not in keys:
            renamed = name + key.removeprefix(old_name) if key.startswith(f"{old_name}.") else key
            writer.add_key_value(renamed, field.contents(), field.types[0], field.types[-1])
    for key, value in keys.items():
        if value is not None and key != "general.architecture":
            writer.add_key_value(key, value, gguf.GGUFValueType.get_type(value))
    data = {tensor.name: np.array(tensor.data) for tensor in reader.tensors}
    tensors(data)
    for tensor_name, values in data.items():
        stored, kind = values if isinstance(values, tuple) else (values, None)
        writer.add_tensor(tensor_name, stored, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path
