"""Tiny random models for embeddings and reranking, as sentence-transformers and llama.cpp keep them."""

import json
import string

import gguf
import tokenizers
import torch
import transformers
from safetensors.torch import load_file
from support.checkpoints import randomize
from support.word_pieces import gguf_word_pieces

BERT = {
    "hidden_size": 96,
    "intermediate_size": 160,
    "num_hidden_layers": 2,
    "num_attention_heads": 3,
    "max_position_embeddings": 320,
}


def save_pooling(folder, further_modules=("Normalize",), **settings):
    names = ["Transformer", "Pooling", *further_modules]
    modules = [
        {"path": f"{index}_{name}" if index else "", "type": f"sentence_transformers.models.{name}"}
        for index, name in enumerate(names)
    ]
    (folder / "modules.json").write_text(json.dumps(modules))
    (folder / "1_Pooling").mkdir(exist_ok=True)
    (folder / "1_Pooling/config.json").write_text(json.dumps(settings))


def save_tiny_bert(model_class, folder, **settings):
    """Each letter is a token. Returns the model and its tokenizer."""
    letters = string.ascii_lowercase
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *letters, *(f"##{letter}" for letter in letters)]
    tokenizer = transformers.BertTokenizer({token: index for index, token in enumerate(tokens)})
    tokenizer.save_pretrained(folder)
    torch.manual_seed(1)
    model = model_class(transformers.BertConfig(vocab_size=len(tokens), **BERT | settings)).eval()
    randomize(model)
    model.save_pretrained(folder)
    return model, tokenizer


def convert_bert_to_gguf(folder, path, pooling=None, heads=()):
    """Writes an F32 GGUF file, with the tokenizer's keys as llama.cpp's converter writes them.

    `heads` lists which of "pooler.dense" and "classifier" to keep.
    """
    config = transformers.AutoConfig.from_pretrained(folder)
    writer = gguf.GGUFWriter(path, "bert")
    writer.add_block_count(config.num_hidden_layers)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_layer_norm_eps(config.layer_norm_eps)
    writer.add_causal_attention(False)
    if pooling:
        writer.add_pooling_type(pooling)

    tokenizer = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
    tokens, types = gguf_word_pieces(tokenizer)
    writer.add_tokenizer_model("bert")
    writer.add_tokenizer_pre("jina-v2-en")  # llama.cpp's name for BERT's uncased vocabulary
    writer.add_token_list(tokens)
    writer.add_token_types(types)
    writer.add_token_type_count(config.type_vocab_size)
    writer.add_unk_token_id(tokenizer.token_to_id("[UNK]"))
    writer.add_bos_token_id(tokenizer.token_to_id("[CLS]"))
    writer.add_sep_token_id(tokenizer.token_to_id("[SEP]"))
    writer.add_eos_token_id(tokenizer.token_to_id("[SEP]"))
    writer.add_pad_token_id(tokenizer.token_to_id("[PAD]"))
    writer.add_mask_token_id(tokenizer.token_to_id("[MASK]"))
    writer.add_add_bos_token(True)
    writer.add_add_eos_token(True)
    writer.add_add_sep_token(False)

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.BERT, config.num_hidden_layers)
    head_names = {"pooler.dense": "cls", "classifier": "cls.output"}
    for name, tensor in load_file(folder / "model.safetensors").items():
        stem, suffix = name.removeprefix("bert.").rsplit(".", 1)
        if suffix != "position_ids" and (stem in heads or stem not in head_names):
            writer.add_tensor(f"{head_names.get(stem) or names.get_name(stem)}.{suffix}", tensor.numpy())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path
