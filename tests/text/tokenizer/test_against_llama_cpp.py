"""A GGUF file gives llama.cpp's tokens, or those of the model's publisher where the two differ."""

import base64
import json
import struct
import subprocess
from importlib.resources import files

import gguf
import pytest
from mistral_common.tokens.tokenizers.tekken import Tekkenizer
from support.llama_cpp import find_program, llama_cpp_tokens
from text.tokenizer.test_against_tokenizers import (
    DIGIT,
    GPT4O,
    LLAMA3,
    PIPELINES,
    TEXTS,
    byte_level,
    byte_tokenizer,
    split,
    write_gguf,
)
from tokenizers import Tokenizer, models, pre_tokenizers

NORMAL, UNKNOWN, CONTROL = gguf.TokenType.NORMAL, gguf.TokenType.UNKNOWN, gguf.TokenType.CONTROL

WHOLE_WORD = "zzz"  # a token that no merge produces, so it needs ignore_merges
SAMPLES = [
    *["नमस्ते दुनिया।", "हिंदी १२३४", "مَرْحَبًا، بك", "عام ٢٠٢٤؟", "你好，世界。", "中文abc１２3", "かなカナー 한국어"],
    *["1234567 3.14", "x2 10,000 ½²", "It's I'LL they'd", "camelCase HTTPServer", "Привет, Éva!"],
    *[
        "if (a[i] >= 0) {\n",
        "x_y += `$z`;//\n/",
        "a.b(c)|^~ #d",
        "a  b   c\t\td ",
        "\n\n  x \r\n\n",
        " \xa0y\u3000😀👍🏽",
    ],
]


# Names for which llama.cpp differs from the model's publisher. The publisher's pipeline is then the oracle.
PUBLISHERS_PIPELINES = {
    # llama.cpp's patterns for these split words at combining marks, and its "pixtral" has Llama 3's pattern.
    **dict.fromkeys(["tekken", "pixtral"], PIPELINES["tekken"]),
    **dict.fromkeys(["gpt-4o", "llama4"], PIPELINES["gpt-4o"]),
    **dict.fromkeys(["kanana2", "talkie", "minimax-m2"], ([*split(GPT4O), byte_level()], {})),
    # llama.cpp does not set ignore_merges.
    "smaug-bpe": PIPELINES["llama-bpe"],
    # llama.cpp splits digits before the byte-level mapping, not after it.
    "falcon": PIPELINES["falcon"],
    # llama.cpp uses Llama 3's pattern.
    "falcon3": ([pre_tokenizers.Punctuation("contiguous"), byte_level(True), DIGIT], {"ignore_merges": True}),
    # llama.cpp does not count ~ as a symbol.
    **dict.fromkeys(["deepseek-v3", "hunyuan-dense", "joyai-llm"], PIPELINES["deepseek-v3"]),
    # llama.cpp misses U+3000 in a character range.
    "deepseek-coder": PIPELINES["deepseek-coder"],
    "deepseek-llm": (
        [
            *split(
                "[\r\n]", r"\s?[\p{Lu}\p{Ll}]+", r"\s?[!-/:-~！-／：-～‘-‟　-。]+", r"\s+$", "[一-龥ࠀ-一가-\ud7ff]+"
            ),
            DIGIT,
            byte_level(),
        ],
        {},
    ),
    # These names are newer than conda-forge's build of llama.cpp.
    "mellum2": PIPELINES["smollm"],
    "minicpm5": ([*split(r"\p{N}{1,3}", LLAMA3.replace("{1,3}", "+")), byte_level()], {"ignore_merges": True}),
}
NEWER_THAN_THE_ORACLE = {"mellum2", "minicpm5", "talkie"}


def llama_tokenize(path, text):
    """Runs llama-tokenize. It starts faster than llama_cpp_tokens, but adds an EOS only where it adds a BOS."""
    command = [find_program("llama-tokenize"), "-m", path, "--stdin", "--ids", "--no-escape", "--log-disable"]
    return json.loads(subprocess.run(command, input=text.encode(), capture_output=True, check=True).stdout)


def spelled(text):
    return byte_level().pre_tokenize_str(text)[0][0]


def with_pre_tokenizer(path, name):
    """Copies a GGUF file with its pre-tokenizer changed from "default" to `name`; far quicker than writing it again."""
    key = b"tokenizer.ggml.pre"
    default, wanted = (
        key + struct.pack("<IQ", gguf.GGUFValueType.STRING, len(text)) + text.encode() for text in ("default", name)
    )
    copy = path.with_name(f"{name}.gguf")
    copy.write_bytes(path.read_bytes().replace(default, wanted))
    return copy


