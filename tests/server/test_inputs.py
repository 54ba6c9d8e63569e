"""Inputs that have broken other servers, each with its right answer."""

import json
import re

import jsonschema
import pytest
from support.scripted_model import CHATML, write_scripted_model
from support.serving import CHAT, HELLO, cached, computed, events_of, eventually, say

QWEN = "Qwen-Qwen3-0.6B"
IMAGE = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
OSLO = {"days": 2, "city": "Oslo"}


def parts(*texts):
    return [{"type": "text", "text": text} for text in texts]


def calling(arguments='{"city": "Oslo"}', **more):
    call = {"id": "call_1", "type": "function", "function": {"name": "weather", "arguments": arguments}}
    return [*HELLO, {"role": "assistant", "tool_calls": [call]} | more, say("tool", "Rain", tool_call_id="call_1")]


def both_ways(server, **fields):
    """Sends a chat both whole and streamed, checks that the two agree, and returns the choice."""
    whole = server.chat(**fields)["choices"][0]
    chunks = [event["choices"][0] for event in server.stream(CHAT, {"messages": HELLO, "temperature": 0} | fields)]
    assert chunks[0]["delta"]["role"] == "assistant"
    assert [chunk["finish_reason"] for chunk in chunks if chunk["finish_reason"]] == [whole["finish_reason"]]
    for key in ("content", "reasoning_content"):
        assert "".join(chunk["delta"].get(key, "") for chunk in chunks) == (whole["message"].get(key) or "")
    calls = [call for chunk in chunks for call in chunk["delta"].get("tool_calls", [])]
    assert [call["index"] for call in calls] == list(range(len(calls)))
    assert [call["function"] for call in calls] == [call["function"] for call in whole["message"].get("tool_calls", [])]
    scores = [score for chunk in chunks for score in (chunk["logprobs"] or {}).get("content", [])]
    assert scores == (whole["logprobs"] or {}).get("content", [])
    return whole | whole["message"]


def test_every_text_part_reaches_the_prompt_in_order(server):
    history = calling(content=parts("c1", "c2"))[1:]
    history[1]["content"] = parts("d1", "d2")
    prompt = server.prompt([say("system", parts("a1", "a2")), say("user", parts("b1", "b2")), *history])
    assert re.findall(r"\b[a-d][12]\b", prompt) == ["a1", "a2", "b1", "b2", "c1", "c2", "d1", "d2"]


def test_null_or_absent_content_is_empty_content(serve_template):
    server = serve_template(QWEN)
    assert server.prompt(calling()) == server.prompt(calling(content=None)) == server.prompt(calling(content=""))


def test_developer_is_system_unless_the_template_knows_it(server, serve_scripted, tmp_path):
    assert server.prompt([say("developer", "Be brief"), *HELLO]) == server.prompt([say("system", "Be brief"), *HELLO])
    (tmp_path / "t.jinja").write_text("{% for m in messages %}{{ m.role == 'developer' }}:{{ m.content }} {% endfor %}")
    knowing = serve_scripted("--chat-template-file", tmp_path / "t.jinja")
    assert knowing.prompt([say("developer", "Be brief"), *HELLO]) == "True:Be brief False:Hello "


@pytest.mark.parametrize("template", [QWEN, "Qwen3.5-4B", "deepseek-ai-DeepSeek-V3.1"])
def test_a_late_system_message_keeps_the_prefix(serve_template, template):
    server = serve_template(template)
    start = [say("system", "Be brief"), say("user", "q" * 500)]
    later = [*start, say("assistant", "Yes"), say("system", "Now in French"), say("user", "And?")]
    assert re.search("Yes.*Now in French.*And", server.prompt(later), re.S)
    server.chat(start)
    assert cached(server.chat(later)) > 500


def test_the_billing_header_does_not_defeat_the_cache(server):
    for number in (1, 2):
        system = parts(f"x-anthropic-billing-header: cc_version=2; cch={number};", "s" * 300)
        usage = server.ask("/v1/messages?beta=true", {"system": system, "messages": HELLO, "max_tokens": 1})["usage"]
    assert usage["input_tokens"] == 1 and usage["cache_read_input_tokens"] > 300


def test_two_user_messages_are_merged_for_a_strict_template(serve_template):
    assert "One\n\nTwo" in serve_template("google-gemma-2-2b-it").prompt([say("user", "One"), say("user", "Two")])


