"""Malformed tool calls: a mistake with only one meaning is repaired, and any other call is returned as text.

No argument is ever altered.
"""

import json
import random
import re

import pytest
from support.call_syntaxes import FAMILIES, IN_REASONING, dumps

STRING = {"type": "string"}
OPTIONS = {"type": "object", "properties": {"mode": STRING, "lines": {"type": "array"}}}
TOOLS = {
    "write": {"properties": {"path": STRING, "options": OPTIONS, "content": STRING, "size": {"type": "number"}}},
    "clock": {"properties": {}},
}
FIRST = ("write", {"path": "a", "content": "A"})
SECOND = ("write", {"path": "b", "content": "B"})
NESTED = ("write", {"path": "a", "options": {"mode": "w", "lines": [1, 2]}, "content": "A"})
QUOTE = '<|"|>'

TAGGED = ["Qwen XML", "GLM", "MiniCPM 5"]
BRACKETED = [name for name in FAMILIES if name not in TAGGED]
CLOSERS = {
    "Qwen JSON": ["</tool_call>"],
    "Qwen XML": ["</parameter>", "</function>", "</tool_call>"],
    "GLM": ["</arg_key>", "</arg_value>", "</tool_call>"],
    "MiniCPM 5": ["</param>", "</function>"],
    "Gemma 4": ["<tool_call|>"],
    "DeepSeek R1": ["<｜tool▁call▁end｜>", "<｜tool▁calls▁end｜>"],
    "DeepSeek V3.1": ["<｜tool▁call▁end｜>", "<｜tool▁calls▁end｜>"],
}
WRAPPERS = r"<tool_call>|<\|tool_call>|\[TOOL_CALLS]|<｜tool▁calls?▁begin｜>|<\|channel\|>commentary "
each_family = pytest.mark.parametrize("name", FAMILIES)


@pytest.fixture
def tools():
    return TOOLS


@pytest.fixture
def calls_in(ask):
    """calls_in(replies) maps each reply to its calls, or to None if it came back whole as text."""

    def run(replies, **options):
        answer = ask(read=replies, **{"step": 1} | options)
        assert "error" not in answer, answer["error"]
        results = {}
        for reply, (reasoning, text, calls) in zip(replies, answer["read"], strict=True):
            assert (reasoning, text) == ("", "" if calls else reply), reply
            results[reply] = [(tool, json.loads(arguments)) for tool, arguments in calls] or None
        return results

    return run


def each_replaced(text, pattern, replacement):
    """The text with one match replaced, for each match."""
    return [text[: at.start()] + at.expand(replacement) + text[at.end() :] for at in re.finditer(pattern, text)]


@pytest.mark.parametrize("name", CLOSERS)
def test_any_one_closing_tag_may_be_missing_or_repeated(calls_in, name):
    reply = FAMILIES[name].calls(FIRST, SECOND)
    closers = "|".join(map(re.escape, CLOSERS[name]))
    malformed = each_replaced(reply, f"\n?({closers})", "")
    malformed += each_replaced(reply, closers, r"\g<0>\g<0>") + each_replaced(reply, closers, r"\g<0>\n\g<0>")
    assert calls_in(malformed) == {text: [FIRST, SECOND] for text in malformed}


@pytest.mark.parametrize("name", CLOSERS)
def test_stray_markup_around_a_call_is_dropped(calls_in, read, name):
    call = FAMILIES[name].calls(FIRST)
    strays = [CLOSERS[name][-1], FAMILIES[name].thinking[1]]
    malformed = [text for stray in strays for text in [f"{stray}\n{call}", call + f"\n{stray}" * 12]]
    malformed += [call + wrapper for wrapper in re.findall(WRAPPERS, call)]
    assert calls_in(malformed) == {text: [FIRST] for text in malformed}
    assert read(f"So:{strays[0]}{call}{strays[0]}") == ("", "So:", [FIRST])