def write_byte_level_gguf(path, tokens, merges, control_count, bos, eos):
    """Omits add_bos_token, so that the pre-tokenizer's default applies."""

    def fill(writer):
        writer.add_tokenizer_pre("default")
        writer.add_token_merges([" ".join(pair) for pair in merges])
        writer.add_bos_token_id(bos)
        writer.add_eos_token_id(eos)

    types = [CONTROL] * control_count + [NORMAL] * (len(tokens) - control_count)
    return write_gguf(path, "gpt2", tokens, types, fill)


@pytest.fixture(scope="module")
def substring_bpe():
    """A BPE model in which every substring of a sample is a token, so each word merges into one and ids show splits."""
    parts = {text[begin:end] for text in map(spelled, SAMPLES) for end in range(len(text) + 1) for begin in range(end)}
    tokens = sorted(parts | set(byte_level().alphabet()), key=lambda token: (-len(token), token))
    merges = [(token[:cut], token[cut:]) for token in tokens if len(token) > 1 for cut in {1, len(token) - 1}]
    return {token: id for id, token in enumerate(["<s>", "</s>", WHOLE_WORD, *tokens])}, merges


def test_every_pre_tokenizer_name_gives_the_right_splits_and_bos(substring_bpe, ask, encode, tmp_path, subtests):
    vocab, merges = substring_bpe
    unnamed = write_byte_level_gguf(tmp_path / "unnamed.gguf", list(vocab), merges, control_count=2, bos=0, eos=1)
    [names] = ask(unnamed, ["names"])
    assert set(PUBLISHERS_PIPELINES) < set(names)
    text = "</s>".join([*SAMPLES, WHOLE_WORD])
    for name in names:
        with subtests.test(name):
            path = with_pre_tokenizer(unnamed, name)
            if name in PUBLISHERS_PIPELINES:
                steps, options = PUBLISHERS_PIPELINES[name]
                publishers = byte_tokenizer(substring_bpe, steps, **options)
                publishers.add_special_tokens(["</s>"])
                prefix = [] if name in NEWER_THAN_THE_ORACLE else llama_tokenize(path, "</s>")[:-1]
                expected = prefix + publishers.encode(text).ids
            else:
                expected = llama_tokenize(path, text)
            assert encode(path, "full", [text]) == [expected]


def test_pixtral_and_ollamas_default_are_tekken_for_its_vocabulary(encode, tmp_path):
    source = files("mistral_common") / "data/tekken_240911.json"
    oracle = Tekkenizer.from_file(str(source))
    controls = [oracle.id_to_piece(id) for id in range(oracle.num_special_tokens)]
    entries = json.loads(source.read_bytes())["vocab"][: oracle.n_words - len(controls)]
    letters = gguf.vocab.bytes_to_unicode()
    words = [base64.b64decode(entry["token_bytes"]).decode("latin-1").translate(letters) for entry in entries]
    known = set(words)
    cuts = ((word[:cut], word[cut:]) for word in words for cut in range(1, len(word)))
    merges = [pair for pair in cuts if known.issuperset(pair)]
    unnamed = write_byte_level_gguf(tmp_path / "unnamed.gguf", controls + words, merges, len(controls), bos=1, eos=2)

    texts = ["समोवर एक धातु का बर्तन है, जिसमें चाय के लिए पानी उबाला जाता है।", *SAMPLES]
    expected = [oracle.encode(text, bos=True, eos=False) for text in texts]
    assert encode(with_pre_tokenizer(unnamed, "pixtral"), "full", texts) == expected
    assert encode(unnamed, "full", texts) == expected


@pytest.mark.parametrize("model", ["HuggingFaceTB/SmolLM2-135M-Instruct", "openai-community/gpt2"])
def test_a_vocabulary_is_recognized_where_ollama_names_no_pre_tokenizer(model, download, encode, tmp_path):
    oracle = Tokenizer.from_file(str(download(model, "tokenizer.json") / "tokenizer.json"))
    tokens = [oracle.id_to_token(id) for id in range(oracle.get_vocab_size())]
    merges = json.loads(oracle.to_str())["model"]["merges"]
    added = oracle.get_added_tokens_decoder()
    controls = next(id for id in range(len(tokens)) if id not in added)
    path = write_byte_level_gguf(tmp_path / "unnamed.gguf", tokens, merges, controls, bos=1, eos=2)
    assert encode(path, "full", TEXTS) == [encoding.ids for encoding in oracle.encode_batch(TEXTS)]


UNK, BOS, EOS, SEP, A = range(5)


