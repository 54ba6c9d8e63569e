"""run, chat, tokenize and bench, as users call them."""

import json
import shutil

import pexpect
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
    for content in ("-hf\né\n".encode(), "-hf\né\r\n".encode("utf-8-sig"), "-hf\né".encode("utf-16")):
        (tmp_path / "prompt.txt").write_bytes(content)
        assert generate("--temp", 0, "-f", tmp_path / "prompt.txt") == expected


def test_the_models_own_defaults_apply_until_a_flag_replaces_them(generate, tiny, tmp_path):
    folder = shutil.copytree(tiny, tmp_path / "model")
    (folder / "generation_config.json").write_text('{"top_k": 1, "repetition_penalty": 1.5}')
    assert generate("-p", "a", model=folder) == generate("-p", "a", "--temp", 0, "--repeat-penalty", 1.5)
    assert generate("-p", "a", "--repeat-penalty", 1, model=folder) == generate("-p", "a", "--temp", 0)


def test_a_full_context_ends_the_text_and_says_so(samovar, tiny):
    result = samovar("run", "-m", tiny, "-p", "aaaa", "-c", 10, "-l", "256+inf")
    assert result.stdout == "th" * 7
    assert "context of 10 tokens is full" in result.stderr


@pytest.mark.parametrize("cache", ["f32", "f16", "bf16", "f8_e4m3", "q8_0", "q5_0", "q4_0"])
def test_a_shifted_context_still_counts(cache, samovar, smollm2):
    prompt = ", ".join(map(str, range(1, 31))) + ","
    flags = ["-c", 256, "-n", 450, "--context-shift", "--keep", 8, "-ctk", cache, "-ctv", cache, "--temp", 0]
    result = samovar("run", "-m", smollm2, "--quant", "q8_0", "-p", prompt, "--ignore-eos", *flags)
    assert result.stderr.count("were dropped") == 3
    assert result.stdout.startswith(" " + ", ".join(map(str, range(31, 120))))


def test_a_model_with_learned_positions_outlives_them(samovar, tmp_path):
    save_tiny("gpt2", tmp_path)
    assert samovar("run", "-m", tmp_path, "-p", "a", "-n", 900, "--context-shift", "-l", "256+inf").stdout == "th" * 900


def test_chat_remembers_until_it_is_cleared(samovar, smollm2):
    lines = "My name is Olga.\nWhat is my name?\n/clear\nWhat is the capital \\\nof France?\n/exit\nAnd of Italy?\n"
    replies = samovar("chat", "-m", smollm2, "--temp", 0, "-n", 12, stdin=lines).stdout.splitlines()
    assert len(replies) == 3
    assert "Olga" in replies[1]
    assert "Paris" in replies[2]


def test_chat_in_a_terminal(build_folder, smollm2):
    words = ["chat", "-m", str(smollm2), "--temp", "0", "--ignore-eos"]
    chat = pexpect.spawn(str(build_folder / "samovar"), words, encoding="utf-8", timeout=120, env={"TERM": "xterm"})

    def turn(keys, expected):
        chat.expect("\x1b\\[\\?2004h.*> ")
        chat.send(keys)
        chat.expect(expected)
        chat.sendintr()
        chat.expect(r"(\d+) prompt tokens \((\d+) cached\)")
        return map(int, chat.match.groups())

    first, _ = turn("What is the capital of Spaxx\x7f\x7fin?\r", "Madrid")
    second, cached = turn("\x1b[A\x17Italy?\r", "Rome")
    assert first < cached < second, "the stopped reply is part of the conversation"
    turn("/cl\x15\x1b[200~Café:\rWhat is the capital\rof Japan?\x1b[201~\r", "Tokyo")
    chat.expect("> ")
    chat.sendintr()
    chat.expect("leaves the chat.*> ")
    chat.sendeof()
    chat.expect(pexpect.EOF)
    chat.close()
    assert chat.exitstatus == 0


def test_a_full_conversation_fails_or_drops_its_oldest_turns(samovar, tiny):
    words = ["chat", "-m", tiny, "-c", 100, "-n", 5, "-l", "256+inf"]
    result = samovar(*words, stdin="hello\n" * 6, check=False)
    assert result.returncode == 1
    assert "/clear" in result.stderr
    assert samovar(*words, "--context-shift", stdin="hello\n" * 6).stdout == "ththththth\n" * 6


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


def test_help_spells_flags_as_they_are_typed(samovar):
    text = samovar("run", "--help").stdout
    assert "-ctk,--cache-type-k" in text
    assert "--ctk" not in text
    assert "perplexity" in samovar("eval").stdout
