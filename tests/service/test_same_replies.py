"""The server, the terminal and the C API give one conversation the same replies."""

import json
import re
from contextlib import contextmanager

import pytest
from support.c_api import LibraryModel
from support.scripted_model import write_scripted_model
from support.serving import CHAT, Server, say

CITY = {
    "type": "object",
    "properties": {"city": {"enum": ["Oslo", "Paris"]}},
    "required": ["city"],
    "additionalProperties": False,
}
TOOLS = [{"type": "function", "function": {"name": "weather", "description": "Of a city", "parameters": CITY}}]
CALL = ["<tool_call>", '\n{"name": "weather", ', '"arguments": {"city": "Oslo"}}\n', "</tool_call>"]
SCRIPTS = {
    "answer": ["<think>", "\nLet me", " see.\n", "</think>", "\n\nIt is", " cold."],
    "calls": ["<think>", "Rain?", "</think>", "I will look.", *CALL, "\n", *CALL],
    "object": ["<think>", "Which?", "</think>", '{"city": ', '"Paris"', "}"],
}


@pytest.fixture(scope="module")
def scripted(tmp_path_factory):
    path = tmp_path_factory.mktemp("scripted") / "scripted.gguf"
    return path, write_scripted_model(path, SCRIPTS)


@contextmanager
def serving(build_folder, folder, *flags):
    server = Server(build_folder / "samovar", flags, folder / "log")
    try:
        yield server
    finally:
        server.stop()


def converse(ask, fields, lines):
    """Each line is the result of the next open call, or else the user's message. Gives each turn's reply and usage."""
    messages, open_calls, turns = [say("system", "Be brief.")], [], []
    for line in lines:
        messages.append(say("tool", line, tool_call_id=open_calls.pop(0)["id"]) if open_calls else say("user", line))
        if open_calls:
            continue
        response = ask(fields | {"messages": messages})
        message, usage = response["choices"][0]["message"], response["usage"]
        messages.append(message)
        open_calls = list(message.get("tool_calls", []))
        calls = [(call["function"]["name"], json.loads(call["function"]["arguments"])) for call in open_calls]
        tokens = (usage["prompt_tokens"], usage["completion_tokens"])
        turns.append((message.get("reasoning_content", ""), message["content"] or "", calls, tokens))
    return turns


def flags_for(fields, folder):
    flags = ["-sys", "Be brief.", "--temp", fields["temperature"], "-n", fields["max_tokens"], "-s", fields["seed"]]
    for token, bias in fields.get("logit_bias", {}).items():
        flags += ["-l", f"{token}+{bias}"]
    if "tools" in fields:
        (folder / "tools.json").write_text(json.dumps(fields["tools"]))
        flags += ["--tools-file", folder / "tools.json"]
    if "json_schema" in fields:
        flags += ["--json-schema", json.dumps(fields["json_schema"])]
    return flags


@pytest.fixture
def in_all_three(build_folder, samovar, tmp_path):
    """Runs one conversation through each, checks that they agree, and gives the turns."""

    def run(model, template, fields, lines):
        fields = {"temperature": 0, "max_tokens": 40, "seed": 1} | fields
        model_flags = ["-m", model, "-c", 2048, *(["--chat-template-file", template] if template else [])]
        with serving(build_folder, tmp_path, *model_flags) as server:
            turns = converse(lambda body: server.ask(CHAT, body), fields, lines)
        with LibraryModel(build_folder, model, template, 2048) as library:
            assert converse(lambda body: library.request(CHAT, body)[0], fields, lines) == turns

        audit = tmp_path / "audit"
        flags = [*model_flags, *flags_for(fields, tmp_path), "--audit-log", audit]
        terminal = samovar("chat", *flags, stdin="\n".join(lines))
        shown = []
        for _, text, calls, _ in turns:
            shown += [text.lstrip(" \n")] if text else []
            shown += [json.dumps({"name": name, "arguments": given}, separators=(",", ":")) for name, given in calls]
        assert terminal.stdout == "".join(f"{line}\n" for line in shown)
        assert terminal.stderr.endswith("".join(f"{reasoning}\n" for reasoning, *_ in turns if reasoning))
        requests = [line for line in map(json.loads, audit.read_text().splitlines()) if line["event"] == "request"]
        assert [(line["prompt_tokens"], line["generated_tokens"]) for line in requests] == [turn[3] for turn in turns]
        return [turn[:3] for turn in turns]

    return run


OSLO = ("weather", {"city": "Oslo"})


@pytest.mark.parametrize(
    ("script", "fields", "lines", "expected"),
    [
        ("answer", {}, ["Is it cold?", "Sure?"], ("Let me see.", "It is cold.", [])),
        ("calls", {"tools": TOOLS}, ["Is it cold?", "-3 °C", "snow"], ("Rain?", "I will look.", [OSLO, OSLO])),
        ("object", {"json_schema": CITY}, ["Name one.", "Again."], ("Which?", '{"city": "Paris"}', [])),
    ],
    ids=["reasoning", "tool calls", "schema"],
)
def test_reasoning_calls_and_schemas_come_out_alike(script, fields, lines, expected, in_all_three, scripted, shared):
    path, starts = scripted
    template = shared / "data/templates/Qwen-Qwen3-0.6B.jinja"
    assert in_all_three(path, template, fields | {"logit_bias": starts[script]}, lines) == [expected] * 2


def test_a_real_model_samples_the_same_text_under_a_schema(in_all_three, smollm2):
    """Every token depends on the whole prompt, so this shows that the prompts are the same too."""
    schema = {"type": "object", "properties": {"fact": {"type": "string", "maxLength": 40}}, "required": ["fact"]}
    fields = {"json_schema": schema | {"additionalProperties": False}, "temperature": 0.9}
    turns = in_all_three(smollm2, None, fields, ["Tell me of tea.", "And of coal."])
    assert len({json.loads(text)["fact"] for _, text, _ in turns}) == 2


def without_ids_and_times(events):
    """Ids are random and times differ, so neither is compared."""
    text = re.sub(r"(?<=[_-])[0-9A-Za-z]{24}\b", "", json.dumps(events))
    return json.loads(re.sub(r'("\w*(?:_ms|_second|_at|created)": )[0-9.e+-]+', r"\g<1>0", text))


@pytest.mark.parametrize(
    ("route", "body"),
    [
        (CHAT, {"messages": [say("user", "Hi")], "tools": TOOLS, "stream_options": {"include_usage": True}}),
        ("/v1/completions", {"prompt": "Hi", "logprobs": 1}),
        ("/v1/responses", {"input": "Hi", "tools": [{"type": "function"} | TOOLS[0]["function"]]}),
        ("/v1/messages", {"messages": [say("user", "Hi")], "tools": [{"name": "weather", "input_schema": CITY}]}),
        ("/completion", {"prompt": "Hi", "response_fields": ["content", "tokens", "stop"]}),
        ("/infill", {"input_prefix": "a", "input_suffix": "b", "response_fields": ["content", "stop"]}),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_library_gives_the_events_of_the_servers_stream(route, body, scripted, build_folder, tmp_path):
    path, starts = scripted
    body = body | {"logit_bias": starts["calls"], "temperature": 0, "max_tokens": 40}
    with serving(build_folder, tmp_path, "-m", path, "-c", 2048, "--no-pre-encode") as server:
        expected = server.stream(route, body)
    with LibraryModel(build_folder, path, context=2048) as library:
        events = library.request(route, body | {"stream": True})
    assert len(events) > 3
    assert without_ids_and_times(events) == without_ids_and_times(expected)
