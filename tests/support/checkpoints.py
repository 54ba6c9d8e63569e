"""Tiny random checkpoints that transformers writes, and equivalent GGUF files that the gguf package writes."""

import copy
import itertools
import json

import gguf
import numpy as np
import tokenizers
import torch
import transformers
from safetensors.torch import load_file

VOCABULARY = 300
CHATML = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
DECODER = {
    "hidden_size": 96,
    "intermediate_size": 160,
    "num_hidden_layers": 2,
    "num_attention_heads": 6,
    "num_key_value_heads": 2,
    "max_position_embeddings": 512,
}
EXPERTS = {"head_dim": 32, "num_experts": 12, "num_experts_per_tok": 3, "moe_intermediate_size": 64}
GPT2 = {"n_embd": 96, "n_layer": 2, "n_head": 3, "n_positions": 512}


def save_tokenizer(folder):
    alphabet = sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet())
    vocabulary = {token: index for index, token in enumerate([*alphabet, "th"])}
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE(vocabulary, [("t", "h")]))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = tokenizers.decoders.ByteLevel()
    tokenizer.add_special_tokens(["<|im_start|>", "<|im_end|>"])
    tokenizer.save(str(folder / "tokenizer.json"))
    (folder / "tokenizer_config.json").write_text(json.dumps({"eos_token": "<|im_end|>", "chat_template": CHATML}))


def randomize(model):
    """Randomizes every weight, so that a forgotten bias or norm weight changes the logits."""
    for name, weight in model.state_dict().items():
        if weight.is_floating_point():
            is_matrix = weight.dim() > 1 and "conv1d" not in name
            weight.normal_(*((0, 0.12) if is_matrix else (0.5, 0.4)))


def tiny_config(family, **settings):
    ends = {"bos_token_id": 257, "eos_token_id": 258, "pad_token_id": 0}
    settings = (GPT2 if family == "gpt2" else DECODER) | ends | {"vocab_size": VOCABULARY} | settings
    return transformers.AutoConfig.for_model(family, **copy.deepcopy(settings))


def save_tiny(family, folder, dtype=torch.float32, shard_size="1GB", **settings):
    torch.manual_seed(1)
    model = transformers.AutoModelForCausalLM.from_config(tiny_config(family, **settings))
    randomize(model)
    model.to(dtype).save_pretrained(folder, max_shard_size=shard_size)
    save_tokenizer(folder)


def transformers_logits(folder, tokens):
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32, attn_implementation="eager")
    with torch.no_grad():
        return model(torch.tensor([list(tokens)])).logits[0].numpy()


def deviation(ours, theirs):
    """The largest difference, as a fraction of the logits' range."""
    assert ours.shape == theirs.shape
    return np.nan_to_num(np.abs(ours - theirs).max() / np.ptp(theirs), nan=np.inf)


def add_vocabulary(writer, folder, config, pre_tokenizer):
    description = json.loads((folder / "tokenizer.json").read_text())
    special = {token["content"]: token["id"] for token in description["added_tokens"]}
    texts = {index: text for text, index in (description["model"]["vocab"] | special).items()}
    tokens = [texts.get(index, f"[PAD{index}]") for index in range(config.vocab_size)]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(pre_tokenizer)
    writer.add_token_list(tokens)
    writer.add_token_types([gguf.TokenType.CONTROL if text in special else gguf.TokenType.NORMAL for text in tokens])
    writer.add_token_merges([m if isinstance(m, str) else " ".join(m) for m in description["model"]["merges"]])
    writer.add_bos_token_id(config.bos_token_id)
    writer.add_eos_token_id(config.eos_token_id)
    writer.add_add_bos_token(False)
    writer.add_chat_template(CHATML)


def add_rope(writer, config, head_size):
    rope = config.rope_parameters
    writer.add_rope_freq_base(rope["rope_theta"])
    if rope["rope_type"] == "llama3":
        scaled, _ = transformers.modeling_rope_utils.ROPE_INIT_FUNCTIONS["llama3"](config, "cpu")
        plain = rope["rope_theta"] ** -(np.arange(0, head_size, 2) / head_size)
        writer.add_tensor("rope_freqs.weight", (plain / scaled.numpy()).astype(np.float32))
    elif rope["rope_type"] != "default":
        writer.add_rope_scaling_type(gguf.RopeScalingType(rope["rope_type"]))
        writer.add_rope_scaling_factor(rope["factor"])
        if "original_max_position_embeddings" in rope:
            writer.add_rope_scaling_orig_ctx_len(rope["original_max_position_embeddings"])


def with_experts_stacked(tensors):
    for first in [name for name in tensors if ".experts.0." in name]:
        names = (first.replace(".experts.0.", f".experts.{index}.") for index in itertools.count())
        experts = [tensors.pop(name) for name in itertools.takewhile(tensors.__contains__, names)]
        tensors[first.replace(".experts.0.", ".experts.")] = torch.stack(experts)
    return tensors


def convert_to_gguf(folder, path, pre_tokenizer="gpt-2", split_tensors=0, extra=lambda writer: None):
    """Writes an F32 GGUF file, in which a Llama's RoPE pairs are adjacent and GPT-2's matrices are transposed."""
    config = transformers.AutoConfig.from_pretrained(folder)
    family = config.model_type.replace("_", "")
    head_size = getattr(config, "head_dim", None) or config.hidden_size // config.num_attention_heads
    writer = gguf.GGUFWriter(path, family, split_max_tensors=split_tensors)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_head_count(config.num_attention_heads)
    if family == "gpt2":
        writer.add_feed_forward_length(4 * config.hidden_size)
        writer.add_layer_norm_eps(config.layer_norm_epsilon)
    else:
        writer.add_feed_forward_length(config.intermediate_size)
        writer.add_head_count_kv(config.num_key_value_heads)
        writer.add_key_length(head_size)
        writer.add_value_length(head_size)
        writer.add_layer_norm_rms_eps(config.rms_norm_eps)
        add_rope(writer, config, head_size)
    if family == "qwen3moe":
        writer.add_expert_count(config.num_experts)
        writer.add_expert_used_count(config.num_experts_per_tok)
        writer.add_expert_feed_forward_length(config.moe_intermediate_size)
    add_vocabulary(writer, folder, config, pre_tokenizer)

    architecture = next(key for key, name in gguf.MODEL_ARCH_NAMES.items() if name == family)
    names = gguf.get_tensor_name_map(architecture, config.num_hidden_layers)
    for shard in sorted(folder.glob("*.safetensors")):
        for name, tensor in with_experts_stacked(load_file(shard)).items():
            if name.endswith(".attn.bias"):  # a mask, in old GPT-2 files
                continue
            values = tensor.float().numpy()
            if family == "llama" and (".q_proj." in name or ".k_proj." in name):
                values = values.reshape(-1, 2, head_size // 2, *values.shape[1:]).swapaxes(1, 2).reshape(values.shape)
            if family == "gpt2" and ".h." in f".{name}":
                values = values.T
            writer.add_tensor(names.get_name(name, try_suffixes=(".weight", ".bias")), np.ascontiguousarray(values))
    extra(writer)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return next(path.parent.glob(f"{path.stem}-00001-*")) if split_tensors else path
