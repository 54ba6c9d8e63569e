"""Compares samovar's tokenizers with the `tokenizers` and `sentencepiece` packages on seeded, generated text."""

import io
import json
import random
import unicodedata

import gguf
import pytest
import sentencepiece
from support.word_pieces import gguf_word_pieces
from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, processors, trainers
from tokenizers import normalizers as norm
from tokenizers import pre_tokenizers as pre

FRAGMENTS = [
    *["the", "The", "THE", "quick", "camelCase", "HTTPServer", "a", "I", "x_y", "ſ", "İ", "ß", "ΣΑΣ", "ǅ", "ʰ"],
    *["'s", "'S", "'t", "'re", "'LL", "'ve", "'d", "'m", "'ſ", "’s", "'"],
    *["0", "7", "42", "2024", "1234567", "3.14", "²", "½", "٣٤٥٦", "Ⅳ", "１２"],
    *[" ", " ", " ", " ", "  ", "    ", "\t", "\n", "\n\n", "\r\n", " \n", "\v", "\f", "\x1c", "\x85", "\xa0"],
    *["\u180e", "\u2003", "\u2028", "\u3000", "\u200b", "\u200d", "\ufeff", "\ufffd", "\0", "\x04", "\x7f", "▁"],
    *[".", ",", "!?", "...", "/", "//", "(", ")", "[", "]", "$", "+=", "<", ">", "`", "^", "|", "~", "-", "#", "##"],
    *["é", "e\u0301", "\u0323\u0307", "q\u0307\u0323", "\u0338", "\u212b", "ﬁ", "ü", "Привет", "مرحبا", "नमस्ते"],
    *[
        "中文",
        "。",
        "，",
        "、",
        "ひらがな",
        "カタカナー",
        "한국어",
        "\u1112\u1161\u11ab",
        "가\u11a7",
        "ไทย",
        "𠀀",
        "😀",
        "👍🏽",
    ],
    *["<s>", "</s>", "<|end|>", "<|endoftext|>", "<|im_start|>", "[CLS]", "<mask>", "<think>", "<|"],
]
# Outside regexes, `tokenizers` uses old Unicode tables. So random characters are limited to those whose category is
# unchanged since Unicode 3.2.
OLD_CHARACTERS = [
    c
    for c in map(chr, [*range(0x3400), *range(0xF900, 0x10000)])
    if unicodedata.ucd_3_2_0.category(c) == unicodedata.category(c) != "Cn"
]


def generate(seed, count, fragments=FRAGMENTS):
    rng = random.Random(seed)

    def part():
        return rng.choice(OLD_CHARACTERS if rng.random() < 0.08 else fragments) * rng.choice([1, 1, 1, 1, 2, 3])

    return ["".join(part() for _ in range(rng.randrange(20))) for _ in range(count)]


TEXTS = generate(seed=1, count=600)
# As in real vocabularies, no merge spells the name of an added token.
CORPUS = generate(seed=2, count=1500, fragments=[f for f in FRAGMENTS if f[0] != "<" or f[-1] != ">"])


@pytest.fixture
def compare(encode, tmp_path):
    """compare(oracle) checks the oracle's own tokenizer.json, unless it is given another file."""

    def run(oracle, path=None, texts=TEXTS):
        if path is None:
            path = tmp_path / "tokenizer.json"
            oracle.save(str(path))
        for mode in ("plain", "full"):
            oracle.encode_special_tokens = mode == "plain"
            for text, ids in zip(texts, encode(path, mode, texts), strict=True):
                assert ids == oracle.encode(text, add_special_tokens=mode == "full").ids, (mode, text[:200])
        return path

    return run


def byte_level(use_regex=False):
    return pre.ByteLevel(add_prefix_space=False, use_regex=use_regex)


def split(*patterns):
    return [pre.Split(Regex(pattern), "isolated") for pattern in patterns]


def train(pre_tokenizer, **options):
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizer
    tokenizer.train_from_iterator(CORPUS, trainers.BpeTrainer(vocab_size=4000, show_progress=False, **options))
    model = json.loads(tokenizer.to_str())["model"]
    return model["vocab"], [tuple(pair) for pair in model["merges"]]


@pytest.fixture(scope="module")
def byte_model():
    """Trained on whole texts, so that tokens span the places where a pre-tokenizer splits and a wrong split shows.

    The last merges are left out. Their tokens can then be reached only with ignore_merges.
    """
    vocab, merges = train(byte_level(), initial_alphabet=pre.ByteLevel.alphabet())
    return vocab, merges[:-1500]


