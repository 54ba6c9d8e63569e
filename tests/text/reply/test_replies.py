"""Parsing replies in each family's syntax, and the grammars that constrain a model to that syntax.

The driver also reads each reply byte by byte and split at every position, and fails if that makes a difference.
"""

import json

import jsonschema
import pytest
from support.call_syntaxes import FAMILIES, IN_REASONING, qwen_xml

STRING = {"type": "string"}
PROPERTIES = {
    "text": STRING | {"minLength": 1, "maxLength": 12},
    "count": {"type": "integer", "minimum": 1, "maximum": 9},
    "tags": {"type": "array", "items": {"enum": ["a", "1"]}, "maxItems": 2},
    "place": {"anyOf": [{"properties": {"far": {"type": "boolean"}}, "required": ["far"]}, {"type": "null"}]},
}
TOOLS = {"note": {"properties": PROPERTIES, "required": ["text", "count"]}, "get-time": {"properties": {}}}
NOTE = ("note", {"place": {"far": True}, "count": 3, "text": "12", "tags": ["1"]})
AWKWARD = ("note", {"text": ' </b>"é\\\n}', "count": 1})
TIME = ("get-time", {})
NONE, REQUIRED = 1, 2  # of ToolChoice::Kind
OPEN_REASONING = 2  # of ReplyRules::Reasoning


each_family = pytest.mark.parametrize("name", FAMILIES)


@pytest.fixture
def tools():
    return TOOLS


@each_family
def test_reasoning_prose_and_typed_calls_are_told_apart(read, name):
    family = FAMILIES[name]
    reply = family.thought("\nIs 1 < 2?\n") + "\n\nI will look.\n" + family.calls(NOTE, TIME)
    assert repr(read(reply)) == repr(("Is 1 < 2?", "I will look.", [NOTE, TIME]))
    assert read(family.calls(AWKWARD)) == ("", "", [AWKWARD])
    assert read(f"Hm{family.thinking[1]}{family.answer}Yes <\n", start=IN_REASONING) == ("Hm", "Yes <\n", [])


@each_family
def test_a_call_within_reasoning_counts_only_if_the_reply_ends_with_it(read, name):
    family = FAMILIES[name]
    calls = family.calls(NOTE, TIME)
    assert read(f"Hm\n{calls}\n", start=IN_REASONING) == ("Hm", "", [NOTE, TIME])
    assert read(f"Hm {calls} or not", start=IN_REASONING) == (f"Hm {calls} or not", "", [])
    assert read(f"Hm {calls}{family.thinking[1]}{family.answer}No", start=IN_REASONING) == (f"Hm {calls}", "No", [])


@pytest.mark.parametrize("name", ["gpt-oss"])
def test_the_final_channel_closes_reasoning(read):
    assert read("Hm<|channel|>final<|message|>Yes", start=IN_REASONING) == ("Hm", "Yes", [])


@each_family
def test_a_call_that_is_cut_off_comes_back_as_text(ask, name):
    call = FAMILIES[name].calls(AWKWARD)
    cuts = [call[:end] for end in range(call.rindex("1") + 2)]
    assert ask(read=cuts, step=50, cut=True)["read"] == [["", cut, []] for cut in cuts]
    assert ask(read=cuts, step=50)["read"] == [["", cut, []] for cut in cuts]


@each_family
def test_a_malformed_call_comes_back_as_text_and_the_next_is_read(read, name):
    family = FAMILIES[name]
    broken = (
        family.calls(TIME)
        .replace("{}", "{a b,}")
        .replace("time>\n", "time>\n?")
        .replace("time<", "time ?<", name == "GLM")
        .replace('time">', 'time">?')
    )
    assert read(broken + family.calls(TIME)) == ("", broken, [TIME])


@pytest.mark.parametrize(
    ("name", "reply", "text", "calls"),
    [
        (
            "Qwen JSON",
            "<tool_call>{'arguments': {a: True, b: [None,],}, 'name': 'x'}",
            "",
            [("x", {"a": True, "b": [None]})],
        ),
        (
            "Qwen JSON",
            '<tool_call>{"name": "x", "arguments": "{\\"a\\": 1}"}</tool_call>Done',
            "Done",
            [("x", {"a": 1})],
        ),
        (
            "Qwen JSON",
            '<tool_call>{"name": "x", "arguments": {"a": "C:\\users\\d\n"}}',
            "",
            [("x", {"a": "C:\\users\\d\n"})],
        ),
        ("Qwen JSON", '<tool_call>{"name": "x", "arguments": null}</tool_call>', "", [("x", {})]),
        ("Qwen JSON", '<tool_call>{"name": "x", "a": "b"}</tool_call>', "", [("x", {"a": "b"})]),
        (
            "Qwen XML",
            "<function=note>\n<parameter=text>\na\n<parameter=count>\n2\n</parameter>\n</function>",
            "",
            [("note", {"text": "a", "count": 2})],
        ),
        ("Qwen JSON", "Write <tool_call> or <think> first. ", None, []),
        ("Qwen XML", "<function=note><parameter=count>2</parameter></function>", "", [("note", {"count": 2})]),
        (
            "GLM",
            "<tool_call>x\n<arg_key>a</arg_key>\n<arg_value>1 b</arg_value>\n</tool_call>",
            "",
            [("x", {"a": "1 b"})],
        ),
        ("Llama 3", '<|python_tag|>{"type": "function", "name": "get-time", "parameters": {}}', "", [TIME]),
        ("Llama 3", 'Here: {"name": "Ada", "age": 36}', None, []),
        ("Mistral", "[TOOL_CALLS]get-time[CALL_ID]a1b2c3d4e[ARGS]{}", "", [TIME]),
        ("Mistral", "[TOOL_CALLS]note[ARGS]none[TOOL_CALLS]get-time[ARGS]{}", "[TOOL_CALLS]note[ARGS]none", [TIME]),
        ("gpt-oss", " to=functions.get-time<|channel|>commentary json<|message|>{}", "", [TIME]),
        ("gpt-oss", "<|channel|>commentary to=functions.note<|message|>Let x = {}", None, []),
    ],
    ids=range(15),
)
def test_variants_that_models_write_are_parsed(read, reply, text, calls):
    assert read(reply) == ("", reply if text is None else text, calls)


