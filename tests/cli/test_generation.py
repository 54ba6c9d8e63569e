"""The commands run, tokenize and bench, as users call them."""

import itertools
import json
import shutil

import pytest
import torch
import transformers
from support.checkpoints import save_tiny


def test_run_prints_what_transformers_generates_and_nothing_else(samovar, smollm2):
    prompt = "The three primary colours are"
    tokenizer = transformers.AutoTokenizer.from_pretrained(smollm2)
    model = transformers.AutoModelForCausalLM.from_pretrained(smollm2, dtype=torch.float32)
    inputs = tokenizer(prompt, return_tensors="pt")
    expected = model.generate(**inputs, max_new_tokens=20, do_sample=False)[0, inputs.input_ids.shape[1] :]
    result = samovar("run", "-m", smollm2, "-p", prompt, "-n", 20, "--temp", 0, "-ctk", "f32", "-ctv", "f32")
    assert result.stdout == tokenizer.decode(expected, skip_special_tokens=True)


@pytest.fixture
def generate(samovar, tiny):
    return lambda *words, model=tiny: samovar("run", "-m", model, "-n", 30, "--ignore-eos", *words).stdout


def test_a_seed_repeats_a_text(generate):
    assert generate("-p", "a", "-s", 1) == generate("-p", "a", "-s", 1, "-t", 3) != generate("-p", "a", "-s", 2)


def test_a_logit_bias_forces_a_token(generate):
    assert generate("-p", "a", "-l", "256+inf") == "th" * 30
    assert generate("-p", "a", "-n", 0) == ""


def test_a_prompt_means_the_same_however_it_is_given(generate, tmp_path):
    expected = generate("--temp", 0, "-p", "-hf\né")
    assert generate("--temp", 0, "-p", r"-hf\né") == expected
    assert generate("--temp", 0, "-p", r"-hf\né", "--no-escape") != expected
    assert generate("--temp", 0, "-p", r"-hf\né", "--no-escape", "-e") == expected
    for content in ("-hf\né\n".encode(), "-hf\né\r\n".encode("utf-8-sig"), "-hf\né".encode("utf-16")):
        (tmp_path / "prompt.txt").write_bytes(content)
        assert generate("--temp", 0, "-f", tmp_path / "prompt.txt") == expected


def test_a_file_in_another_encoding_gets_a_warning(samovar, tiny, tmp_path):
    for encoding, warns in (("latin-1", True), ("utf-8", False)):
        (tmp_path / "prompt.txt").write_text("café", encoding=encoding)
        assert ("UTF-8" in samovar("run", "-m", tiny, "-f", tmp_path / "prompt.txt", "-n", 1).stderr) == warns


def test_the_models_own_defaults_apply_until_a_flag_replaces_them(generate, tiny, tmp_path):
    folder = shutil.copytree(tiny, tmp_path / "model")
    (folder / "generation_config.json").write_text('{"top_k": 1, "repetition_penalty": 1.5}')
    assert generate("-p", "a", model=folder) == generate("-p", "a", "--temp", 0, "--repeat-penalty", 1.5)
    assert generate("-p", "a", "--repeat-penalty", 1, model=folder) == generate("-p", "a", "--temp", 0)


def test_tokens_that_the_makers_suppress_are_never_chosen(samovar, tiny, tmp_path):
    folder = shutil.copytree(tiny, tmp_path / "model")
    (folder / "generation_config.json").write_text('{"suppress_tokens": [32, 9999]}')
    samovar("convert", "-m", folder, "-o", tmp_path / "m.gguf", "--type", "f16")
    for model, text in ((tiny, "AAA"), (folder, "BBB"), (tmp_path / "m.gguf", "BBB")):
        assert samovar("run", "-m", model, "-p", "a", "-n", 3, "-l", "32+200", "-l", "33+100").stdout.strip() == text


def test_a_full_context_ends_the_text_and_says_so(samovar, tiny):
    result = samovar("run", "-m", tiny, "-p", "aaaa", "-c", 10, "-l", "256+inf")
    assert result.stdout == "th" * 6
    assert "context of 10 tokens is full" in result.stderr


@pytest.mark.parametrize("cache", ["f32", "f16", "bf16", "f8_e4m3", "q8_0", "q5_0", "q4_0"])
def test_a_shifted_context_still_counts(cache, samovar, smollm2):
    prompt = ", ".join(map(str, range(1, 66))) + ","  # nearly fills the context
    flags = ["-c", 256, "-n", 270, "--context-shift", "--keep", 8, "-ctk", cache, "-ctv", cache, "--temp", 0]
    result = samovar("run", "-m", smollm2, "--quant", "q8_0", "-p", prompt, "--ignore-eos", *flags)
    assert result.stderr.count("were dropped") == 3
    assert result.stdout.startswith(" " + ", ".join(map(str, range(66, 120))))


def test_a_model_with_learned_positions_outlives_them(samovar, tmp_path):
    save_tiny("gpt2", tmp_path)
    assert samovar("run", "-m", tmp_path, "-p", "a", "-n", 900, "--context-shift", "-l", "256+inf").stdout == "th" * 900


def test_tokenize_passes_every_shared_vector(samovar, shared):
    vocabularies = sorted((shared / "data/vocab").glob("*.gguf"))
    assert vocabularies
    for path in vocabularies:
        texts = path.with_suffix(".gguf.inp").read_bytes().decode().split("\n__ggml_vocab_test__\n")[:-1]
        for text, line in zip(texts, path.with_suffix(".gguf.out").read_text().splitlines(), strict=True):
            result = samovar("tokenize", "-m", path, "--stdin", "--ids", "--no-bos", "--no-parse-special", stdin=text)
            assert json.loads(result.stdout) == list(map(int, line.split())), (path.name, text)


def test_tokenize_shows_pieces_and_control_tokens(samovar, tiny_gguf):
    lines = samovar("tokenize", "-m", tiny_gguf, "-p", "th<|im_end|>é").stdout.splitlines()
    assert [line.split(" -> ")[1] for line in lines] == ["'th'", "'<|im_end|>'", r"'\xc3'", r"'\xa9'"]


@pytest.mark.parametrize("parallel", [1, 3])
def test_bench_gives_a_row_for_each_test(parallel, samovar, tiny_gguf):
    words = ["-t", 2, "-p", 70, "-n", 5, "-d", "0,100", "-r", 3, "-np", parallel, "-o", "json"]
    rows = json.loads(samovar("bench", "-m", tiny_gguf, *words).stdout)
    assert [(row["n_prompt"], row["n_gen"], row["n_depth"]) for row in rows] == [
        (70, 0, 0),
        (0, 5, 0),
        (70, 0, 100),
        (0, 5, 100),
    ]
    for row in rows:
        assert len(row["samples_ts"]) == 3
        assert row["avg_ts"] == pytest.approx(sum(row["samples_ts"]) / 3)


def test_bench_measures_every_value_that_it_is_given(samovar, tiny_gguf):
    words = ["-p", 4, "-p", "8,9", "-n", 0, "-ctk", "f16,q8_0", "-t", 1, "-t", 2, "-r", 1, "-o", "json"]
    rows = json.loads(samovar("bench", "-m", tiny_gguf, *words).stdout)
    expected = list(itertools.product(["f16", "q8_0"], [1, 2], [4, 8, 9]))
    assert [(row["type_k"], row["n_threads"], row["n_prompt"]) for row in rows] == expected


def test_help_spells_flags_as_they_are_typed(samovar):
    text = samovar("run", "--help").stdout
    assert "-ctk,--cache-type-k" in text
    assert "--ctk" not in text
    assert "perplexity" in samovar("eval").stdout
