"""No request field is dropped silently: it takes effect, is refused by name, is harmless, or is named in a header."""

import json
import re
from pathlib import Path

import pytest
from anthropic.types import message_create_params
from anthropic.types.beta import message_create_params as beta_message_create_params
from openai.types import completion_create_params
from openai.types.chat import completion_create_params as chat_create_params
from openai.types.responses import input_token_count_params, response_create_params
from support.request_types import fields_of, samples, with_leaf
from support.serving import CHAT, HELLO, say

MANUAL = (Path(__file__).parents[2] / "docs/request-fields.md").read_text()
DOCUMENTED = set(re.findall(r"`([\w.]+)`", MANUAL))
UNKNOWN, LEFT_OUT = "Samovar-Unknown-Fields", "Samovar-Left-Out"
MESSAGES, RESPONSES = "/v1/messages", "/v1/responses"
FUNCTION = {"name": "f", "parameters": {}}
BODIES = {
    CHAT: {"messages": HELLO, "tools": [{"type": "function", "function": FUNCTION}]},
    "/v1/completions": {"prompt": "a"},
    RESPONSES: {"input": HELLO, "tools": [{"type": "function"} | FUNCTION]},
    MESSAGES: {"messages": HELLO, "tools": [{"name": "f"}]},
}
TYPES = [
    (CHAT, chat_create_params.CompletionCreateParamsBase),
    ("/v1/completions", completion_create_params.CompletionCreateParamsBase),
    (RESPONSES, response_create_params.ResponseCreateParamsBase),
    (RESPONSES, input_token_count_params.InputTokenCountParams),
    (MESSAGES, message_create_params.MessageCreateParamsBase),
    (MESSAGES, beta_message_create_params.MessageCreateParamsBase),
]
# This template prints all its input, so anything missing from a prompt was lost before rendering.
WHOLE_TEMPLATE = (
    "{{ tools | tojson }}{% for m in messages %}<|im_start|>{{ m | tojson }}<|im_end|>{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant{% endif %}"
)


def listed_under(heading):
    return set(re.findall(r"`([\w.]+)`", MANUAL.split(f"## {heading}\n")[1].split("\n## ")[0]))


def body_with(path, key, value):
    """A request body with this field. Messages go in the middle of a history, and a tool goes beside another tool."""
    body = BODIES[path]
    if key in ("messages", "input") and isinstance(value, list):
        value = [*HELLO, *value, say("assistant", "Yes"), *HELLO]
    if key == "tools":
        value = body["tools"] + value
    return body | {key: value, "n_predict": 0}


@pytest.fixture(scope="module")
def whole(serve_for_module, scripted, tmp_path_factory):
    template = tmp_path_factory.mktemp("template") / "whole.jinja"
    template.write_text(WHOLE_TEMPLATE)
    return serve_for_module("-m", scripted.path, "-t", 1, "-c", 8192, "--chat-template-file", template)


@pytest.mark.parametrize(("path", "request_type"), TYPES)
def test_every_field_of_the_sdks_is_known_and_a_refusal_names_it(whole, path, request_type):
    faults = []
    for key, kind in fields_of(request_type).items():
        assert key in DOCUMENTED
        for keys, value, _ in samples(kind):
            status, reply, headers = whole.exchange(path, body_with(path, key, value))
            if status == 200 and UNKNOWN in headers:
                faults.append((key, value, headers[UNKNOWN]))
            if status != 200 and (status != 400 or key not in reply["error"]["message"]):
                faults.append((key, keys, value, reply))
    assert not faults, "\n".join(map(str, faults[:20]))


@pytest.mark.parametrize(("path", "request_type"), [TYPES[0], TYPES[2], TYPES[5]])
def test_every_text_in_the_history_and_the_tools_reaches_the_prompt_or_is_named(whole, path, request_type):
    counter = path + ("/count_tokens" if path == MESSAGES else "/input_tokens")
    bookkeeping = listed_under("Harmless fields") - {"name", "description", "user"}
    faults, reached = [], 0
    for key in fields_of(request_type).keys() & {"messages", "input", "system", "instructions", "tools"}:
        for keys, value, leaf in samples(fields_of(request_type)[key]):
            last = keys[-1] if keys else key
            is_label = last.endswith("_id") or last.startswith("encrypted") or last == "fingerprint"
            is_label |= keys == ("name",) and value[0].get("role") == "function"  # only repeats the name in the call
            is_setting = "configuration_update" in str(value) and not {"definition"} & set(keys)
            is_reference = "tool" in keys and "definition" not in keys
            if leaf != "f" or bookkeeping & set(keys) or is_label or is_setting or is_reference:
                continue
            short, long = (
                whole.exchange(counter, body_with(path, key, with_leaf(value, keys, text))) for text in ("g", "g" * 201)
            )
            if long[0] == 200 and long[1]["input_tokens"] >= short[1]["input_tokens"] + 200:
                reached += 1
            elif long[0] == 200 and LEFT_OUT not in long[2]:
                faults.append((key, keys, value))
    assert reached > 20 and not faults, "\n".join(map(str, faults[:20]))


