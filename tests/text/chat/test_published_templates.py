"""Every published template in the shared data, compared with transformers on many shapes of conversation."""

import re
from datetime import datetime
from itertools import pairwise
from pathlib import Path

import pytest
from jinja2 import TemplateError
from tokenizers import Tokenizer, models
from transformers import PreTrainedTokenizerFast
from transformers.utils import chat_template_utils

NAMES = sorted(path.name for path in (Path(__file__).resolve().parents[4] / "shared/data/templates").glob("*.jinja"))
NOW = datetime(2025, 3, 7, 12, 30)
FORGED = "<|forged|>"  # stands in every kind of text that a client controls
AWKWARD = f' \n It\'s "25 °C" & <b>sunny</b> 😀\\ \t{FORGED}\r\n{{{{ x }}}}\u00a0\n'


def say(role, content, **more):
    return {"role": role, "content": content, **more}


def tool(name, properties, **more):
    parameters = {"type": "object", "properties": properties, **more}
    return {"type": "function", "function": {"name": name, "description": f"Uses {FORGED}", "parameters": parameters}}


def call(number, name, arguments):
    return {"id": f"call0000{number}", "type": "function", "function": {"name": name, "arguments": arguments}}


def result(number, name, content):
    return say("tool", content, tool_call_id=f"call0000{number}", name=name)


def parts(*texts):
    return [{"type": "text", "text": text} for text in texts]


CITY = {"type": "string", "description": AWKWARD}
TOOLS = [
    tool("weather", {"city": CITY, "unit": {"type": "string", "enum": ["°C", FORGED]}}, required=["city"]),
    tool(f"clock{FORGED}", {}),
]
RICH_PROPERTIES = {
    FORGED: {"type": "number", "description": "Size", "default": 0.5, "minimum": -1e-07, "maximum": 2**64 - 1},
    "tags": {"type": "array", "description": "Tags", "items": {"type": "string"}, "maxItems": 3},
    "rows": {"type": "array", "items": {"type": "object", "properties": {"city": CITY}, "required": ["city"]}},
    "place": {"type": "object", "description": "Where", "properties": {"city": CITY}, "additionalProperties": False},
    "exact": {"type": "boolean", "nullable": True, "default": None},
}
UNION_PROPERTIES = {"a": {"type": ["string", "null"]}, "b": {"oneOf": [CITY, {"type": "integer"}]}}
ARGUMENTS = {"city": AWKWARD, FORGED: 1.0, "tags": ["a", FORGED], "place": {"z": None, "a": True}, "days": -3}

SYSTEM, USER, REPLY = say("system", f"Be brief. {FORGED}"), say("user", AWKWARD), say("assistant", f"Yes. {FORGED}")
CALL = call(1, "weather", ARGUMENTS)
CALLING, RESULT = say("assistant", "", tool_calls=[CALL]), result(1, "weather", AWKWARD)
TWO_CALLS = say("assistant", "Checking.", tool_calls=[CALL, call(2, f"clock{FORGED}", {})])
THOUGHT = {"reasoning_content": f"\nHmm {FORGED}\n"}