def byte_tokenizer(byte_model, steps, normalizer=None, ignore_merges=False):
    tokenizer = Tokenizer(models.BPE(*byte_model, ignore_merges=ignore_merges))
    tokenizer.normalizer = normalizer
    tokenizer.pre_tokenizer = pre.Sequence(steps)
    tokenizer.decoder = decoders.ByteLevel()
    return tokenizer


@pytest.mark.parametrize(
    "repository",
    [
        "HuggingFaceTB/SmolLM2-135M-Instruct",
        "openai-community/gpt2",
        "google-bert/bert-base-uncased",
        "FacebookAI/roberta-base",
    ],
)
def test_published_files_match(repository, download, compare, pieces):
    folder = download(repository, "tokenizer.json", "tokenizer_config.json", "config.json")
    oracle = Tokenizer.from_file(str(folder / "tokenizer.json"))
    compare(oracle, folder)

    ours = pieces(folder)
    assert len(ours) == oracle.get_vocab_size()
    ids = oracle.encode("Tokenizing café 中文 is unbelievable", add_special_tokens=False).ids
    assert b"".join(ours[id] for id in ids).decode().lstrip() == oracle.decode(ids, skip_special_tokens=False)


CONTRACTION = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
LEAD = r"[^\r\n\p{L}\p{N}]?"
SPACES = r"\s*[\r\n]+|\s+(?!\S)|\s+"
UPPER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]"
LOWER = r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
LLAMA3 = rf"{CONTRACTION}|{LEAD}\p{{L}}+|\p{{N}}{{1,3}}| ?[^\s\p{{L}}\p{{N}}]+[\r\n]*|{SPACES}"
QWEN2 = LLAMA3.replace("{1,3}", "")
QWEN35 = rf"{CONTRACTION}|{LEAD}[\p{{L}}\p{{M}}]+|\p{{N}}| ?[^\s\p{{L}}\p{{M}}\p{{N}}]+[\r\n]*|{SPACES}"
TEKKEN = rf"{LEAD}{UPPER}*{LOWER}+|{LEAD}{UPPER}+{LOWER}*|\p{{N}}| ?[^\s\p{{L}}\p{{N}}]+[\r\n/]*|{SPACES}"
GPT4O = (
    rf"{LEAD}{UPPER}*{LOWER}+{CONTRACTION}?|{LEAD}{UPPER}+{LOWER}*{CONTRACTION}?"
    rf"|\p{{N}}{{1,3}}| ?[^\s\p{{L}}\p{{N}}]+[\r\n/]*|{SPACES}"
)
DEEPSEEK_V3 = (
    r"""[!"#$%&'()*+,\-./:;<=>?@\[\\\]^_`{|}~][A-Za-z]+|[^\r\n\p{L}\p{P}\p{S}]?[\p{L}\p{M}]+"""
    rf"| ?[\p{{P}}\p{{S}}]+[\r\n]*|{SPACES}"
)
DIGIT = pre.Digits(individual_digits=True)

# By tokenizer.ggml.pre name: the pre-tokenizer's steps, and the other arguments of byte_tokenizer.
PIPELINES = {
    "gpt-2": ([byte_level(use_regex=True)], {}),
    "olmo": ([byte_level(use_regex=True)], {"normalizer": norm.NFC()}),
    "smollm": ([DIGIT, byte_level(use_regex=True)], {}),
    "llama-bpe": ([*split(LLAMA3), byte_level()], {"ignore_merges": True}),
    "dbrx": ([pre.Split(Regex(LLAMA3), "removed", invert=True), byte_level()], {}),
    "qwen2": ([*split(QWEN2), byte_level()], {"normalizer": norm.NFC()}),
    "qwen35": ([*split(QWEN35), byte_level()], {"normalizer": norm.NFC()}),
    "tekken": ([*split(TEKKEN), byte_level()], {"ignore_merges": True}),
    "gpt-4o": ([*split(GPT4O), byte_level()], {"ignore_merges": True}),
    "deepseek-v3": ([*split(r"\p{N}{1,3}", "[一-龥\u3040-ゟ゠-ヿ]+", DEEPSEEK_V3), byte_level()], {}),
    "deepseek-coder": (
        [*split("[\r\n]", r"\s?\p{L}+", r"\s?\p{P}+", "[一-龥ࠀ-一가-\ud7ff]+"), DIGIT, byte_level()],
        {},
    ),
    "falcon": ([pre.Punctuation("contiguous"), byte_level(True), pre.Digits(), *split("[0-9][0-9][0-9]")], {}),
    "bloom": ([*split(r" ?[^(\s|[.,!?…。，、।۔،])]+"), byte_level()], {}),
}