def write_small_gguf(path, model, **flags):
    """The text "a" is the token A with every model."""
    tokens = ["<unk>", "<s>", "</s>", "<sep>", "a" if model in ("gpt2", "gemma4") else "▁a", "▁", "b", "bb", "<0x0A>"]

    def fill(writer):
        writer.add_tokenizer_pre("roberta-bpe" if model == "gpt2" else "default")
        writer.add_token_scores([-1.0] * len(tokens))
        writer.add_token_merges(["b b"])
        writer.add_add_space_prefix(model in ("llama", "t5"))
        for role, id in {"unknown": UNK, "bos": BOS, "eos": EOS, "seperator": SEP, "mask": UNK}.items():
            writer.add_uint32(f"tokenizer.ggml.{role}_token_id", id)
        for name, value in flags.items():
            writer.add_key_value(f"tokenizer.ggml.{name}", value, gguf.GGUFValueType.get_type(value))

    return write_gguf(path, model, tokens, [UNKNOWN, *[CONTROL] * 3, *[NORMAL] * 5], fill)


@pytest.mark.parametrize("model", ["gpt2", "llama", "gemma4", "t5", "bert"])
@pytest.mark.parametrize(
    "flags",
    [
        {},
        {"add_bos_token": False, "add_eos_token": False, "add_sep_token": False},
        {"add_bos_token": True, "add_eos_token": True, "add_sep_token": False},
        {"add_bos_token": True, "add_eos_token": False, "add_sep_token": True},
    ],
    ids=lambda flags: "-".join(map(str, flags.values())) or "unset",
)
def test_bos_eos_and_separator_match_llama_cpp(model, flags, encode, tmp_path):
    path = write_small_gguf(tmp_path / "small.gguf", model, **flags)
    [ours] = encode(path, "full", ["a"])
    assert A in ours
    assert [ours] == llama_cpp_tokens(path, ["a"])


@pytest.mark.parametrize(
    ("model", "flags", "expected"),
    [("bert", {"add_sep_token": False}, [BOS, A, SEP]), ("gemma4", {"add_bos_token": False}, [BOS, A])],
)
def test_a_flag_does_not_take_away_a_token_that_the_model_needs(model, flags, expected, encode, tmp_path):
    assert encode(write_small_gguf(tmp_path / "small.gguf", model, **flags), "full", ["a"]) == [expected]


@pytest.mark.parametrize(
    ("model", "add_sep_token", "ids", "types"),
    [
        ("bert", False, [BOS, A, SEP, A, SEP], [0, 0, 0, 1, 1]),
        ("bert", True, [BOS, A, SEP, A, SEP], [0, 0, 0, 1, 1]),
        ("t5", False, [BOS, A, EOS, A, EOS], [0] * 5),
        ("t5", True, [BOS, A, EOS, SEP, A, EOS], [0] * 6),
    ],
)
def test_add_sep_token_is_a_second_separator_except_in_bert(model, add_sep_token, ids, types, encode_pair, tmp_path):
    flags = {"add_bos_token": True, "add_eos_token": True, "add_sep_token": add_sep_token}
    assert encode_pair(write_small_gguf(tmp_path / "small.gguf", model, **flags), "a", "a") == (ids, types)


@pytest.mark.parametrize("model", ["gpt2", "llama", "gemma4", "t5", "bert"])
def test_the_normalizers_keys_take_effect_with_every_model(model, encode, tmp_path):
    flags = {"normalizer.lowercase": True, "normalizer.strip_accents": True, "remove_extra_whitespaces": True}
    assert encode(write_small_gguf(tmp_path / "small.gguf", model, **flags), "plain", ["  Á "]) == [[A]]


@pytest.mark.parametrize("model", ["llama", "t5"])
@pytest.mark.parametrize(("form", "texts"), [("nfc", ["\u212b", "\u00c5"]), ("nfkc", ["ａ", "a"])])
def test_the_nfc_and_nfkc_keys_take_effect(model, form, texts, encode, tmp_path):
    tokens = ["<unk>", "<s>", "</s>", "▁", "a", "\u00c5"]

    def fill(writer):
        writer.add_token_scores([-1.0] * len(tokens))
        writer.add_bool(f"tokenizer.ggml.normalizer.{form}", True)

    path = write_gguf(tmp_path / "small.gguf", model, tokens, [UNKNOWN, CONTROL, CONTROL, *[NORMAL] * 3], fill)
    assert [ids[-1] for ids in encode(path, "plain", texts)] == [tokens.index(texts[1])] * 2


@pytest.mark.parametrize("scheme", ["first", "always"])
def test_the_prepend_scheme_key_places_spaces_as_metaspace_does(scheme, encode, tmp_path):
    vocabulary = {token: id for id, token in enumerate(["<unk>", "<s>", "</s>", "<sep>", "▁a", "▁", "b", "bb"])}
    oracle = Tokenizer(models.BPE(vocabulary, [("b", "b")]))
    oracle.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme=scheme, split=False)
    oracle.add_special_tokens(["<sep>"])
    flags = {"metaspace.prepend_scheme": scheme, "add_bos_token": False}
    texts = ["b<sep>bb", " b<sep> b", "<sep>b"]
    ours = encode(write_small_gguf(tmp_path / "small.gguf", "llama", **flags), "full", texts)
    assert ours == [oracle.encode(text).ids for text in texts]
