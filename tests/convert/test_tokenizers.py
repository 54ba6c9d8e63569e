"""A converted file gives the tokens that the `tokenizers` package gives, in samovar and in llama.cpp."""

import json
import shutil

import gguf
import numpy as np
import pytest
from safetensors.numpy import load_file, save_file
from support.checkpoints import save_tiny
from support.families import FAMILIES
from support.llama_cpp import llama_cpp_tokens
from text.tokenizer.test_against_tokenizers import (
    LEGACY,
    PIPELINES,
    TEXTS,
    byte_level,
    byte_tokenizer,
    fallback_tokenizer,
    split,
    train,
)
from tokenizers import AddedToken, Regex, Tokenizer, processors
from tokenizers import normalizers as norm
from tokenizers import pre_tokenizers as pre

ODD_TEXT = "a" + "".join(TEXTS[:300])
# llama.cpp normalizes nothing and only approximates some patterns, so it gets ordinary texts.
PLAIN_TEXTS = [
    "The quick camelCase HTTPServer's 1234567 (3.14)...\n\n    x_y += 42",
    "Привет, 中文。 é 😀<think> the",
]


@pytest.fixture(scope="module")
def byte_model():
    vocab, merges = train(byte_level(), initial_alphabet=pre.ByteLevel.alphabet())
    return vocab, merges[:-1500]  # the last tokens are reached only with ignore_merges


@pytest.fixture(scope="module")
def character_model():
    """As in a SentencePiece model, any two tokens that spell a third may merge."""
    vocab, _ = train(pre.Metaspace(split=False), limit_alphabet=150)
    vocab = {token: index for token, index in vocab.items() if "\0" not in token}  # llama.cpp ends a token there
    cuts = ((token[:cut], token[cut:]) for token in sorted(vocab, key=vocab.get) for cut in range(1, len(token)))
    return vocab, [pair for pair in cuts if all(part in vocab for part in pair)]


@pytest.fixture
def model_with(tiny, tmp_path):
    """model_with(tokenizer) gives a folder whose model has a few more embeddings than that has tokens."""

    def save(tokenizer, family=None, spare_rows=3):
        folder = shutil.copytree(tiny, tmp_path / "folder")
        if family is not None:
            save_tiny(FAMILIES[family][0], folder, **FAMILIES[family][1])
        tensors = load_file(folder / "model.safetensors")
        for name in {"model.embed_tokens.weight", "lm_head.weight"} & set(tensors):
            tensors[name] = np.zeros((tokenizer.get_vocab_size() + spare_rows, tensors[name].shape[1]), np.float16)
        save_file(tensors, folder / "model.safetensors")
        tokenizer.save(str(folder / "tokenizer.json"))
        (folder / "tokenizer_config.json").unlink()
        return folder

    return save


@pytest.fixture
def check(convert, samovar):
    def run(folder, in_llama_cpp=True):
        oracle = Tokenizer.from_file(str(folder / "tokenizer.json"))
        model = convert(folder, "f16")
        ours = samovar("tokenize", "-m", model, "--stdin", "--ids", "--no-escape", stdin=ODD_TEXT).stdout
        assert json.loads(ours) == oracle.encode(ODD_TEXT).ids
        if in_llama_cpp:
            assert llama_cpp_tokens(model, PLAIN_TEXTS) == [oracle.encode(text).ids for text in PLAIN_TEXTS]
        return model

    return run


@pytest.mark.parametrize("repository", ["HuggingFaceTB/SmolLM2-135M-Instruct", "openai-community/gpt2"])
def test_a_published_tokenizer_survives(repository, download, model_with, check):
    check(model_with(Tokenizer.from_file(str(download(repository, "tokenizer.json") / "tokenizer.json"))))


@pytest.mark.parametrize("repository", ["google-bert/bert-base-uncased", "google-bert/bert-base-cased"])
def test_word_pieces_survive(repository, download, model_with, check):
    """This llama.cpp puts every text in lower case."""
    model = check(
        model_with(Tokenizer.from_file(str(download(repository, "tokenizer.json") / "tokenizer.json"))),
        "uncased" in repository,
    )
    # With add_sep_token, llama.cpp's reranker would put a second [SEP] after the query.
    fields = gguf.GGUFReader(model).fields
    flags = [fields[f"tokenizer.ggml.add_{role}_token"].contents() for role in ("bos", "eos", "sep")]
    assert flags == [True, True, False]