@each_family
def test_the_opening_wrapper_may_be_missing_unless_a_grammar_constrains_the_calls(calls_in, name):
    reply = re.sub(WRAPPERS, "", FAMILIES[name].calls(FIRST)).lstrip()
    assert calls_in([reply]) == {reply: [FIRST]}
    undeclared = reply.replace("write", "overwrite")
    if name != "MiniCPM 5":  # it has no wrapper to leave out
        assert calls_in([undeclared]) == {undeclared: None}
    if name not in ("Qwen XML", "MiniCPM 5", "Llama 3"):  # their grammars trigger on such a call too
        assert calls_in([reply], strict=True) == {reply: None}


@pytest.mark.parametrize("name", BRACKETED)
def test_any_one_comma_colon_or_bracket_may_be_wrong(calls_in, name):
    reply = FAMILIES[name].calls(NESTED)
    malformed = each_replaced(reply, ",", " ")
    malformed += each_replaced(reply, r'(?<!call)(?<!"name"):', "=")
    malformed += each_replaced(reply, "}", "]") + each_replaced(reply, r"(?<=2)]", "}")
    malformed += each_replaced(reply, r"}(?!.*})", "}}")
    malformed += each_replaced(reply, r'\{("?path.*A[^}]*)}', r"(\1)") + each_replaced(
        reply, r'\{"?path.*A[^}]*}', r"(\g<0>)"
    )
    assert calls_in(malformed) == {text: [NESTED] for text in malformed}


@pytest.mark.parametrize("name", BRACKETED)
def test_arguments_may_come_as_a_string(calls_in, name):
    reply = re.sub(r'\{"?path[^}]*}', lambda _: dumps(dumps(FIRST[1])), FAMILIES[name].calls(FIRST))
    with_more = reply.replace('}"', '}, \\"size\\": 1"')
    assert calls_in([reply, with_more]) == {reply: [FIRST], with_more: None}


@each_family
def test_a_prefixed_name_means_the_one_tool_that_it_can(read, name):
    def name_read(written, *declared):
        return read(FAMILIES[name].calls((written, FIRST[1])), tools=dict.fromkeys(declared, TOOLS["write"]))[2][0][0]

    for written in ["functions.write", "files:write", "a/b.write"]:
        assert name_read(written, "write", "clock") == "write"
    assert name_read("files.write", "write", "files.write") == "files.write"
    assert name_read("functions.files.write", "write", "files__write") == "files__write"
    if name != "Llama 3":  # where such a call is text
        assert name_read("mcp__other__write", "write") == "mcp__other__write"
        assert name_read("files.write", "files_write", "files__write") == "files.write"


@each_family
def test_a_call_that_ends_the_reasoning_counts_if_no_answer_follows(read, name):
    family = FAMILIES[name]
    first, close = family.calls(FIRST), family.thinking[1]
    assert read(f"Hm\n{first}\n{close}\n\n", start=IN_REASONING) == ("Hm", "", [FIRST])
    assert read(f"Hm\n{first}{close}{family.calls(SECOND)}", start=IN_REASONING) == (f"Hm\n{first}", "", [SECOND])
    for end in ["", close]:
        assert read(f"Hm\n{first}{end}", start=IN_REASONING, cut=True) == (f"Hm\n{first}", "", [])
    begun = first[: first.index("A", first.index("content"))]
    assert read(f"{begun}{close}{family.calls(SECOND)}", start=IN_REASONING) == (begun.strip(), "", [SECOND])


@pytest.mark.parametrize("name", ["Qwen JSON", "Gemma 4", "Mistral"])
def test_reasoning_markers_before_the_answer_never_leak(read, name):
    family = FAMILIES[name]
    close = family.thinking[1]
    assert read(f"Hm{close}\n{close}{family.thought('')}\nYes, {close}", start=IN_REASONING) == (
        "Hm",
        f"Yes, {close}",
        [],
    )


@each_family
def test_numbers_keep_every_digit(ask, name):
    for number in ["123456789012345678901234567890", "0.12345678901234567890123", "-9223372036854775809"]:
        reply = FAMILIES[name].calls(("write", {"size": 777})).replace("777", number)
        assert ask(read=[reply])["read"] == [["", "", [["write", f'{{"size":{number}}}']]]]


