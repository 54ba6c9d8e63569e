"""The shared library, loaded at run time as other languages load it."""

import ctypes
import locale
import shutil
import subprocess
import sys
from ctypes import byref, c_char_p, c_float, c_int32, c_size_t, c_void_p

import numpy as np
import pytest
from support.scripted_model import write_scripted_model
from support.serving import Server

TEXTS = ["A samovar heats water for tea.", "Самовар 🫖", "Coal"]


@pytest.fixture
def load(build_folder):
    """load(path, template) gives call(name, *arguments), which passes the model first and expects success."""
    library = ctypes.CDLL(build_folder / ("libsamovar.dylib" if sys.platform == "darwin" else "libsamovar.so"))
    library.samovar_last_error.restype = c_char_p
    model = c_void_p()

    def call(name, *arguments):
        assert getattr(library, f"samovar_{name}")(model, *arguments) == 0, library.samovar_last_error()

    def start(path, template=None):
        file = c_char_p(template and bytes(template))
        options = (c_size_t * 10)(80, 512, *[0] * 7, ctypes.cast(file, c_void_p).value or 0)
        assert library.samovar_load(bytes(path), options, byref(model)) == 0, library.samovar_last_error()
        return call

    yield start
    library.samovar_free(model)


def test_tokens_and_embeddings_are_those_of_the_server(load, minilm, build_folder, tmp_path):
    server = Server(build_folder / "samovar", ["-m", minilm], tmp_path / "log")
    try:
        expected = [item["embedding"] for item in server.ask("/v1/embeddings", {"input": TEXTS})["data"]]
        expected_tokens = server.ask("/tokenize", {"content": TEXTS[1], "add_special": True})["tokens"]
    finally:
        server.stop()

    call = load(minilm)
    tokens, count = (c_int32 * 99)(), c_size_t()
    call("tokenize", TEXTS[1].encode(), 0, tokens, c_size_t(len(tokens)), byref(count))
    assert tokens[: count.value] == expected_tokens
    vectors = (c_float * (3 * 384))()
    call("embed", (c_char_p * 3)(*map(str.encode, TEXTS)), c_size_t(3), vectors, c_size_t(len(vectors)))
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


def test_templates_ignore_the_locale_of_the_host_program(load, decimal_comma, tmp_path):
    write_scripted_model(tmp_path / "model.gguf", {})
    template = tmp_path / "numbers.jinja"
    template.write_text("{{ messages[-1].content }}{{ 'x' * (2.5 * ('2.5' | float) * 4) | int }}")
    call = load(tmp_path / "model.gguf", template)
    one_token, outcome = (c_size_t * 9)(72, 0, 0, 0, 1), (c_size_t * 5)(40)
    call("chat", (c_char_p * 2)(b"user", b"a"), c_size_t(1), one_token, outcome)
    assert outcome[1] == 1 + 25
    assert locale.localeconv()["decimal_point"] == ","
