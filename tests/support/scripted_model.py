"""A model whose next token depends on the last token alone, so that it recites given scripts.

Every byte of a prompt is one token. After any of those the model writes "x", unless a logit bias starts a script.
"""

import gguf
import numpy as np

CHATML = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
CONTROLS = ["<s>", "<|im_start|>", "<|im_end|>", "<|fim_prefix|>", "<|fim_suffix|>", "<|fim_middle|>"]
BOS, IM_START, IM_END = 256, 257, 258


class Control(str):
    """A piece of a script that is a control token."""


def spelling(piece):
    """Spells a piece in GPT-2's byte-level alphabet, which maps unprintable bytes to code points from 256 up."""
    hidden = [byte for byte in range(256) if not (33 <= byte <= 126 or (byte >= 161 and byte != 173))]
    data = piece if isinstance(piece, bytes) else piece.encode()
    return "".join(chr(256 + hidden.index(byte) if byte in hidden else byte) for byte in data)


def write_scripted_model(path, scripts, adds_bos=False, noise_seed=None, layers=1, heads=1):
    """`scripts` maps names to lists of pieces. Returns for each name the logit bias that starts it.

    With a seed, noise is added to the weights, so that the logits depend on the whole text.
    """
    noise = np.random.RandomState(noise_seed)

    def add_matrix(name, values):
        if noise_seed is not None:
            values = values + noise.randint(-8, 9, values.shape).astype(np.float32) / 8
        writer.add_tensor(name, values)

    pieces = [bytes([byte]) for byte in range(256)] + [Control(name) for name in CONTROLS]
    first_scripted = len(pieces)
    starts, followers = {}, []
    for name, script in scripts.items():
        starts[name] = {str(len(pieces)): 10}
        followers += [*range(len(pieces) + 1, len(pieces) + len(script)), IM_END]
        pieces += script
    pieces.append(b"\xff\xff")  # a BPE vocabulary needs at least one merge
    followers.append(IM_END)

    width = (len(followers) // 32 + 1) * 32
    embedding = np.zeros((len(pieces), width), np.float32)
    output = np.zeros_like(embedding)
    embedding[:first_scripted, -1] = 1
    output[ord("x"), -1] = 5
    for index, follower in enumerate(followers):
        embedding[first_scripted + index, index] = 1
        output[follower, index] = 50

    writer = gguf.GGUFWriter(path, "llama")
    writer.add_block_count(layers)
    writer.add_context_length(1 << 20)
    writer.add_embedding_length(width)
    writer.add_feed_forward_length(32)
    writer.add_head_count(heads)
    writer.add_key_length(32)
    writer.add_value_length(32)
    writer.add_layer_norm_rms_eps(1e-9)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("gpt-2")
    writer.add_token_list([str(piece) if isinstance(piece, Control) else spelling(piece) for piece in pieces])
    kinds = gguf.TokenType
    writer.add_token_types([kinds.CONTROL if isinstance(piece, Control) else kinds.NORMAL for piece in pieces])
    writer.add_token_merges([f"{spelling(bytes([255]))} {spelling(bytes([255]))}"])
    writer.add_bos_token_id(BOS)
    writer.add_eos_token_id(IM_END)
    writer.add_add_bos_token(adds_bos)
    writer.add_chat_template(CHATML)
    add_matrix("token_embd.weight", embedding)
    add_matrix("output.weight", output)
    gain = np.full(width, width**-0.5, np.float32)
    writer.add_tensor("output_norm.weight", gain)
    shapes = dict.fromkeys(["attn_q", "attn_k", "attn_v"], (32 * heads, width))
    shapes |= {
        "ffn_gate": (32, width),
        "ffn_up": (32, width),
        "attn_output": (width, 32 * heads),
        "ffn_down": (width, 32),
    }
    for layer in range(layers):
        for name in ("attn_norm", "ffn_norm"):
            writer.add_tensor(f"blk.{layer}.{name}.weight", gain)
        for name, shape in shapes.items():
            add_matrix(f"blk.{layer}.{name}.weight", np.zeros(shape, np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return starts
