"""The Unigram tokenizer: from a folder as in `tokenizers`, and from GGUF as in SentencePiece and llama.cpp."""

import base64
import json
import unicodedata

import pytest
import sentencepiece
from support.llama_cpp import llama_cpp_tokens
from text.tokenizer.test_against_tokenizers import LEGACY, TEXTS, train_sentencepiece, write_sentencepiece_gguf
from tokenizers import Tokenizer, models

# SentencePiece and `tokenizers` apply a charsmap differently to decomposed letters, so include some.
UNIGRAM_TEXTS = [*TEXTS, unicodedata.normalize("NFD", "Tiếng Việt, 한국어, ऩ, ｶﾞ"), "ﬁ\u0301 \xa0\u0301 a\r\nb"]


@pytest.mark.parametrize(
    "repository", ["google-t5/t5-small", "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"]
)
def test_published_files_match_tokenizers(repository, download, encode, pieces):
    folder = download(repository, "tokenizer.json")
    oracle = Tokenizer.from_file(str(folder / "tokenizer.json"))
    oracle.no_truncation()
    assert encode(folder, "full", UNIGRAM_TEXTS) == [oracle.encode(text).ids for text in UNIGRAM_TEXTS]

    spelled = pieces(folder)
    ids = oracle.encode("Unbelievable café", add_special_tokens=False).ids
    assert b"".join(spelled[id] for id in ids).decode() == " Unbelievable café"


def test_byte_fallback_matches_tokenizers(encode, tmp_path):
    trained = train_sentencepiece(
        vocab_size=1000, byte_fallback=True, normalization_rule_name="identity", remove_extra_whitespaces=False
    )
    vocab = [(trained.id_to_piece(id), trained.get_score(id)) for id in range(trained.vocab_size())]
    oracle = Tokenizer(models.Unigram(vocab, trained.unk_id(), byte_fallback=True))
    oracle.normalizer = LEGACY
    oracle.save(str(tmp_path / "tokenizer.json"))
    texts = [text.replace("s>", "") for text in TEXTS]  # `tokenizers` lets Unigram emit <s> and </s>
    expected = [oracle.encode(text).ids for text in texts]
    assert encode(tmp_path, "plain", texts) == expected

    path = write_sentencepiece_gguf(
        tmp_path / "t5.gguf", "t5", trained, lambda writer: writer.add_add_space_prefix(True)
    )
    assert encode(path, "plain", texts) == expected


@pytest.fixture
def t5_in_gguf(download, tmp_path):
    """t5_in_gguf(remove_extra_whitespaces) gives a GGUF with llama.cpp's keys for T5, and its SentencePiece model."""
    folder = download("google-t5/t5-small", "spiece.model", "tokenizer.json")
    original = sentencepiece.SentencePieceProcessor(str(folder / "spiece.model"))
    charsmap = json.loads((folder / "tokenizer.json").read_bytes())["normalizer"]["precompiled_charsmap"]

    def write(remove_extra_whitespaces):
        def fill(writer):
            writer.add_tokenizer_pre("default")
            writer.add_add_space_prefix(True)
            writer.add_remove_extra_whitespaces(remove_extra_whitespaces)
            writer.add_precompiled_charsmap(base64.b64decode(charsmap))

        return write_sentencepiece_gguf(tmp_path / "t5.gguf", "t5", original, fill), original

    return write


def test_gguf_matches_sentencepiece(t5_in_gguf, encode):
    path, oracle = t5_in_gguf(remove_extra_whitespaces=True)
    assert encode(path, "plain", UNIGRAM_TEXTS) == oracle.encode(UNIGRAM_TEXTS)


@pytest.mark.parametrize("remove_extra_whitespaces", [False, True])
def test_gguf_matches_llama_cpp(remove_extra_whitespaces, t5_in_gguf, encode):
    path, _ = t5_in_gguf(remove_extra_whitespaces)
    # Unlike SentencePiece, llama.cpp puts no space before a text that has nothing else.
    texts = [f"{text}a".replace("</s>", "a</s>") for text in UNIGRAM_TEXTS]
    assert encode(path, "full", texts) == llama_cpp_tokens(path, texts)