@each_family
def test_a_key_may_not_have_two_values(calls_in, name):
    same, other = (
        FAMILIES[name].calls(("write", {"path": "a", "twin": value})).replace("twin", "path") for value in "ab"
    )
    assert calls_in([same, other]) == {same: [("write", {"path": "a"})], other: None}


@each_family
def test_prose_about_calls_stays_whole(calls_in, read, name):
    family = FAMILIES[name]
    prose = [
        f"Write `{family.calls(FIRST)}` to call.",
        f"As in {family.calls(('NAME', {'key': 'value'}))} with your own name.",
        "Write <tool_call> or </tool_call>, `<function=NAME></function>`, [TOOL_CALLS] or call:write{path:1} here.",
        'Send this:\n{"name": "Ada", "arguments": {}}\nor {"tools": [{"name": "write", "parameters": {}}]}',
    ]
    assert calls_in(prose) == dict.fromkeys(prose)
    mention = "I will call: then `</parameter>`, `</arg_value>` or `</tool_call>` closes it."
    assert read(f"{mention}\n{family.calls(FIRST)}\n{mention}") == ("", f"{mention}\n\n{mention}", [FIRST])


def in_xml(arguments):
    return f"<tool_call>\n<function=write>\n{arguments}\n</function>\n</tool_call>"


def in_gemma(arguments):
    return f"<|tool_call>call:write{arguments}<tool_call|>".replace("~", QUOTE)