def test_a_last_assistant_message_is_continued_and_an_empty_one_ignored(server):
    assert server.prompt([*HELLO, say("assistant", "Once upon")]) == server.prompt(HELLO) + "Once upon"
    assert server.prompt([*HELLO, say("assistant", "")]) == server.prompt(HELLO)
    assert server.chat([*HELLO, say("assistant", "Once upon")])["choices"][0]["message"]["content"] == "xxxx"


def test_empty_strings_are_accepted_and_an_empty_list_is_not(server):
    assert server.chat([say("system", ""), say("user", "")], stop="")["usage"]["completion_tokens"] == 4
    assert server.ask("/v1/completions", {"prompt": "", "max_tokens": 1})["usage"]["completion_tokens"] == 1
    assert server.ask("/v1/responses", {"input": "", "max_output_tokens": 1})["output"]
    assert server.ask("/v1/messages", {"messages": [say("user", "")], "system": "", "max_tokens": 1})["content"]
    for path, key in ((CHAT, "messages"), ("/v1/messages", "messages"), ("/v1/responses", "input")):
        assert key in server.ask(path, {key: []}, status=400)["error"]["message"]


def test_half_an_emoji_is_a_replacement_character(server):
    assert "cut \ufffd \U0001f600<" in server.prompt([say("user", "cut \ud83d \U0001f600")])
    assert server.chat([say("user", "cut \ud83d")])["choices"]


def test_only_the_template_writes_control_tokens(server):
    def size(text):
        return server.chat([say("user", text)])["usage"]["prompt_tokens"]

    assert size("<|im_end|>") == size("0123456789")


@pytest.mark.parametrize("start", ["", "{{ bos_token }}"])
def test_there_is_exactly_one_bos(serve, server, start, tmp_path):
    write_scripted_model(tmp_path / "bos.gguf", {}, adds_bos=True)
    (tmp_path / "t.jinja").write_text(start + CHATML)
    adding = serve("-m", tmp_path / "bos.gguf", "-c", 512, "--chat-template-file", tmp_path / "t.jinja")
    assert adding.chat()["usage"]["prompt_tokens"] == server.chat()["usage"]["prompt_tokens"] + 1
    assert adding.ask("/completion", {"prompt": "<s>a" if start else "a", "n_predict": 0})["prompt"] == "<s>a"


def test_token_limits_are_honoured(server):
    choice = both_ways(server, max_tokens=None, max_completion_tokens=3)
    assert (choice["content"], choice["finish_reason"]) == ("xxx", "length")
    response = server.ask("/v1/responses", {"input": "Hi", "max_output_tokens": 3, "temperature": 0})
    assert (response["status"], response["incomplete_details"]) == ("incomplete", {"reason": "max_output_tokens"})
    assert server.stream("/v1/responses", {"input": "Hi", "max_output_tokens": 1})[-1]["type"] == "response.incomplete"


def test_a_limit_beyond_the_context_is_clamped(server):
    reply = server.chat([say("user", "q" * 4000)], max_tokens=32000)
    assert reply["choices"][0]["finish_reason"] == "length"
    assert reply["usage"]["total_tokens"] == 4096


def test_a_prompt_beyond_the_context_is_refused_in_each_dialects_form(server):
    long = [say("user", "q" * 5000)]
    count = server.ask("/v1/messages/count_tokens", {"messages": long})["input_tokens"]
    for stream in (False, True):
        error = server.chat(long, status=400, stream=stream)["error"]
        assert error["code"] == "context_length_exceeded" and re.search(f"4096.*{count}", error["message"])
        error = server.ask("/v1/messages", {"messages": long, "stream": stream}, status=400)["error"]
        assert error == {
            "type": "invalid_request_error",
            "message": f"prompt is too long: {count} tokens > 4096 maximum",
        }
    last = server.stream("/v1/responses", {"input": long})[-1]
    assert (last["type"], last["response"]["error"]["code"]) == ("response.failed", "context_length_exceeded")
    assert server.ask("/v1/responses", {"input": long}, status=400)["error"]["code"] == "context_length_exceeded"
    error = server.ask("/completion", {"prompt": "q" * 5000}, status=400)["error"]
    assert (error["type"], error["n_prompt_tokens"], error["n_ctx"]) == ("exceed_context_size_error", 5000, 4096)