def write_gguf(path, model, tokens, types, fill, architecture="llama"):
    writer = gguf.GGUFWriter(path, architecture)
    writer.add_tokenizer_model(model)
    writer.add_token_list(tokens)
    writer.add_token_types(types)
    fill(writer)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.close()
    return path


@pytest.mark.parametrize("repository", ["google-bert/bert-base-uncased", "google-bert/bert-base-cased"])
def test_word_piece_matches_with_gguf_token_spellings(repository, download, compare, tmp_path):
    """Like a file from an older converter, this one has no key that says whether the model is cased."""
    oracle = Tokenizer.from_file(str(download(repository, "tokenizer.json") / "tokenizer.json"))
    path = write_gguf(tmp_path / "bert.gguf", "bert", *gguf_word_pieces(oracle), lambda writer: None)
    compare(oracle, path, [*TEXTS, "the▁cat", "a" * 100, "a" * 101])


@pytest.mark.parametrize("name", PIPELINES)
def test_published_pipelines_match_from_json_and_from_gguf(name, byte_model, compare, tmp_path):
    steps, options = PIPELINES[name]
    oracle = byte_tokenizer(byte_model, steps, **options)
    oracle.add_special_tokens(["<s>"])
    oracle.add_tokens([AddedToken("<think>", normalized=False)])
    bos = oracle.token_to_id("<s>")
    oracle.post_processor = processors.Sequence(
        [processors.ByteLevel(), processors.TemplateProcessing(single="<s> $A", special_tokens=[("<s>", bos)])]
    )
    compare(oracle)

    def fill(writer):
        writer.add_tokenizer_pre(name)
        writer.add_token_merges([" ".join(pair) for pair in byte_model[1]])
        writer.add_bos_token_id(bos)
        writer.add_add_bos_token(True)

    tokens = [oracle.id_to_token(id) for id in range(oracle.get_vocab_size())]
    kinds = {"<s>": gguf.TokenType.CONTROL, "<think>": gguf.TokenType.USER_DEFINED}
    types = [kinds.get(token, gguf.TokenType.NORMAL) for token in tokens]
    compare(oracle, write_gguf(tmp_path / "vocabulary.gguf", "gpt2", tokens, types, fill))


@pytest.mark.parametrize("invert", [False, True])
@pytest.mark.parametrize("behavior", ["removed", "isolated", "merged_with_previous", "merged_with_next", "contiguous"])
def test_split_behaviors_match(behavior, invert, byte_model, compare):
    for pattern in (" ", Regex(r"[\s\p{P}]")):
        compare(byte_tokenizer(byte_model, [pre.Split(pattern, behavior, invert), byte_level()]), texts=TEXTS[:150])


@pytest.mark.parametrize(
    "pattern",
    [
        r"\s",
        r"[^\S\n]+",
        r"\w+",
        r"[\w]+",
        r"\W\d|\h\v",
        r"\b.",
        r"\B.",
        r"\p{Han}+|\p{^Latin}\p{Katakana}",
        r"[\p{L}&&[^\p{Han}a-f]]+",
        r"[^\p{L}&&[^e]][[0-3][\u4E00-\u4FFF]\x41]",
        r"\p{N}{1,2}+.",
        r"e\p{N}{2}?|T{,2}H",
        r"\p{L}++e|\p{N}+?",
        r"\s+$",
        r"^.|.\z",
        r"(?m:e.)|t(?i)he|q",
        r"(?=(\d{3})+(?!\d))",
        r"\p{L}*",
    ],
)
def test_patterns_keep_their_oniguruma_meaning(pattern, byte_model, compare):
    compare(byte_tokenizer(byte_model, [pre.Split(Regex(pattern), "removed"), byte_level()]), texts=TEXTS[:300])


def test_patterns_give_every_code_point_its_category(compare):
    categories = ["Lu", "Ll", "Lt", "Lm", "Lo", "M", "Nd", "N", "P", "S", "Z"]
    stand_ins = [chr(code) for code in range(1, len(categories) + 1)]  # control characters, which no step matches
    vocab = {token: id for id, token in enumerate(["?", *stand_ins])}
    oracle = Tokenizer(models.BPE(vocab, [], unk_token="?"))
    oracle.normalizer = norm.Sequence(
        [norm.Replace(Regex(rf"\p{{{name}}}"), c) for name, c in zip(categories, stand_ins, strict=True)]
    )
    codes = [*range(0xD800), *range(0xE000, 0x33000), *range(0xE0000, 0xE0200)]
    compare(oracle, texts=["".join(map(chr, codes[at : at + 512])) for at in range(0, len(codes), 512)])


