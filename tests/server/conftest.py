import itertools
from types import SimpleNamespace

import pytest
from support.scripted_model import Control, write_scripted_model
from support.serving import Server

WEATHER_CALL = ["<tool_call>", '\n{"name": "weather", ', '"arguments": {"days": 2, "city": "Oslo"}}\n', "</tool_call>"]
SCRIPTS = {
    "greeting": ["Hel", "lo, wor", "ld. S", "TO", "P here"],
    "emoji": ["a", b"\xf0\x9f", b"\x98\x80", "b"],
    "stray byte": ["a", b"\xff", "b"],
    "control": ["a", Control("<|hidden|>"), "b"],
    "call": ["Let me", " look.\n", *WEATHER_CALL],
    "two calls": [*WEATHER_CALL, "\n", *WEATHER_CALL],
    "broken call": ["<tool_call>", '{"name": "weather", "arguments": {city', "]}</tool_call>"],
    "thought": ["<think>", "\nLet me", " see.\n", "</think>", "\n\nIt is", " 4."],
    "thought and call": ["<think>", "Rain?", "</think>", *WEATHER_CALL],
    "patch": ['<tool_call>{"name": "apply_patch", "arguments": {"input": "+a\\n"}}</tool_call>'],
    "grouped call": ['<tool_call>{"name": "maps__find", "arguments": {}}</tool_call>'],
    "search": ['<tool_call>{"name": "tool_search", "arguments": {"query": "maps"}}</tool_call>'],
    "shell": ['<tool_call>\n{"name": "shell", "arguments": {"commands": ["ls"]}}\n</tool_call>'],
    "local shell": ['<tool_call>\n{"name": "local_shell", "arguments": {"command": ["ls"]}}\n</tool_call>'],
    "edit": ['<tool_call>\n{"name": "apply_patch", "arguments": {"type": "delete_file", "path": "a"}}\n</tool_call>'],
    "long number": ['<tool_call>{"name": "f", "arguments": {"n": 123456789012345678901234567890}}</tool_call>'],
    "code": ["a()\n  ", "  b()\n\n", "    c()\n  d", "()\n    e()"],
    "gpt-oss": [
        *[Control("<|channel|>"), "analysis", Control("<|message|>"), "Rain?", Control("<|end|>")],
        *[Control("<|start|>"), "assistant", Control("<|channel|>"), "commentary to=functions.weather "],
        *[Control("<|constrain|>"), "json", Control("<|message|>"), '{"days": 2, "city": "Oslo"}'],
        *[Control("<|call|>"), "made up", Control("<|return|>")],
    ],
    "gemma": [
        *[Control("<|channel>"), "thought\nRain?", Control("<channel|>"), Control("<|tool_call>"), "call:weather{"],
        *["days:2,city:", Control('<|"|>'), "Oslo", Control('<|"|>'), "}", Control("<tool_call|>")],
        *[Control("<|tool_response>"), "made up"],
    ],
    "mistral": [
        *[Control("[THINK]"), "Rain?", Control("[/THINK]"), Control("[TOOL_CALLS]"), "weather", Control("[ARGS]")],
        '{"days": 2, "city": "Oslo"}',
    ],
}


@pytest.fixture(scope="session")
def scripted(tmp_path_factory):
    """The scripted model: `path` is its file, and says(NAME) gives the request fields that make it recite a script."""
    path = tmp_path_factory.mktemp("scripted") / "scripted.gguf"
    starts = write_scripted_model(path, SCRIPTS)
    return SimpleNamespace(
        path=path, says=lambda name: {"logit_bias": starts[name], "temperature": 0, "max_tokens": 99}
    )


def servers(build_folder, folder):
    started, numbers = [], itertools.count()

    def start(*words, env=None):
        started.append(Server(build_folder / "samovar", words, folder / f"{next(numbers)}.log", env))
        return started[-1]

    yield start
    for server in started:
        server.stop()


@pytest.fixture
def serve(build_folder, tmp_path):
    """serve(*flags) starts a server for one test, and checks afterwards that it stops cleanly."""
    yield from servers(build_folder, tmp_path)


@pytest.fixture(scope="module")
def serve_for_module(build_folder, tmp_path_factory):
    yield from servers(build_folder, tmp_path_factory.mktemp("logs"))


@pytest.fixture
def serve_scripted(serve, scripted):
    return lambda *words, env=None: serve("-m", scripted.path, "-t", 1, "-c", 4096, *words, env=env)


@pytest.fixture
def serve_small(serve, small_model, home):
    def start(*words, family="dense", seed=1, env=None):
        return serve("-m", small_model(family, seed), "-t", 1, "-c", 4096, *words, env=env)

    return start


@pytest.fixture
def serve_kept(serve_small, cache_dir):
    return lambda *words, **choices: serve_small("--cache-dir", cache_dir, *words, **choices)


@pytest.fixture
def key_file(tmp_path):
    (tmp_path / "keys").write_text("sk-ann ann lab\nsk-bob bob lab\nsk-eve eve\n")
    return tmp_path / "keys"


@pytest.fixture
def serve_template(serve_scripted, shared):
    return lambda name, *words: serve_scripted("--chat-template-file", shared / f"data/templates/{name}.jinja", *words)


@pytest.fixture(scope="module")
def server(serve_for_module, scripted):
    """The scripted model on a plain ChatML template, which knows neither tools nor reasoning."""
    return serve_for_module("-m", scripted.path, "-t", 1, "-c", 4096)


@pytest.fixture(scope="session")
def weather():
    parameters = {
        "type": "object",
        "properties": {"city": {"enum": ["Oslo", "Paris"]}, "days": {"type": "integer", "minimum": 1, "maximum": 7}},
        "required": ["city"],
        "additionalProperties": False,
    }
    function = {"name": "weather", "description": "The weather in a city", "parameters": parameters}
    return SimpleNamespace(
        parameters=parameters,
        chat=[{"type": "function", "function": function}],
        responses=[{"type": "function"} | function],
        anthropic=[{"name": "weather", "description": function["description"], "input_schema": parameters}],
    )
