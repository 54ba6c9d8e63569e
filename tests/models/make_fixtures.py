"""Regenerates the GGUF fixtures of support/converted.py and support/vision_models.py, with llama.cpp's converter.

No test runs this.

    PYTHONPATH=tests .venv/bin/python tests/models/make_fixtures.py PATH/TO/convert_hf_to_gguf.py [NAME...]

The converter recognizes a pre-tokenizer by a hash, which the tiny tokenizer does not match, so this script supplies the
name. Nothing else in the converter is changed.
"""

import io
import json
import runpy
import string
import sys
import tempfile
from pathlib import Path

CONVERTER = Path(sys.argv[1]).resolve()
sys.path[:0] = [str(CONVERTER.parent), str(CONVERTER.parent / "gguf-py")]

import sentencepiece  # noqa: E402
import tokenizers  # noqa: E402
import transformers  # noqa: E402
from conversion.base import TextModel  # noqa: E402
from support import vision_models  # noqa: E402
from support.checkpoints import CHATML, save_tokenizer  # noqa: E402
from support.converted import DECODERS, ENCODERS, VOCABULARY, build_model, fixture  # noqa: E402
from support.prediction import add_nextn_block, build_assistant  # noqa: E402

WITH_SENTENCEPIECE = ("llama", "phi3", "gemma3", "gemma3 4b", "minicpm3")
PREDICTION_FILES = ("qwen35 mtp", "gemma4 e2b mtp")  # only the block of the model that the name begins with
MMPROJ_FILES = sorted({f"mmproj {case.mmproj}" for case in vision_models.VISION_MODELS.values()})


def save_sentencepiece(folder):
    model = io.BytesIO()
    lines = [f"{first}{second} tea" for first in string.ascii_lowercase for second in "aeiou"]
    options = {"model_type": "bpe", "byte_fallback": True, "vocab_size": VOCABULARY, "minloglevel": 2}
    sentencepiece.SentencePieceTrainer.train(sentence_iterator=iter(lines), model_writer=model, **options)
    (folder / "tokenizer.model").write_bytes(model.getvalue())
    config = {"tokenizer_class": "LlamaTokenizer", "chat_template": CHATML}
    (folder / "tokenizer_config.json").write_text(json.dumps(config))


def save_gemma4_tokenizer(folder):
    special = ["<pad>", "<eos>", "<bos>", "<unk>"]
    tokens = [*special, *(f"<0x{byte:02X}>" for byte in range(256)), "▁", *string.ascii_lowercase, "th"]
    tokens += [f"<unused{index}>" for index in range(VOCABULARY - len(tokens))]
    vocabulary = {token: index for index, token in enumerate(tokens)}
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE(vocabulary, [("t", "h")], byte_fallback=True))
    tokenizer.decoder = tokenizers.decoders.Sequence([tokenizers.decoders.ByteFallback()])
    names = dict(zip(("pad_token", "eos_token", "bos_token", "unk_token"), special, strict=True))
    transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer, **names).save_pretrained(folder)


def save_word_pieces(folder):
    letters = string.ascii_lowercase
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *letters, *(f"##{letter}" for letter in letters)]
    transformers.BertTokenizer({token: index for index, token in enumerate(tokens)}).save_pretrained(folder)


def as_published(name, folder):
    """Adds what the published folders have, and transformers leaves out."""
    if name.startswith("qwen35"):
        add_nextn_block(folder)
    config = json.loads((folder / "config.json").read_text())
    if name.startswith("nemotron"):
        letters = {"linear_attention": "M", "full_attention": "*", "mlp": "-", "moe": "E"}
        pattern = "".join(letters[kind] for kind in config.pop("layers_block_type"))
        config |= {"hybrid_override_pattern": pattern, "num_hidden_layers": len(pattern), "rms_norm_eps": 1e-5}
        config |= {"rope_theta": 10000, "partial_rotary_factor": 1.0}
        if name == "nemotron_h":
            del config["model_type"]  # otherwise the converter takes transformers' defaults for experts
            config = {key: value for key, value in config.items() if "expert" not in key and "moe" not in key}
    elif name == "gemma4 12b":
        config |= {"architectures": ["Gemma4UnifiedForConditionalGeneration"], "moe_intermediate_size": None}
    (folder / "config.json").write_text(json.dumps(config))


def save_vision_source(name, folder):
    vision_models.save_vision_model(name, folder)
    vision_models.as_published(name, folder)


def save_text_source(name, folder):
    model = name.removesuffix(" mtp")
    is_assistant = name in PREDICTION_FILES and name.startswith("gemma4")
    (build_assistant(model, has_clusters=True) if is_assistant else build_model(model)).save_pretrained(folder)
    as_published(name, folder)
    if name in ENCODERS:
        save_word_pieces(folder)
    elif name in WITH_SENTENCEPIECE:
        save_sentencepiece(folder)
    elif name.startswith("gemma4"):
        save_gemma4_tokenizer(folder)
    else:
        save_tokenizer(folder)


def convert(name, folder):
    if name in MMPROJ_FILES or name in vision_models.OWN_TEXT_MODELS:
        save_vision_source(name.removeprefix("mmproj "), folder)
    else:
        save_text_source(name, folder)
    TextModel.get_vocab_base_pre = lambda *_: "bert-bge" if name in ENCODERS else "gpt-2"
    fixture(name).parent.mkdir(parents=True, exist_ok=True)
    sys.argv = [str(CONVERTER), str(folder), "--outtype", "f16", "--outfile", str(fixture(name)), "--model-name", name]
    if name in MMPROJ_FILES:
        sys.argv.append("--mmproj")
    elif name in PREDICTION_FILES and not name.startswith("gemma4"):
        sys.argv.append("--mtp")
    runpy.run_path(str(CONVERTER), run_name="__main__")


for chosen in sys.argv[2:] or [*DECODERS, *ENCODERS, *PREDICTION_FILES, *vision_models.OWN_TEXT_MODELS, *MMPROJ_FILES]:
    with tempfile.TemporaryDirectory() as scratch:
        convert(chosen, Path(scratch, "tiny"))