@pytest.mark.parametrize(
    "step",
    [
        norm.NFC(),
        norm.NFD(),
        norm.NFKC(),
        norm.NFKD(),
        norm.Lowercase(),
        norm.StripAccents(),
        norm.Strip(),
        norm.Strip(left=False),
        norm.Replace(Regex(" {2,}"), " "),
        norm.BertNormalizer(lowercase=False),
        pre.Whitespace(),
        pre.WhitespaceSplit(),
        pre.CharDelimiterSplit("e"),
        pre.Digits(),
        pre.Punctuation(),
        pre.Metaspace("_"),
    ],
    ids=lambda step: type(step).__name__,
)
def test_single_steps_match(step, byte_model, compare):
    if isinstance(step, norm.Normalizer):
        compare(byte_tokenizer(byte_model, [pre.ByteLevel(add_prefix_space=True)], normalizer=step))
    else:
        compare(byte_tokenizer(byte_model, [step, byte_level()]))


@pytest.mark.parametrize("normalized", [False, True])
@pytest.mark.parametrize("flag", ["lstrip", "rstrip", "single_word"])
def test_added_tokens_match(flag, normalized, byte_model, compare):
    oracle = byte_tokenizer(byte_model, [byte_level(use_regex=True)], normalizer=norm.Lowercase())
    flags = {flag: True, "normalized": normalized}
    oracle.add_special_tokens([AddedToken(name, **flags) for name in ("<s>", "<|end|>", "<|endoftext|>")])
    oracle.add_tokens([AddedToken(name, **flags) for name in ("<|", "end", "The", "42", "4242", "中文")])
    compare(oracle)


LEGACY = norm.Sequence([norm.Prepend("▁"), norm.Replace(" ", "▁")])


@pytest.fixture(scope="module")
def character_model():
    return train(pre.Metaspace(split=False), limit_alphabet=150)


def fallback_tokenizer(character_model, byte_fallback=True, fuse_unk=True):
    trained, merges = character_model
    names = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256))]
    names += sorted(trained, key=trained.get)
    vocab = {name: id for id, name in enumerate(names)}
    tokenizer = Tokenizer(models.BPE(vocab, merges, unk_token="<unk>", fuse_unk=fuse_unk, byte_fallback=byte_fallback))
    tokenizer.post_processor = processors.TemplateProcessing(single="<s> $A", special_tokens=[("<s>", 1)])
    return tokenizer


@pytest.mark.parametrize("normalized", [False, True])
@pytest.mark.parametrize("scheme", ["legacy", "first", "always", "never"])
def test_llama2_and_mistral_pipelines_match(scheme, normalized, character_model, compare, pieces):
    oracle = fallback_tokenizer(character_model)
    if scheme == "legacy":
        oracle.normalizer = LEGACY
    else:
        oracle.pre_tokenizer = pre.Metaspace(prepend_scheme=scheme, split=False)
    oracle.add_special_tokens([AddedToken(name, normalized=normalized) for name in ("<unk>", "<s>", "</s>")])
    ours = pieces(compare(oracle))
    text = "the  quick\n🫖"
    ids = oracle.encode(text, add_special_tokens=False).ids
    assert b"".join(ours[id] for id in ids).decode() == ("" if scheme == "never" else " ") + text


@pytest.mark.parametrize("fuse_unk", [False, True])
def test_unknown_characters_match(fuse_unk, character_model, compare):
    compare(fallback_tokenizer(character_model, byte_fallback=False, fuse_unk=fuse_unk))


def train_sentencepiece(**options):
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(text for text in CORPUS if "\0" not in text),
        model_writer=model,
        character_coverage=0.98,
        minloglevel=2,
        **options,
    )
    return sentencepiece.SentencePieceProcessor(model_proto=model.getvalue())


def write_sentencepiece_gguf(path, model, oracle, fill=lambda writer: None, architecture="llama"):
    """Writes user-defined symbols as normal tokens, as converters do."""
    ids = range(oracle.vocab_size())
    kinds = gguf.TokenType
    tests = {kinds.UNKNOWN: oracle.is_unknown, kinds.CONTROL: oracle.is_control, kinds.BYTE: oracle.is_byte}
    types = [next((kind for kind, test in tests.items() if test(id)), kinds.NORMAL) for id in ids]

    def fill_with_scores(writer):
        writer.add_token_scores([oracle.get_score(id) for id in ids])
        fill(writer)

    return write_gguf(path, model, [oracle.id_to_piece(id) for id in ids], types, fill_with_scores, architecture)