@pytest.fixture
def unigram(download):
    return Tokenizer.from_file(str(download("google-t5/t5-small", "tokenizer.json") / "tokenizer.json"))


@pytest.mark.parametrize("spaces", ["split", "replaced", "kept"])
def test_a_unigram_tokenizer_survives(spaces, unigram, model_with, convert, samovar):
    """The three ways in which published files treat a run of spaces."""
    if spaces != "split":
        unigram.pre_tokenizer = pre.Metaspace()
    if spaces == "replaced":
        unigram.normalizer = norm.Sequence([unigram.normalizer, norm.Replace(Regex(" {2,}"), " ")])
    model = convert(model_with(unigram), "f16")
    assert "unlike in SentencePiece" in convert.log
    texts = [*PLAIN_TEXTS, "ｆｕｌｌ ﬁt ½ नमस्ते مرحبا"]
    expected = [unigram.encode(text).ids for text in texts]
    assert [json.loads(samovar("tokenize", "-m", model, "--stdin", "--ids", stdin=t).stdout) for t in texts] == expected
    assert llama_cpp_tokens(model, texts) == expected


def test_further_steps_before_unigram_are_refused(unigram, model_with, refusal):
    unigram.pre_tokenizer = pre.Sequence([pre.Metaspace(), pre.Digits()])
    assert "does more than Precompiled and Metaspace" in refusal(model_with(unigram))


@pytest.mark.parametrize("name", PIPELINES)
def test_a_byte_level_pipeline_is_recognized(name, byte_model, model_with, check, convert):
    tokenizer = byte_tokenizer(byte_model, PIPELINES[name][0], **PIPELINES[name][1])
    tokenizer.add_special_tokens(["<s>"])
    tokenizer.add_tokens([AddedToken("<think>", normalized=False)])
    opening = [("<s>", tokenizer.token_to_id("<s>"))]
    tokenizer.post_processor = processors.TemplateProcessing(single="<s> $A", special_tokens=opening)
    # llama.cpp has no ignore_merges for gpt-4o, and splits Falcon's digits before it spells bytes.
    check(model_with(tokenizer), in_llama_cpp=name not in ("gpt-4o", "falcon"))
    assert "GGUF cannot" not in convert.log


@pytest.mark.parametrize(
    ("family", "normalizer", "kind"),
    [
        ("llama", LEGACY, "llama"),
        ("gemma3", norm.Replace(" ", "▁"), "llama"),
        ("gemma4 31b", norm.Replace(" ", "▁"), "gemma4"),
    ],
)
def test_a_tokenizer_with_byte_fallback_survives(family, normalizer, kind, character_model, model_with, check, convert):
    tokenizer = fallback_tokenizer(character_model)
    tokenizer.normalizer = normalizer
    tokenizer.add_special_tokens(["<unk>", "<s>", "</s>"])
    model = check(model_with(tokenizer, family))
    assert gguf.GGUFReader(model).fields["tokenizer.ggml.model"].contents() == kind
    assert "GGUF cannot" not in convert.log


def test_a_difference_on_rare_texts_is_reported(byte_model, model_with, convert):
    tokenizer = byte_tokenizer(byte_model, [byte_level(use_regex=True)])
    tokenizer.add_tokens([AddedToken("<mask>", lstrip=True)])
    convert(model_with(tokenizer))
    assert "'<mask>'" in convert.log


@pytest.mark.parametrize(
    ("steps", "normalizer", "spare_rows", "complaint"),
    [
        ([*split(r"\p{N}{2}"), byte_level(True)], None, 0, "splits text unlike any with a name"),
        ([byte_level(True)], norm.Lowercase(), 0, "has a normalizer other than NFC"),
        ([byte_level(True)], None, -100, "They do not belong together"),
    ],
)
def test_what_gguf_cannot_hold_is_refused(steps, normalizer, spare_rows, complaint, byte_model, model_with, refusal):
    assert complaint in refusal(model_with(byte_tokenizer(byte_model, steps, normalizer), spare_rows=spare_rows))