@pytest.mark.parametrize("name", ["Qwen XML", "GLM"])
def test_a_closing_tag_may_stand_within_a_list(read, name):
    call = ("note", {"tags": ["</parameter></arg_value>"], "count": 1})
    unfinished = ("note", {"tags": '["a', "count": 1})
    assert read(FAMILIES[name].calls(call, unfinished)) == ("", "", [call, unfinished])


@pytest.mark.parametrize("name", ["Qwen XML"])
def test_a_type_is_found_in_the_branches_of_a_tool(read):
    tools = {"x": {"anyOf": [{"properties": {"id": STRING}}, {"properties": {"n": {"type": "integer"}}}]}}
    assert read(qwen_xml("x", {"id": "7", "n": 7}), tools=tools)[2] == [("x", {"id": "7", "n": 7})]


@pytest.mark.parametrize("name", ["Qwen JSON"])
def test_options_turn_markers_into_text(read):
    call = FAMILIES["Qwen JSON"].calls(TIME)
    assert read(f"<think>\na\n</think>\n\nb{call}", inline=True) == ("", "<think>\na\n</think>\n\nb", [TIME])
    assert read(f"<think>a</think>\n{call} ", tools={}) == ("a", f"{call} ", [])
    assert read('<think>a</think>"<function=x> <tool_call>"', schema={}) == ("a", '"<function=x> <tool_call>"', [])


@pytest.mark.parametrize("name", ["Qwen JSON", "Qwen XML"])
def test_a_long_call_or_gap_in_small_pieces_takes_linear_time(read, name):
    """Parsing from the start at each piece would read terabytes."""
    call = ("note", {"text": 'if (a<b) { f("}"); }\n' * 200_000})
    assert read(" " * 4_000_000 + FAMILIES[name].calls(call), step=4) == ("", "", [call])


@each_family
def test_random_replies_of_the_grammar_read_back_as_valid_calls(ask, read, name):
    for options in [{"names": ["note"], "parallel": False}, {"reasoning": 0}]:
        replies = ask(choice=REQUIRED, walks=3, **options)["walked"]
        assert replies
        for reply in replies:
            _, text, calls = read(reply, step=3)
            assert text == "" and calls, reply
            assert "names" not in options or [tool for tool, _ in calls] == ["note"]
            for tool, arguments in calls:
                jsonschema.validate(arguments, TOOLS[tool])


@each_family
def test_a_format_holds_after_reasoning(ask, read, name):
    options = {"schema": TOOLS["note"], "tools": {}}
    replies = ask(reasoning=OPEN_REASONING, walks=2, **options)["walked"]
    assert replies
    for reply in replies:
        jsonschema.validate(json.loads(read(reply, start=IN_REASONING, step=3, **options)[1]), TOOLS["note"])


@each_family
def test_strict_tools_constrain_calls_and_leave_prose_free(ask, name):
    family = FAMILIES[name]
    invalid = [("note", {"text": text, "count": count}) for text, count in [("a", 0), ("", 1), ("é" * 13, 1)]]
    good = ["Hello.", family.thought("Hm") + "Well: " + family.calls(AWKWARD, TIME)]
    good.append(family.calls(("note", {"text": "<" + "é" * 11, "count": 1})))
    bad = [family.calls(call) for call in [*invalid, ("other", {})]]
    assert ask(strict=True, texts=good + bad)["accepted"] == [True] * len(good) + [False] * len(bad)
    assert ask(choice=NONE, texts=good[:2], reasoning=0)["accepted"] == [True, False]
    assert ask() == {"unconstrained": True}


@pytest.mark.parametrize("name", ["gpt-oss"])
def test_white_space_after_reasoning_hides_no_trigger(ask):
    reply = "Hm<|end|><|start|>assistant to=functions.other<|message|>{}"
    assert ask(strict=True, reasoning=OPEN_REASONING, texts=[reply])["accepted"] == [False]


@pytest.mark.parametrize("name", ["Qwen JSON"])
def test_a_tool_with_an_impossible_schema_can_still_be_called(ask):
    assert ask(tools={"get-time": False}, choice=REQUIRED, texts=[FAMILIES["Qwen JSON"].calls(TIME)])["accepted"] == [
        True
    ]