LLAMA2_TRAINING = {
    "model_type": "bpe",
    "vocab_size": 1500,
    "byte_fallback": True,
    "normalization_rule_name": "identity",
    "remove_extra_whitespaces": False,
    "allow_whitespace_only_pieces": True,
}


def test_gguf_scores_match_sentencepiece(encode, tmp_path):
    oracle = train_sentencepiece(**LLAMA2_TRAINING)
    path = write_sentencepiece_gguf(tmp_path / "vocabulary.gguf", "llama", oracle)
    assert encode(path, "plain", TEXTS) == oracle.encode(TEXTS)


def test_ollamas_gemma3_matches_sentencepiece(encode, tmp_path):
    """Ollama's file lacks add_space_prefix, and has add_*_token flags for tokens that are never added."""
    symbols = ["<think>", "\n\n", "▁▁", "▁▁▁"]
    oracle = train_sentencepiece(**LLAMA2_TRAINING, add_dummy_prefix=False, user_defined_symbols=symbols)

    def fill(writer):
        writer.add_tokenizer_pre("default")
        for role in ("padding", "unknown"):
            writer.add_bool(f"tokenizer.ggml.add_{role}_token", False)

    path = write_sentencepiece_gguf(tmp_path / "vocabulary.gguf", "llama", oracle, fill, "gemma3")
    texts = [text.replace("▁", " ") for text in TEXTS]
    assert encode(path, "plain", texts) == oracle.encode(texts)


def test_ollamas_gemma4_matches_though_it_calls_itself_llama(character_model, compare, tmp_path):
    oracle = fallback_tokenizer(character_model)
    oracle.normalizer = norm.Replace(" ", "▁")
    oracle.add_special_tokens(["<unk>", "<s>", "</s>"])
    tokens = [oracle.id_to_token(id) for id in range(oracle.get_vocab_size())]

    def fill(writer):
        writer.add_tokenizer_pre("gemma4")
        writer.add_token_merges([" ".join(pair) for pair in character_model[1]])
        writer.add_token_scores(list(map(float, range(len(tokens)))))
        writer.add_bos_token_id(1)
        writer.add_add_bos_token(False)

    types = [gguf.TokenType.CONTROL] * 3 + [gguf.TokenType.NORMAL] * (len(tokens) - 3)
    compare(oracle, write_gguf(tmp_path / "vocabulary.gguf", "llama", tokens, types, fill, "gemma4"))


@pytest.mark.parametrize(
    "post_processor",
    [
        processors.BertProcessing(("</s>", 2), ("<s>", 1)),
        processors.RobertaProcessing(("</s>", 2), ("<s>", 1)),
        processors.TemplateProcessing("<s> $A </s>", "<s> $A </s> $B:1 </s>:1", [("<s>", 1), ("</s>", 2)]),
        processors.TemplateProcessing("<s> $A </s>", "<s> $A </s> </s> $B </s>", [("<s>", 1), ("</s>", 2)]),
    ],
)
def test_pairs_match(post_processor, character_model, encode_pair, tmp_path):
    oracle = fallback_tokenizer(character_model)
    oracle.post_processor = post_processor
    oracle.save(str(tmp_path / "tokenizer.json"))
    expected = oracle.encode("the", "quick")
    assert encode_pair(tmp_path, "the", "quick") == (expected.ids, expected.type_ids)


def test_message_marks_change_nothing_where_messages_hold_no_control_token(byte_model, ask, tmp_path):
    oracle = byte_tokenizer(byte_model, [*split(QWEN2), byte_level()], normalizer=norm.NFC())
    oracle.add_special_tokens([AddedToken("<｜User｜>", normalized=True), AddedToken("<|eot|>", normalized=False)])
    oracle.save(str(tmp_path / "tokenizer.json"))
    lines, expected = [], []
    for message in filter(None, TEXTS):
        before = "<｜User｜>e\u0301 "
        text = f"{before}{message}s<|eot|><｜User｜>"
        lines.append(f"chat x{text.encode().hex()} {len(before.encode())} {len((before + message).encode())}")
        expected.append([str(id) for id in oracle.encode(text).ids])
    assert ask(tmp_path, lines) == expected