ENVELOPE = '{"name": "write", "arguments": {"path": "a", "content": "A"}}'
CONTENT = "<parameter=content>\nA\n</parameter>"
GLM_CONTENT = "<arg_key>content</arg_key><arg_value>A</arg_value></tool_call>"
REPAIRED = [
    ("Qwen JSON", f"<tool_call>{{{ENVELOPE}}}</tool_call>"),
    ("Qwen JSON", f"<tool_call>\n{ENVELOPE[:-1]}\n</tool_call>"),
    ("Qwen JSON", f"<tool_call>\n```json\n{ENVELOPE}\n```\n</tool_call>"),
    ("Qwen JSON", f'<tool_call>{{"type": "function", "function": {ENVELOPE}}}</tool_call>'),
    ("Qwen JSON", '<tool_call>{"name": "write", "arguments": {"path": "a"}, "content": "A"}}</tool_call>'),
    ("Qwen JSON", '<tool_call>write(path="a", content="A")</tool_call>'),
    ("Qwen JSON", ENVELOPE),
    ("Qwen XML", f"<tool_call>\n{ENVELOPE}\n</tool_call>"),
    ("Qwen XML", in_xml(dumps(FIRST[1]))),
    ("Qwen XML", in_xml(f"<parameter=path>\na\n</path>\n{CONTENT}")),
    ("Qwen XML", in_xml(f"<parameter=path>\na\n</parameter/>\n{CONTENT}")),
    ("Qwen XML", in_xml(f"<parameter=path\na\n</parameter>\n</function>\n{CONTENT}")),
    ("Qwen XML", in_xml("<parameter=path>a<parameter=content>A")),
    ("Qwen XML", f"<tool_call>\n<function=write>\n<parameter=path>\na\n</parameter>\n{CONTENT}"),
    ("GLM", f"<tool_call>writepath</arg_key><arg_value>a</arg_value>{GLM_CONTENT}"),
    ("GLM", f"<tool_call>write<arg_key>path</arg_key>a</arg_value>{GLM_CONTENT}"),
    ("GLM", f"<tool_call>write<arg_key>path</arg_key><arg_value>a</arg_value>{GLM_CONTENT[9:]}"),
    ("Gemma 4", in_gemma("{path:~a~content:~A~}")),
    ("Gemma 4", in_gemma("{path:a~,content:A}")),
    ("Gemma 4", in_gemma("{path:~a~,content:~A}")),
    ("Gemma 4", in_gemma("{path:~a~,content='A'")),
    ("Gemma 4", in_gemma("[path:~a~,content:~A~]")),
    ("Llama 3", f"[{ENVELOPE}]"),
    ("Mistral Nemo", f"[TOOL_CALLS]{ENVELOPE}"),
    ("Mistral", f"[TOOL_CALLS][{ENVELOPE}]"),
    ("Mistral", f"[TOOL_CALLS]write{dumps(FIRST[1])}"),
    ("Mistral", FAMILIES["Mistral"].calls(FIRST)[:-1]),
    ("gpt-oss", FAMILIES["gpt-oss"].calls(FIRST)[:-1]),
    ("GLM", FAMILIES["GLM"].calls(FIRST) + "\n</arg_key>"),
    ("gpt-oss", f"<|channel|>commentary to=write <|constrain|>json<|message|>{dumps(FIRST[1])}<|end|>"),
    ("gpt-oss", f"<|channel|>comment to=functions.write<|channel|>commentary<|message|>{dumps(FIRST[1])}"),
]
AMBIGUOUS = [
    ("Qwen JSON", '<tool_call>{"name": "write", "arguments": {"content": "say "hi" now"}}</tool_call>'),
    ("Qwen JSON", '<tool_call>{"name": "write", "arguments": {"path": "a"}, "mode": "w"}}</tool_call>'),
    ("Qwen JSON", '<tool_call>{"name": "write", "arguments": {"options": {"mode": "w", "path": "a"}}</tool_call>'),
    ("Qwen JSON", '<tool_call>{"name": "write", "arguments": {"path": "a"'),
    (
        "Qwen JSON",
        '<tool_call>{"name": "write", "arguments": {a b, "content": "<tool_call>{name: \'clock\'}</tool_call>."}}',
    ),
    ("Qwen XML", in_xml("<parameter=path>\na\n<parameter=mode>\nw\n</parameter>")),
    ("Qwen XML", in_xml("<parameter=path>\na\n</parameter>\n<parameter content>\nA\n</parameter>")),
    ("Qwen XML", in_xml("<parameter=path>\na\n</parameter>\nand\n" + CONTENT)),
    ("Qwen XML", "<tool_call>\n<function=write>\n<parameter=path>\na"),
    ("Qwen XML", in_xml("<parameter=content>\nUse <parameter=x> here\n</parameter>\n</parameter>")),
    ("Qwen XML", in_xml("<parameter=content>\nEnd it with:\n</parameter>\n</parameter>")),
    ("Qwen XML", in_xml("<parameter=content>\n</parameter>\n</parameter>")),
    ("GLM", FAMILIES["GLM"].calls(("write", {"content": "End it with </arg_value>"}))),
    ("GLM", f"<tool_call>write<arg_key>path</arg_key><arg_value>a</tool_call> or <tool_call> b{GLM_CONTENT}"),
    ("GLM", FAMILIES["GLM"].calls(("write", {"content": "</arg_value>", "path": "a"}))),
    ("Mistral", '[TOOL_CALLS]write[ARGS]{"path": "a"}\n"content": "A"\n}'),
    ("Mistral", '[TOOL_CALLS]write[ARGS]{"path": "a", "content": "A'),
    ("Gemma 4", in_gemma("{content:~A,path:~http://a~}")),
    ("Mistral", '[TOOL_CALLS]write[ARGS]{"content": "echo "} done"}'),
    ("Mistral", '[TOOL_CALLS]write[ARGS]{"options": {"mode": "w"}}, "path": "a"}'),
]


@pytest.mark.parametrize(("name", "reply"), REPAIRED, ids=range(len(REPAIRED)))
def test_a_mistake_with_one_meaning_is_repaired(calls_in, name, reply):
    assert calls_in([reply]) == {reply: [FIRST]}


@pytest.mark.parametrize(("name", "reply"), AMBIGUOUS, ids=range(len(AMBIGUOUS)))
def test_a_call_that_could_be_misread_is_text(calls_in, name, reply):
    assert calls_in([reply]) == {reply: None}