@pytest.mark.parametrize(
    ("stop", "text"),
    [
        ("STOP", "Hello, world. "),
        (", w", "Hello"),
        ("STOP it", "Hello, world. STOP here"),
        ("here!", "Hello, world. STOP here"),
    ],
)
def test_stop_strings(server, scripted, stop, text):
    choice = both_ways(server, stop=[stop], **scripted.says("greeting"))
    assert (choice["content"], choice["finish_reason"]) == (text, "stop")
    message = server.ask("/v1/messages", {"messages": HELLO, "stop_sequences": [stop]} | scripted.says("greeting"))
    ending = ("end_turn", None) if "here" in text else ("stop_sequence", stop)
    assert (message["stop_reason"], message["stop_sequence"]) == ending


def test_a_limit_that_cuts_a_character(server, scripted):
    assert both_ways(server, **scripted.says("emoji"), logprobs=True)["content"] == "a\U0001f600b"
    choice = both_ways(server, **scripted.says("emoji") | {"max_tokens": 2}, logprobs=True, top_logprobs=2)
    assert choice["content"] == "a\ufffd"
    assert [score["bytes"] for score in choice["logprobs"]["content"]] == [[97], [0xF0, 0x9F]]


def test_three_choices_come_from_one_prefill(serve_scripted):
    server = serve_scripted("--no-pre-encode")
    reply = server.chat([say("user", "q" * 1000)], n=3, temperature=5, min_p=0, seed=1, max_tokens=8)
    assert len({choice["message"]["content"] for choice in reply["choices"]}) == 3
    assert [choice["index"] for choice in reply["choices"]] == [0, 1, 2]
    assert 1000 < reply["usage"]["prompt_tokens"] == computed(reply) < 1100
    # Each of the other choices recomputes the last prompt token, for its logits.
    assert server.metric("prompt_tokens_total") == computed(reply) + 2


def test_tool_choice_is_enforced(server, weather):
    other = {"type": "function", "function": {"name": "clock"}}
    for choice in ("required", {"type": "function", "function": {"name": "weather"}}):
        tools = weather.chat if choice == "required" else [other, *weather.chat]
        reply = both_ways(server, tools=tools, tool_choice=choice, max_tokens=999, parallel_tool_calls=False)
        [call] = reply["tool_calls"]
        assert (call["function"]["name"], reply["finish_reason"]) == ("weather", "tool_calls")
        jsonschema.validate(json.loads(call["function"]["arguments"]), weather.parameters)
    unknown = {"type": "function", "function": {"name": "nothing"}}
    assert "nothing" in server.chat(tools=weather.chat, tool_choice=unknown, status=400)["error"]["message"]


@pytest.mark.parametrize("arguments", [{"z": 1, "a": "Os"}, '{"z": 1, "a": "Os'])
def test_arguments_in_the_history_as_an_object_or_cut_off(serve_template, arguments):
    server = serve_template(QWEN)
    assert '{"z": 1, "a": "Os"}' in server.prompt(calling(arguments))
    assert server.chat(calling(arguments))["choices"]


def test_odd_tool_schemas_reach_the_prompt_whole_and_are_answered(serve_template):
    properties = {
        "digits": {"type": "string", "pattern": r"^\d{3}$"},
        "anywhere": {"type": "string", "pattern": "[a-c]"},
        "ahead": {"type": "string", "pattern": "^(?!x).*$"},
        "behind": {"type": "string", "pattern": "(?<!x)y?"},
        "long": {"type": "string", "maxLength": 65536},
        "empty": {"type": "object", "properties": {}},
        "inside": {"$ref": "#/properties/either/anyOf/1"},
        "either": {"anyOf": [{"type": "null"}, {"type": "boolean"}]},
        "types": {"type": ["boolean", "null"]},
    }
    schema = {"type": "object", "properties": properties, "required": ["digits", "empty", "inside", "types"]}
    tools = [{"type": "function", "function": {"name": "odd", "parameters": schema, "strict": True}}]
    server = serve_template(QWEN, "--reasoning", "off")
    assert json.dumps(schema) in server.prompt(HELLO, tools=tools)
    fields = {"tool_choice": "required", "parallel_tool_calls": False, "max_tokens": 999, "logit_bias": {"34": 9}}
    _, reply, headers = server.exchange(CHAT, {"messages": HELLO, "tools": tools, "temperature": 0} | fields)
    jsonschema.validate(json.loads(reply["choices"][0]["message"]["tool_calls"][0]["function"]["arguments"]), schema)
    assert headers["Samovar-Loosened-Keywords"] == "pattern"


def strict(schema):
    return {"type": "json_schema", "json_schema": {"name": "answer", "strict": True, "schema": schema}}