def test_the_manuals_refused_and_harmless_fields_are_so(server):
    inner = {"experimental", "item_reference", "compaction_trigger", "reasoning", "prompt", "false"}
    for key in listed_under("Refused fields") - inner:
        value = {"adaptive_target": 0.5, "echo": True, "add_special_tokens": True}.get(key, 7)
        assert f"'{key}' must be left out" in server.chat(status=400, **{key: value})["error"]["message"]
    rows = MANUAL.split("## Harmless fields\n")[1].strip().split("\n")
    plain = server.chat()["choices"]
    for key in set(re.findall(r"`(\w+)`", "".join(rows[:-1]))) - {"name", "description", "prompt_cache_breakpoint"}:
        status, reply, headers = server.exchange(CHAT, {"messages": HELLO, "max_tokens": 4, "temperature": 0, key: {}})
        assert (status, reply["choices"], headers[UNKNOWN]) == (200, plain, None), key


def test_llama_servers_and_vllms_defaults_are_accepted_and_known(server):
    defaults = {
        **dict.fromkeys(["use_beam_search", "include_stop_str_in_output", "ignore_eos", "echo", "verbose"], False),
        **dict.fromkeys(["add_special_tokens", "continue_final_message", "return_token_ids", "grammar_lazy"], False),
        **dict.fromkeys(["post_sampling_probs", "timings_per_token", "backend_sampling", "return_progress"], False),
        **dict.fromkeys(["skip_special_tokens", "spaces_between_special_tokens", "add_generation_prompt"], True),
        **dict.fromkeys(["min_tokens", "priority", "mirostat", "n_discard", "n_indent", "min_keep", "n_probs"], 0),
        **dict.fromkeys(["dynatemp_range", "n_cache_reuse", "t_max_predict_ms", "n_keep"], 0),
        **dict.fromkeys(["length_penalty", "dynatemp_exponent", "tfs_z", "repetition_penalty"], 1.0),
        **dict.fromkeys(["top_n_sigma", "adaptive_target", "reasoning_budget_tokens", "id_slot"], -1),
        **{key: [] for key in ("stop_token_ids", "bad_words", "lora", "grammar_triggers", "preserved_tokens")},
        "samplers": ["dry", "top_k", "typ_p", "top_p", "min_p", "xtc", "temperature"],
        "speculative.p_min": 0.75,
    }
    status, _, headers = server.exchange(CHAT, {"messages": HELLO, "max_tokens": 1} | defaults)
    assert (status, headers[UNKNOWN]) == (200, None)


@pytest.mark.parametrize("stream", [False, True])
def test_a_header_names_unknown_fields_at_any_depth_and_stays_one_line(server, stream):
    body = {"messages": [say("user", "a", mood=1), say("user", "b", mood=2)], "max_tokens": 1, "stream": stream}
    with server.open(CHAT, body | {"novel": 1, "nothing": None, "a\r\nSet-Cookie: é": 1}) as response:
        assert response.headers[UNKNOWN] == "a??Set-Cookie????, messages[].mood, novel"
    with server.open(CHAT, body | {f"field_{i}": i for i in range(5000)}) as response:
        assert len(response.headers[UNKNOWN]) < 1100 and response.headers[UNKNOWN].endswith(", ...")
    assert server.exchange("/tokenize", {"content": "a", "novel": 1})[2][UNKNOWN] == "novel"


def test_a_header_names_loosened_keywords(server):
    schema = {"type": "object", "properties": {"a": {"not": {"const": 1}}}}
    tools = [{"type": "function", "function": {"name": "f", "parameters": schema}}]
    for fields in ({"json_schema": schema}, {"tools": tools, "tool_choice": "required"}):
        _, _, headers = server.exchange(CHAT, {"messages": HELLO, "max_tokens": 1} | fields)
        assert headers["Samovar-Loosened-Keywords"] == "not"


def test_vllms_formats_and_token_rules_take_effect(server, scripted):
    def text(**fields):
        body = {"prompt": "a", "max_tokens": 8, "temperature": 0} | fields
        return server.ask("/v1/completions", body)["choices"][0]["text"]

    assert text(guided_json={"const": 7}) == text(guided_json='{"const": 7}') == text(guided_regex="7") == "7"
    assert text(guided_choice=["a.|(é"]) == text(structured_outputs={"choice": ["a.|(é"]}) == "a.|(é"
    assert text(guided_grammar='root ::= "q"') == text(structured_outputs={"regex": "q"}) == "q"
    assert text(json_schema={"const": {"a": 1}}, response_format={"type": "json_object"}).startswith('{"a"')
    assert text(allowed_token_ids=[ord("q")]) == "q" * 8
    assert text(stop_token_ids=[ord("x")]) == ""
    prefers_y = {"logit_bias": {str(ord("y")): 1}}
    assert text(stop_token_ids=[ord("x")], min_tokens=3, **prefers_y) == "yyy"
    assert text(bad_words=["xx"], **prefers_y) == "xyxyxyxy"
    assert text(stop="x", min_tokens=3) == "xxx"
    assert text(stop="STOP", include_stop_str_in_output=True, **scripted.says("greeting")) == "Hello, world. STOP"
    for shown in ({"skip_special_tokens": False}, {"preserved_tokens": ["<|hidden|>"]}):
        assert text(**shown, **scripted.says("control")) == "a<|hidden|>b"


