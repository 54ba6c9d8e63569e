"""Tiny multi-token prediction blocks for the models of support/converted.py, and transformers as their oracle.

An oracle is a function of a sequence and a draft so far, and gives the logits of the next draft token.
"""

import functools
import json

import numpy as np
import torch
import transformers
from safetensors.torch import load_file, save_file
from support.checkpoints import save_tokenizer, tiny_config
from support.converted import DECODERS, VOCABULARY, build_model, fill, values_for
from transformers.modeling_layers import MtpModel

ASSISTED = ("gemma4 e2b", "gemma4 12b")


def add_nextn_block(folder, seed=""):
    """Gives a saved Qwen3.5 a block as the published ones have it. Its layer is shaped like the model's last."""
    weights = load_file(folder / "model.safetensors")
    config = json.loads((folder / "config.json").read_text())
    width, last = config["hidden_size"], f".layers.{config['num_hidden_layers'] - 1}."
    shapes = {f"layers.0.{name.split(last)[1]}": weight.shape for name, weight in weights.items() if last in name}
    shapes |= {f"{name}.weight": (width,) for name in ("norm", "pre_fc_norm_embedding", "pre_fc_norm_hidden")}
    shapes["fc.weight"] = (width, 2 * width)
    weights |= {f"mtp.{name}": values_for(f"mtp{seed}.{name}", shape).float() for name, shape in shapes.items()}
    save_file(weights, folder / "model.safetensors", {"format": "pt"})
    (folder / "config.json").write_text(json.dumps(config | {"mtp_num_hidden_layers": 1}))


def save_model(name, folder):
    build_model(name).save_pretrained(folder)
    save_tokenizer(folder)
    if name.startswith("qwen35"):
        add_nextn_block(folder)
    return folder


def nextn_oracle(folder):
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, attn_implementation="eager")
    model.config.num_mtp_layers, model.config.mtp_layer_types = 1, ["full_attention"]
    block = MtpModel.from_pretrained(model)

    @functools.cache
    def hidden_rows(tokens):
        return model.model(torch.tensor([tokens[:-1]]), use_cache=False).last_hidden_state

    @functools.cache
    def inputs_and_outputs(tokens, draft):
        hidden = hidden_rows(tokens)
        if draft:
            earlier_inputs, earlier_outputs = inputs_and_outputs(tokens, draft[:-1])
            hidden = torch.cat([earlier_inputs, earlier_outputs[:, -1:]], 1)
        shifted = torch.tensor([tokens[1:] + draft])
        positions = torch.arange(1, len(tokens + draft))[None]
        return hidden, block.forward_layer(0, hidden, positions, None, input_ids=shifted)

    @torch.no_grad()
    def oracle(tokens, draft):
        return block.shared_head(inputs_and_outputs(tokens, draft)[1][0, -1]).numpy()

    return oracle


def build_assistant(name, has_clusters=False, **changes):
    """An assistant for the model `name`: narrower, with fewer heads, and with the same heads of keys and values."""
    model_type, settings = DECODERS[name]
    kinds = ["sliding_attention", "sliding_attention", "full_attention"]
    own = {"hidden_size": 24, "num_attention_heads": 2, "num_hidden_layers": 3, "layer_types": kinds}
    own |= {"num_kv_shared_layers": 3, "final_logit_softcapping": None, "vocab_size": VOCABULARY}
    if model_type == "gemma4_text":
        own |= {"hidden_size_per_layer_input": 0, "vocab_size_per_layer_input": 0, "use_double_wide_mlp": False}
    config = transformers.AutoConfig.for_model(
        model_type.replace("_text", "_assistant"),
        text_config=tiny_config(model_type, **settings | own | changes),
        backbone_hidden_size=settings["hidden_size"],
        use_ordered_embeddings=has_clusters,
        num_centroids=19,
        centroid_intermediate_top_k=4,
    )
    assistant = fill(transformers.AutoModelForCausalLM.from_config(config, attn_implementation="eager"))
    if has_clusters:
        assistant.masked_embedding.token_ordering.copy_(torch.tensor(np.random.RandomState(1).permutation(VOCABULARY)))
    return assistant


def assistant_oracle(name, assistant):
    """Feeds the assistant as transformers' generate() does after a prompt."""
    model = build_model(name)

    @functools.cache
    def evaluated(tokens):
        return model.model(torch.tensor([tokens[:-1]]), use_cache=False, return_shared_kv_states=True)

    @functools.cache
    def drafted(tokens, draft):
        hidden = (drafted(tokens, draft[:-1]) if draft else evaluated(tokens)).last_hidden_state[:, -1:]
        embedded = model.get_input_embeddings()(torch.tensor([(tokens + draft)[-1:]]))
        return assistant(
            inputs_embeds=torch.cat([embedded, hidden], -1),
            position_ids=torch.tensor([[len(tokens) - 1]]),
            shared_kv_states=dict(evaluated(tokens).shared_kv_states),
        )

    @torch.no_grad()
    def oracle(tokens, draft):
        return drafted(tokens, draft).logits[0, -1].numpy()

    return oracle