@pytest.mark.parametrize("name", TAGGED)
def test_a_value_may_quote_markup_and_whole_calls(calls_in, name):
    family = FAMILIES[name]
    values = [f"Like this:\n{family.calls(SECOND, ('clock', {}))}\nEnd.", family.calls(SECOND)]
    values += [f"a\n{tag}\nb" for tag in [*CLOSERS[name], "<tool_call>", "</think>"]]
    values.append('<function name="f">\n<parameter name="x">\n1\n</parameter>\n</function>')
    calls = [[("write", {"content": value, "path": "a"}), SECOND] for value in values]
    calls += [[("write", {"path": "a", "content": value})] for value in values]
    expected = {family.calls(*some): some for some in calls}
    assert calls_in(list(expected)) == expected


@pytest.mark.parametrize("name", ["Qwen XML", "GLM"])
def test_a_value_that_mentions_a_wrapper_never_swallows_the_next_call(read, name):
    value_close = CLOSERS[name][-2 if name == "GLM" else 0]
    first = FAMILIES[name].calls(("write", {"content": "Use <tool_call> tags", "path": "a"}))
    ending = first[first.rindex(value_close) :]
    second = FAMILIES[name].calls(("write", {"content": f"x\n{ending} y"}))
    _, text, calls = read(first.replace(value_close, "", 1) + second, step=1)
    assert "Use <tool_call> tags" in text and "Use" not in dumps(calls)


@each_family
def test_a_file_may_show_how_calls_begin_and_hold_reasoning_or_code(calls_in, read, name):
    family = FAMILIES[name]
    heads = "| `<tool_call><function=f><parameter=key>` |\n| `<tool_call>f<arg_key>key</arg_key><arg_value>` |\n"
    files = [heads, f"{family.thought('Hm')}\nYes", f"```json\n{ENVELOPE}\n```\n"]
    calls = [("write", {"content": content, "path": "a"}) for content in files]
    expected = {family.calls(call, SECOND): [call, SECOND] for call in calls}
    assert calls_in(list(expected)) == expected
    for call in calls:
        for end in ["", family.thinking[1]]:
            assert read(f"Hm\n{family.calls(call)}{end}", start=IN_REASONING, step=1) == ("Hm", "", [call])


@each_family
def test_prose_after_a_call_may_have_quotes(read, name):
    for prose in ['\n\n"a" is written.', ' I wrote "a".', "\n'a' is written.", "`a` is written.", "\n```sh\nls\n```"]:
        assert read(FAMILIES[name].calls(FIRST) + prose, step=1) == ("", prose.strip(), [FIRST])


@each_family
def test_calls_in_a_code_block_count_only_at_the_end(calls_in, read, name):
    calls = FAMILIES[name].calls(FIRST, SECOND)
    block = f"```json\n{calls}\n```"
    sample, code = f"Like this:\n{block}\nThat is how.", '```python\nwrite(path="a")\n```'
    assert calls_in([block, sample, code]) == {block: [FIRST, SECOND], sample: None, code: None}
    assert read(f"{code}\n{calls}", step=1) == ("", code, [FIRST, SECOND])


@pytest.mark.parametrize("name", [name for name in FAMILIES if name != "Llama 3"])
def test_a_call_to_an_undeclared_tool_reaches_the_client(read, name):
    other = ("other", {"key": "value"})
    family = FAMILIES[name]
    assert read(f"Well. {family.calls(FIRST, other, SECOND)}", step=1) == ("", "Well.", [FIRST, other, SECOND])
    if name != "MiniCPM 5":  # where it may be any XML
        assert read(f"Well.{family.calls(other)}\nWait.", step=1) == ("", "Well.\nWait.", [other])


def hostile_value(name, rng):
    sample = FAMILIES[name].calls(SECOND)
    ending = sample[sample.rindex("B") + 1 :]
    parts = [
        sample,
        ending,
        *CLOSERS.get(name, []),
        "<tool_call>",
        "<parameter=x>",
        "</b>",
        '"',
        "'",
        "}",
        "]",
        "\\",
        ",",
    ]
    return "x" + "".join(part + rng.choice([" y", "\nz"]) for part in rng.sample(parts, rng.randint(0, 2)))


