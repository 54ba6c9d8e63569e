"""The whole program against the mock hub: a model that cannot run is refused before its weights are downloaded."""

import json

import pytest
from hub.tiny_models import files_in
from support.converted import fixture

FIRST_HEAD = 65536
COMMANDS = {
    "pull": ["pull", "o/r"],
    "run": ["run", "-hf", "o/r", "-p", "a"],
    "serve": ["serve", "-hf", "o/r", "--port", "0"],
    "info": ["info", "-hf", "o/r"],
    "tokenize": ["tokenize", "-hf", "o/r", "-p", "a"],
    "convert": ["convert", "-hf", "o/r", "--type", "q8_0", "-o", "{home}/out.gguf"],
}


@pytest.fixture
def program(client, build_folder):
    client.program = build_folder / "samovar"
    client.environment |= {"TMPDIR": str(client.home), "VK_ICD_FILENAMES": "none.json"}
    return client


def assert_no_weights_came(hub, program):
    assert hub.bytes_sent(".safetensors") + hub.bytes_sent(".gguf") == FIRST_HEAD
    assert not program.cache.exists() and not list(program.home.glob("samovar-*"))


@pytest.mark.parametrize("command", COMMANDS)
def test_a_folder_with_an_unknown_tokenizer(hub, program, tiny, command):
    files = files_in(tiny)
    tokenizer = json.loads(files["tokenizer.json"])
    tokenizer["model"] = {"type": "WordLevel", "vocab": {"a": 0}, "unk_token": "a"}
    hub.publish("o/r", files | {"tokenizer.json": json.dumps(tokenizer).encode()})
    error = program.error(*(word.format(home=program.home) for word in COMMANDS[command]))
    assert "o/r/tokenizer.json" in error and "WordLevel" in error
    assert_no_weights_came(hub, program)


@pytest.mark.parametrize("command", COMMANDS)
def test_a_gguf_file_with_an_unknown_pre_tokenizer(hub, program, tiny_gguf, command):
    hub.publish("o/r", {"m.gguf": tiny_gguf.read_bytes().replace(b"gpt-2", b"novel", 1)})
    assert "'novel'" in program.error(*(word.format(home=program.home) for word in COMMANDS[command]))
    assert_no_weights_came(hub, program)


@pytest.mark.parametrize("words", [COMMANDS["info"], [*COMMANDS["run"], "-n", "0"]], ids=["info", "run"])
def test_an_override_counts_before_the_download(hub, program, tiny_gguf, words):
    hub.publish("o/r", {"m.gguf": tiny_gguf.read_bytes().replace(b"gpt-2", b"novel", 1)})
    assert "'novel'" in program.error(*words)
    program(*words, "--override-kv", "tokenizer.ggml.pre=str:gpt-2")


@pytest.mark.parametrize(
    ("module", "mode", "cause"),
    [("Dense", "mean", "o/r/modules.json has a module 'Dense'"), ("Normalize", "max", "pools by 'max'")],
)
def test_an_embedding_model_with_an_unknown_step(hub, program, tiny, module, mode, cause):
    steps = {"": "Transformer", f"1_{module}": module, "2_Pooling": "Pooling"}
    modules = [{"path": path, "type": f"sentence_transformers.models.{name}"} for path, name in steps.items()]
    settings = {"modules.json": modules, "2_Pooling/config.json": {"pooling_mode": mode}}
    hub.publish("o/r", files_in(tiny) | {path: json.dumps(value).encode() for path, value in settings.items()})
    assert cause in program.error("pull", "o/r")
    assert_no_weights_came(hub, program)


def test_a_valid_model_passes_and_runs_as_its_folder_does(hub, program, tiny):
    hub.publish("o/r", files_in(tiny) | {"README.md": b"---\nlicense: mit\n---\n"})
    info = json.loads(program("info", "--json", "-hf", "https://huggingface.co/o/r/tree/main"))
    assert (info["model"], info["license"]) == ("o/r", "mit")
    assert_no_weights_came(hub, program)
    words = ["run", "-p", "a", "-n", "8", "--temp", "0"]
    assert program(*words, "-hf", "hf.co/o/r", TMPDIR="/no/such/folder") == program(*words, "-m", tiny)
    assert not list(program.cache.glob("samovar-*"))


def test_a_prediction_block_is_fetched_only_if_it_is_asked_for(hub, program):
    files = {"m-F16.gguf": fixture("gemma4 e2b"), "mtp-m-F16.gguf": fixture("gemma4 e2b mtp")}
    hub.publish("o/r", {name: path.read_bytes() for name, path in files.items()})
    words = ["run", "-hf", "o/r", "-p", "a", "-n", "0"]
    program(*words)
    assert hub.bytes_sent("mtp-m-F16.gguf") == 0
    for flags in (["--spec-type", "draft-mtp"], ["--mtp", "-hfd", "o/r"]):
        program(*words, *flags)
        assert "Drafting with multi-token prediction" in program.log