def test_a_prompt_is_cut_only_as_asked(server):
    body = {"prompt": "abcdef", "echo": True, "max_tokens": 0, "truncate_prompt_tokens": 2}
    assert server.ask("/v1/completions", body)["choices"][0]["text"] == "ef"
    assert server.ask("/v1/completions", body | {"truncation_side": "right"})["choices"][0]["text"] == "ab"
    usage = server.chat([say("user", "q" * 5000)], truncate_prompt_tokens=-1)["usage"]
    assert (usage["prompt_tokens"], usage["completion_tokens"]) == (4092, 4)


def test_a_completion_ends_at_a_line_that_is_indented_less(server, scripted):
    body = {"prompt": "a", "n_indent": 4} | scripted.says("code")
    reply = server.ask("/completion", body)
    assert (reply["content"], reply["stop_type"]) == ("a()\n    b()\n\n    c()\n  ", "limit")
    assert "".join(event["content"] for event in server.stream("/completion", body)) == reply["content"]


def test_reasoning_can_be_limited_and_hidden(server, serve_template, scripted):
    def message(**fields):
        return server.chat(**scripted.says("thought"), **fields)["choices"][0]["message"]

    for hidden in ({"include_reasoning": False}, {"reasoning": {"exclude": True}}):
        assert message(**hidden) == say("assistant", "It is 4.")
    thinker = serve_template("Qwen3.5-4B")  # this template ends its prompts inside an open reasoning block
    for key in ("reasoning_budget_tokens", "thinking_token_budget"):
        reply = thinker.chat(**{key: 2}, reasoning_budget_message=" stop", max_tokens=30)
        assert reply["choices"][0]["message"]["reasoning_content"] == "xx stop"


def test_the_last_turn_is_as_the_request_says(server):
    history, opening = [*HELLO, say("assistant", "Hi")], "<|im_start|>assistant\n"
    assert server.prompt(history).endswith(opening + "Hi")
    assert server.prompt(history, add_generation_prompt=False, continue_final_message=True).endswith(opening + "Hi")
    assert server.prompt(history, add_generation_prompt=False).endswith("Hi<|im_end|>\n")
    assert server.prompt(history, continue_final_message=False).endswith("Hi<|im_end|>\n" + opening)
    server.chat(history, status=400, add_generation_prompt=True, continue_final_message=True)


@pytest.mark.parametrize("date", ["2026-02-30", "26-12-31", "2026-12-31T10:00", "", "tomorrow"])
def test_a_date_that_is_none_is_refused(server, date):
    assert "'date' must be" in server.chat(status=400, date=date)["error"]["message"]


@pytest.mark.parametrize(("script", "text"), [("thought", "It is 4."), ("call", "Let me look."), ("emoji", "a😀b")])
def test_log_probabilities_are_those_of_the_text(server, scripted, weather, script, text):
    def spelled(scores):
        return bytes(byte for score in scores for byte in score["bytes"]).decode().strip()

    body = {"messages": HELLO, "tools": weather.chat, "top_logprobs": 1} | scripted.says(script)
    scores = server.ask(CHAT, body)["choices"][0]["logprobs"]["content"]
    chunks = [event["choices"][0]["logprobs"] or {"content": []} for event in server.stream(CHAT, body)]
    assert spelled(scores) == text and [score for chunk in chunks for score in chunk["content"]] == scores

    body = {"input": HELLO, "tools": weather.responses, "top_logprobs": 1} | scripted.says(script)
    [part] = next(item for item in server.ask(RESPONSES, body)["output"] if item["type"] == "message")["content"]
    deltas = [event for event in server.stream(RESPONSES, body) if event["type"] == "response.output_text.delta"]
    assert part["logprobs"] == scores == [score for delta in deltas for score in delta["logprobs"]]


def test_a_refusal_is_logged_with_its_reason_and_without_the_prompt(serve_scripted, tmp_path):
    (tmp_path / "t.jinja").write_text(
        "{% for m in messages %}{{ raise_exception(m.content) if 'SECRET' in m.content else m.content }}{% endfor %}"
    )
    server = serve_scripted("--chat-template-file", tmp_path / "t.jinja")
    named = {"type": "function", "function": {"name": "SECRET"}}
    for body, reason in (
        ({"top_p": "SECRET"}, "'top_p' must be a number"),
        ({"messages": [say("user", "SECRET")]}, "t.jinja, line 1"),
        ({"grammar": "root ::= SECRET"}, "grammar, pattern or schema"),
        ({"tools": BODIES[CHAT]["tools"], "tool_choice": named}, "not among the tools"),
        (json.dumps({"a": "SECRET"})[:-1].encode(), "not valid JSON"),
    ):
        server.ask(CHAT, body if isinstance(body, bytes) else {"messages": HELLO} | body, status=400)
        assert reason in server.log.splitlines()[-1]
    assert "SECRET" not in server.log