def hostile_calls(name, rng):
    """Calls, and their text with a placeholder for each hostile value, so that mistakes can be put around it."""
    calls, shapes, written = [], [], {}
    for number in range(rng.randint(1, 2)):
        value, mark = hostile_value(name, rng), f"VALUE{number}"
        members = rng.sample([("path", "a"), ("content", mark), ("options", NESTED[1]["options"])], 3)
        shapes.append(("write", dict(members)))
        calls.append(("write", dict(members) | {"content": value}))
        written[mark] = value if name in [*TAGGED, "Gemma 4"] else dumps(value)[1:-1]
        if name == "MiniCPM 5":
            written[mark] = f"<![CDATA[{value}]]>"
    return calls, FAMILIES[name].calls(*shapes), lambda text: re.sub(r"VALUE\d", lambda at: written[at[0]], text)


def assert_right_or_text(ask, expected, **options):
    """Checks that each call is either returned unchanged or left as text. Returns the number of returned calls."""
    answer = ask(read=list(expected), step=23, **options)
    assert "error" not in answer, answer["error"]
    count = 0
    for (reply, meant), (_, text, calls) in zip(expected.items(), answer["read"], strict=True):
        calls = [(tool, json.loads(arguments)) for tool, arguments in calls]
        assert all(call in meant for call in calls), reply
        assert calls or text == reply
        if "cut" not in options:
            assert (calls == meant) == (text == ""), reply
        count += len(calls)
    return count


@each_family
def test_mistakes_around_hostile_values_never_alter_a_call(ask, name):
    rng = random.Random(name)
    marks = list(map(re.escape, [*CLOSERS.get(name, []), QUOTE]))
    if name not in TAGGED:
        marks.append(r'(?<![SD])[]}]|,(?!2)|(?<=[a\d])"')
    marks = f"\n?(?:{'|'.join(marks)})"
    expected = {}
    for _ in range(200):
        calls, shape, fill = hostile_calls(name, rng)
        malformed = rng.choice([shape, *each_replaced(shape, marks, rng.choice(["", r"\g<0>\g<0>"]))])
        expected[fill(malformed)] = calls
    assert assert_right_or_text(ask, expected) > 100


@each_family
def test_the_token_limit_never_yields_a_truncated_call(ask, name):
    reply = FAMILIES[name].calls(NESTED, SECOND)
    cuts = {reply[:end]: [NESTED, SECOND] for end in range(len(reply) + 1)}
    assert assert_right_or_text(ask, cuts, cut=True) > 0


@pytest.mark.parametrize("name", [*TAGGED, "Gemma 4"])
def test_the_token_limit_inside_a_value_that_quotes_closing_tags_yields_no_call(ask, name):
    sample = FAMILIES[name].calls(FIRST)
    head, ending = sample[: sample.rindex("A")], sample[sample.rindex("A") + 1 :]
    reply = f"{head}A call ends so:{ending}\nand the file goes on"
    cuts = {reply[:end]: [] for end in range(len(head), len(reply) + 1)}
    assert assert_right_or_text(ask, cuts, cut=True) == 0


@pytest.mark.parametrize("name", [*TAGGED, "Gemma 4", "Qwen JSON"])
def test_floods_of_markup_take_linear_time(ask, name):
    """Looking to the end from each marker would mean gigabytes of reading."""
    call = FAMILIES[name].calls(FIRST)
    head = call[: call.rindex("A")]
    floods = [head * 3000, head + CLOSERS[name][-1] * 10_000, head + f"{CLOSERS[name][0]} a" * 10_000]
    floods += [f"```\n{head}{FAMILIES[name].thought('')}" * 3000]
    for start in (0, IN_REASONING):
        assert "error" not in ask(read=floods, step=100_000, start=start)