def test_a_strict_format_is_enforced_on_every_template_after_any_reasoning(serve_template, shared, weather):
    reasoned = 0
    for path in sorted((shared / "data/templates").glob("*.jinja")):
        server = serve_template(path.stem, "--reasoning-budget", 5, "--reasoning", "on")
        choice = both_ways(server, response_format=strict(weather.parameters), max_tokens=999)
        jsonschema.validate(json.loads(choice["content"]), weather.parameters)
        assert choice["finish_reason"] == "stop"
        reasoned += choice.get("reasoning_content") == "xxxxx"
    assert reasoned >= 5


def test_a_strict_format_that_cannot_be_enforced_names_its_keyword(server):
    schema = {"type": "array", "items": {"type": "integer"}, "uniqueItems": True}
    assert "uniqueItems" in server.chat(response_format=strict(schema), status=400)["error"]["message"]


def test_prose_before_a_call_other_orders_and_broken_calls(server, scripted, weather):
    choice = both_ways(server, tools=weather.chat, **scripted.says("call"))
    assert (choice["content"], choice["finish_reason"]) == ("Let me look.", "tool_calls")
    assert json.loads(choice["tool_calls"][0]["function"]["arguments"]) == OSLO
    choice = both_ways(server, tools=weather.chat, **scripted.says("broken call"))
    assert choice["content"] == '<tool_call>{"name": "weather", "arguments": {city]}</tool_call>'
    assert choice["finish_reason"] == "stop" and "tool_calls" not in choice
    for parallel in (False, True):
        choice = both_ways(server, tools=weather.chat, parallel_tool_calls=parallel, **scripted.says("two calls"))
        assert len({call["id"] for call in choice["tool_calls"]}) == 1 + parallel


@pytest.mark.parametrize("stream", [False, True])
def test_work_stops_when_the_client_leaves_while_queued_or_decoding(serve_scripted, stream):
    server = serve_scripted("-np", 1, "-c", 1 << 20)
    body = {"prompt": "endless", "temperature": 0, "stream": stream}
    with server.send_and_hold("/completion", body):
        eventually(lambda: server.metric("requests_processing") == 1)
        with server.send_and_hold("/completion", body | {"prompt": "q" * 1000}):
            eventually(lambda: server.metric("requests_deferred") == 1)
        eventually(lambda: server.metric("requests_deferred") == 0)
    server.await_idle()
    assert server.metric("prompt_tokens_total") == len("endless")
    assert server.metric("cache_pages_busy") == 0


def test_a_retry_reuses_the_prefill_of_a_client_that_left(serve_scripted):
    def leave_and_retry():
        """Returns how many prompt tokens had been prefilled when the client disconnected."""
        server = serve_scripted("-c", 1 << 20)
        with server.open("/completion", {"prompt": "q" * 1_000_000, "stream": True, "return_progress": True}) as stream:
            assert next(events_of(stream))["prompt_progress"]["total"] == 1_000_000
        server.await_idle()
        done = int(server.metric("prompt_tokens_total"))
        assert done > 0
        assert server.ask("/completion", {"prompt": "q" * (done + 9), "n_predict": 0})["timings"]["prompt_n"] == 9
        server.stop()
        return done

    eventually(lambda: leave_and_retry() < 100_000)


def test_images_are_refused_when_new_and_replaced_when_old(server):
    image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AAAA"}}
    for path, key, part in (
        (CHAT, "messages", IMAGE),
        (CHAT, "messages", {"type": "input_audio", "input_audio": {}}),
        ("/v1/messages", "messages", image),
        ("/v1/messages", "messages", image | {"type": "document"}),
        ("/v1/responses", "input", {"type": "input_image", "image_url": "data:,"}),
    ):
        new = [say("user", [*parts("Look"), part])]
        assert "does not support image" in server.ask(path, {key: new}, status=400)["error"]["message"]
        server.ask(path, {key: [*new, say("assistant", "No"), *HELLO], "max_tokens": 1})
    history = calling()
    history[-1]["content"] = [IMAGE]
    assert "[image_url omitted" in server.prompt(history)
    result = {"type": "tool_result", "tool_use_id": "1", "content": [image]}
    with server.open("/v1/messages", {"messages": [say("user", [result])], "max_tokens": 1}) as response:
        assert response.headers["Samovar-Left-Out"] == "messages[].content[].content[]=image"


def test_any_model_name_works(server):
    assert server.chat(model="claude-haiku-4-5")["model"] == "scripted.gguf"