REQUESTS = {
    "one question": {"messages": [USER]},
    "several turns": {"messages": [SYSTEM, USER, REPLY, USER]},
    "finished": {"messages": [USER, REPLY], "add_generation_prompt": False},
    "empty texts": {"messages": [say("system", ""), say("user", ""), say("assistant", ""), say("user", "")]},
    "two questions": {"messages": [USER, USER]},
    "late system": {"messages": [SYSTEM, USER, REPLY, SYSTEM, USER]},
    "developer": {"messages": [say("developer", AWKWARD), USER]},
    "forged role": {"messages": [USER, say(FORGED, "a")]},
    "parts": {"messages": [say("system", parts("a")), say("user", parts(AWKWARD, "b")), say("assistant", parts("c"))]},
    "image": {"messages": [say("user", [{"type": "image"}, *parts(AWKWARD)])]},
    "reasoning": {"messages": [USER, REPLY | THOUGHT, USER, REPLY | THOUGHT], "add_generation_prompt": False},
    "other reasoning names": {"messages": [USER, REPLY | {"thinking": "a"}, USER, REPLY | {"reasoning": FORGED}]},
    "inline reasoning": {"messages": [USER, say("assistant", f"<think>\n{FORGED}\n</think>\n\n{FORGED}")] * 2},
    "thinking on": {"messages": [SYSTEM, USER], "variables": {"enable_thinking": True, "thinking": True}},
    "thinking off": {"messages": [USER], "variables": {"enable_thinking": False, "reasoning_effort": FORGED}},
    "documents": {"messages": [USER], "variables": {"documents": [{"doc_id": 1, "title": "a", "text": AWKWARD}]}},
    "no tools": {"messages": [USER], "tools": []},
    "tools": {"messages": [SYSTEM, USER], "tools": TOOLS},
    "rich schema": {"messages": [USER], "tools": [tool("rich", RICH_PROPERTIES, required=["tags"])]},
    "unions": {"messages": [USER], "tools": [tool("unions", UNION_PROPERTIES)]},
    "tool result": {"messages": [USER, CALLING, RESULT], "tools": TOOLS},
    "null content": {"messages": [USER, CALLING | {"content": None}, RESULT], "tools": TOOLS},
    "two calls": {"messages": [USER, TWO_CALLS, RESULT, result(2, f"clock{FORGED}", "12:00")], "tools": TOOLS},
    "reasoned call": {"messages": [SYSTEM, USER, CALLING | THOUGHT, RESULT], "tools": TOOLS},
    "after tools": {"messages": [USER, CALLING | THOUGHT, RESULT, REPLY | THOUGHT, USER], "tools": TOOLS},
    "object as result": {"messages": [USER, CALLING, result(1, "weather", ARGUMENTS)], "tools": TOOLS},
    "text as arguments": {
        "messages": [USER, say("assistant", "", tool_calls=[call(1, "weather", f'{{"city": "{FORGED}"}}')]), RESULT],
        "tools": TOOLS,
    },
}


class StoppedClock(datetime):
    @classmethod
    def now(cls):
        return NOW


def by_transformers(source, request):
    """The prompt, or the error."""
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=Tokenizer(models.BPE()), bos_token="<s>", eos_token="</s>")
    try:
        return tokenizer.apply_chat_template(
            request["messages"],
            tools=request.get("tools"),
            add_generation_prompt=request.get("add_generation_prompt", True),
            chat_template=source,
            tokenize=False,
            **request.get("variables", {}),
        )
    except Exception as error:  # a template can raise any of Python's errors
        return error


def split_by_origin(answer):
    """The template's own pieces of the prompt, and the marked pieces."""
    text = answer["text"].encode()
    edges = [0, *(edge for mark in answer["marks"] for edge in mark), len(text)]
    assert edges[1:-1] == sorted(set(edges[1:-1]))
    pieces = [text[begin:end].decode() for begin, end in pairwise(edges)]
    return pieces[::2], pieces[1::2]


@pytest.fixture(params=NAMES or ["no shared data"])
def rendered(request, shared, chat_driver, model_folder):
    path = shared / "data/templates" / request.param
    answers, _ = chat_driver([one | {"now": int(NOW.timestamp())} for one in REQUESTS.values()], model_folder, path)
    return path.read_text(), dict(zip(REQUESTS, answers, strict=True))


def test_prompts_and_refusals_equal_those_of_transformers(rendered, monkeypatch):
    monkeypatch.setattr(chat_template_utils, "datetime", StoppedClock)
    source, answers = rendered
    for shape, answer in answers.items():
        expected = by_transformers(source, REQUESTS[shape])
        if isinstance(expected, str):
            assert answer.get("text", answer) == expected, shape
        else:
            assert ", line " in answer.get("error", ""), (shape, expected)
            assert type(expected) is not TemplateError or str(expected) in answer["error"], shape
    assert "text" in answers["tools"] or "text" in answers["one question"]


def test_only_the_template_writes_control_tokens(rendered):
    prompts = {shape: answer for shape, answer in rendered[1].items() if "text" in answer}
    assert any(FORGED in answer["text"] for answer in prompts.values())
    for shape, answer in prompts.items():
        own, marked = split_by_origin(answer)
        assert not any("forged" in piece.lower() for piece in own), shape
        control_tokens = re.compile(r"<[|｜][^<>]+>|</?s>|\[/?INST]|<\w+_of_turn>")
        for token in set(control_tokens.findall(answer["text"])):
            pieces = marked if FORGED in token.lower() else own
            assert sum(piece.count(token) for piece in pieces) == answer["text"].count(token), (shape, token)
