"""Writes a tiny model that recites replies in the notation of a published chat template."""

import json
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gguf
import numpy as np

Json = dict[str, Any]
WIDTH, HEAD = 64, 32
PIECES = 4  # tokens in a reply; more would only cost time
START_BIAS, FOLLOWER_LOGIT = 30, 100


@dataclass(frozen=True)
class Reply:
    """An answer, or with `tool` a call. `arguments` is a JSON object."""

    reasoning: str
    text: str = ""
    tool: str = ""
    arguments: str = ""


def call(reasoning: str, tool: str, /, **arguments: object) -> Reply:
    return Reply(reasoning, tool=tool, arguments=json.dumps(arguments))


def qwen_coder(reply: Reply) -> str:
    if not reply.tool:
        return reply.text
    values = json.loads(reply.arguments).items()
    parameters = "".join(f"<parameter={name}>\n{value}\n</parameter>\n" for name, value in values)
    return f"<tool_call>\n<function={reply.tool}>\n{parameters}</function>\n</tool_call>"


def qwen_thinking(reply: Reply) -> str:
    return f"{reply.reasoning}\n</think>\n\n{qwen_coder(reply)}"


def harmony(reply: Reply) -> str:
    analysis = f"<|channel|>analysis<|message|>{reply.reasoning}<|end|><|start|>assistant"
    if not reply.tool:
        return f"{analysis}<|channel|>final<|message|>{reply.text}"
    return f"{analysis} to=functions.{reply.tool}<|channel|>commentary json<|message|>{reply.arguments}"


def notation_of(template: str) -> tuple[Callable[[Reply], str], str]:
    """How a model with this template writes a reply, and the token with which it ends one."""
    if "<|channel|>" in template:
        return harmony, "<|return|>"
    if "<function=" in template and "<|im_end|>" in template:
        return (qwen_thinking if "<think>" in template else qwen_coder), "<|im_end|>"
    raise SystemExit("The model cannot write this template's calls. Use Qwen3.5's, Qwen3-Coder's or gpt-oss's.")


def spell(text: str) -> str:
    """Encodes text in byte-level BPE's alphabet, which maps unprintable bytes to code points from 256 up."""
    hidden = [byte for byte in range(256) if not (33 <= byte <= 126 or (byte >= 161 and byte != 173))]
    return text.encode().decode("latin-1").translate({byte: 256 + index for index, byte in enumerate(hidden)})


def write_model(path: Path, tokenizer: Path, template: str, replies: Iterable[Reply]) -> dict[Reply, Json]:
    """Returns for each reply the logit bias that starts it. Prompts get their real length from `tokenizer`.

    The next token depends only on the last one. Each reply is a chain of dedicated tokens: a token's embedding is a
    random direction, and the output row of the next token in the chain points the same way.
    """
    write, end = notation_of(template)
    source = json.loads(tokenizer.read_text("utf-8"))["model"]
    tokens = sorted(source["vocab"], key=source["vocab"].get)
    controls = {end, *re.findall(r"<\|\w+\|>", template)}
    tokens += sorted(controls.difference(tokens))
    kinds = [gguf.TokenType.CONTROL if token in controls else gguf.TokenType.NORMAL for token in tokens]

    starts = {}
    for reply in dict.fromkeys(replies):
        starts[reply], text = len(tokens), write(reply)
        tokens += [spell(text[len(text) * i // PIECES : len(text) * (i + 1) // PIECES]) for i in range(PIECES)]
    kinds += [gguf.TokenType.NORMAL] * (len(tokens) - len(kinds))

    embedding = np.zeros((len(tokens), WIDTH), np.float32)
    output = np.zeros_like(embedding)
    embedding[:, 0] = 1
    links = np.array([start + i for start in starts.values() for i in range(PIECES - 1)])
    directions = np.random.RandomState(0).choice([-1, 1], (len(links), WIDTH - 1)) / (WIDTH - 1) ** 0.5
    embedding[links, 0], embedding[links, 1:] = 0, directions
    output[links + 1] = FOLLOWER_LOGIT * embedding[links]
    # Dimension 0 triggers the end token: 1 in the tokens of prompts, and -1 in the last token of each reply.
    lasts = np.array(list(starts.values())) + PIECES - 1
    embedding[lasts, 0] = -1
    output[tokens.index(end), 0] = -FOLLOWER_LOGIT

    writer = gguf.GGUFWriter(path, "llama")
    writer.add_block_count(1)
    writer.add_context_length(1 << 20)
    writer.add_embedding_length(WIDTH)
    writer.add_feed_forward_length(HEAD)
    writer.add_head_count(1)
    writer.add_key_length(HEAD)
    writer.add_value_length(HEAD)
    writer.add_layer_norm_rms_eps(1e-9)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("gpt-2")
    writer.add_token_list(tokens)
    writer.add_token_types(kinds)
    writer.add_token_merges([merge if isinstance(merge, str) else " ".join(merge) for merge in source["merges"]])
    writer.add_eos_token_id(tokens.index(end))
    writer.add_add_bos_token(False)
    writer.add_chat_template(template)
    writer.add_tensor("token_embd.weight", embedding)
    writer.add_tensor("output.weight", output)
    for name in ("output_norm", "blk.0.attn_norm", "blk.0.ffn_norm"):
        writer.add_tensor(f"{name}.weight", np.full(WIDTH, WIDTH**-0.5, np.float32))
    for name in ("attn_q", "attn_k", "attn_v", "ffn_gate", "ffn_up"):
        writer.add_tensor(f"blk.0.{name}.weight", np.zeros((HEAD, WIDTH), np.float32))
    for name in ("attn_output", "ffn_down"):
        writer.add_tensor(f"blk.0.{name}.weight", np.zeros((WIDTH, HEAD), np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return {reply: {str(start): START_BIAS} for reply, start in starts.items()}
