"""The shared library, loaded at run time as other languages load it."""

import locale
import shutil
import subprocess
from ctypes import byref, c_char_p, c_float, c_int32, c_size_t

import numpy as np
import pytest
from support.c_api import LibraryModel
from support.scripted_model import write_scripted_model
from support.serving import Server

TEXTS = ["A samovar heats water for tea.", "Самовар 🫖", "Coal"]


def test_tokens_and_embeddings_are_those_of_the_server(minilm, build_folder, tmp_path):
    server = Server(build_folder / "samovar", ["-m", minilm], tmp_path / "log")
    try:
        expected = [item["embedding"] for item in server.ask("/v1/embeddings", {"input": TEXTS})["data"]]
        expected_tokens = server.ask("/tokenize", {"content": TEXTS[1], "add_special": True})["tokens"]
    finally:
        server.stop()

    tokens, count = (c_int32 * 99)(), c_size_t()
    vectors = (c_float * (3 * 384))()
    with LibraryModel(build_folder, minilm) as model:
        model.call("tokenize", TEXTS[1].encode(), 0, tokens, c_size_t(len(tokens)), byref(count))
        model.call("embed", (c_char_p * 3)(*map(str.encode, TEXTS)), c_size_t(3), vectors, c_size_t(len(vectors)))
        [response] = model.request("/v1/embeddings", {"input": TEXTS})
    assert tokens[: count.value] == expected_tokens
    assert [item["embedding"] for item in response["data"]] == expected
    np.testing.assert_array_equal(np.float32(vectors).reshape(3, 384), np.float32(expected))


@pytest.fixture
def decimal_comma(tmp_path, monkeypatch):
    if not shutil.which("localedef"):
        pytest.skip("localedef is not installed")
    subprocess.run(["localedef", "-i", "de_DE", "-f", "ISO-8859-1", tmp_path / "comma"], check=True)
    monkeypatch.setenv("LOCPATH", str(tmp_path))
    before = locale.setlocale(locale.LC_NUMERIC)
    locale.setlocale(locale.LC_NUMERIC, "comma")
    yield
    locale.setlocale(locale.LC_NUMERIC, before)


def test_templates_ignore_the_locale_of_the_host_program(build_folder, decimal_comma, tmp_path):
    write_scripted_model(tmp_path / "model.gguf", {})
    template = tmp_path / "numbers.jinja"
    template.write_text("{{ messages[-1].content }}{{ 'x' * (2.5 * ('2.5' | float) * 4) | int }}")
    one_token, outcome = (c_size_t * 9)(72, 0, 0, 0, 1), (c_size_t * 5)(40)
    with LibraryModel(build_folder, tmp_path / "model.gguf", template) as model:
        model.call("chat", (c_char_p * 2)(b"user", b"a"), c_size_t(1), one_token, outcome)
        [response] = model.request("/completion", {"prompt": "a", "n_predict": 1, "temperature": 0.25})
    assert response["generation_settings"]["temperature"] == 0.25
    assert outcome[1] == 1 + 25
    assert locale.localeconv()["decimal_point"] == ","