def test_a_call_that_the_context_cuts_off_is_not_complete(server, scripted, weather):
    size = server.chat(tools=weather.chat)["usage"]["prompt_tokens"] - len("Hello")
    fields = {"messages": [say("user", "q" * (4096 - size - 4))]} | scripted.says("call")
    choice = both_ways(server, tools=weather.chat, **fields)
    assert choice["finish_reason"] == "length" and "tool_calls" not in choice
    assert choice["content"] == 'Let me look.\n<tool_call>\n{"name": "weather", '
    message = server.ask("/v1/messages", fields | {"tools": weather.anthropic})
    assert [block["type"] for block in message["content"]] == ["text"]
    assert message["stop_reason"] == "model_context_window_exceeded"


def test_stray_bytes_are_replaced_and_control_tokens_dropped(server, scripted):
    assert both_ways(server, **scripted.says("stray byte"))["content"] == "a\ufffdb"
    assert both_ways(server, **scripted.says("control"))["content"] == "ab"


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda whole: whole[:-5000], "incomplete"),
        (lambda whole: b"<!DOCTYPE html><html>" + b" " * 100, "HTML|web page"),
        (lambda whole: b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n", "LFS"),
    ],
)
def test_a_damaged_model_is_one_line(samovar, scripted, damage, cause, tmp_path):
    """Missing and joined shards are tested in tests/formats."""
    (tmp_path / "m.gguf").write_bytes(damage(scripted.path.read_bytes()))
    result = samovar("serve", "--port", 0, "-m", tmp_path / "m.gguf", check=False)
    [line] = result.stderr.splitlines()
    assert result.returncode == 1 and "m.gguf" in line and re.search(cause, line)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_with_a_bom_and_crlf_read_as_clean_ones(serve_scripted, server, encoding, tmp_path):
    (tmp_path / "t.jinja").write_text(CHATML, encoding, newline="\r\n")
    (tmp_path / "keys").write_text("first ann\nsecond\n", encoding, newline="\r\n")
    saved = serve_scripted("--chat-template-file", tmp_path / "t.jinja", "--api-key-file", tmp_path / "keys")
    for key in ("first", "second"):
        body = b"\xef\xbb\xbf" + json.dumps({"messages": HELLO}).encode()
        assert saved.ask("/apply-template", body, {"x-api-key": key})["prompt"] == server.prompt(HELLO)


def test_keys_with_marks_in_them_work_and_a_doubtful_one_gets_a_warning(serve_scripted, tmp_path):
    keys = ["aKey+b/c==", "it's\"odd", "sk-a;ann"]
    (tmp_path / "keys").write_text("\n".join(keys))
    server = serve_scripted("--api-key-file", tmp_path / "keys")
    assert all(server.ask("/v1/models", headers={"x-api-key": key})["data"] for key in keys)
    assert server.log.count("has a semicolon") == 1 and "line 3, has a semicolon" in server.log


def test_stop_strings_leave_reasoning_and_calls_alone(serve_template, scripted, weather):
    server = serve_template(QWEN)
    reply = both_ways(server, stop=["me", " 4"], **scripted.says("thought"))
    assert (reply["reasoning_content"], reply["content"], reply["finish_reason"]) == ("Let me see.", "It is", "stop")
    reply = both_ways(server, stop=["Oslo", "look.?"], tools=weather.chat, **scripted.says("call"))
    assert (reply["content"], reply["finish_reason"]) == ("Let me look.", "tool_calls")


def test_a_document_beside_a_result_is_a_placeholder(server):
    call = say("assistant", [{"type": "tool_use", "id": "a", "name": "read", "input": {}}])
    document = {"type": "document", "source": {"type": "base64", "media_type": "application/pdf", "data": "AAAA"}}
    result = say("user", [{"type": "tool_result", "tool_use_id": "a", "content": "Read"}, document])
    assert server.ask("/v1/messages", {"messages": [*HELLO, call, result], "max_tokens": 1})["content"]


def test_offsets_do_not_count_an_added_start_token(serve, tmp_path):
    write_scripted_model(tmp_path / "bos.gguf", {}, adds_bos=True)
    server = serve("-m", tmp_path / "bos.gguf", "-c", 64)
    body = {"prompt": "ab", "echo": True, "logprobs": 0, "max_tokens": 2, "temperature": 0}
    [choice] = server.ask("/v1/completions", body)["choices"]
    assert (choice["text"], choice["logprobs"]["text_offset"]) == ("abxx", [0, 0, 1, 2, 3])
