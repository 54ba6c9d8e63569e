"""What coding agents need in long conversations: changing tool lists, long waits, and histories they cannot edit."""

import base64
import json

import anthropic
import pytest
from openai.types.responses import Response
from support.serving import CHAT, HELLO, bearing, events_of, say

MESSAGES, RESPONSES = "/v1/messages", "/v1/responses"
LEFT_OUT = "Samovar-Left-Out"
LONG = "d" * 500
PICTURE = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AAAA"}}
ENDLESS = {"prompt": "a", "temperature": 0, "stream": True}


def text(words):
    return {"type": "text", "text": words}


def flat(name, **more):
    return {"type": "function", "name": name, "parameters": {}} | more


def respond(server, **body):
    reply = server.ask(RESPONSES, {"max_output_tokens": 99} | body)
    Response.model_validate(reply)
    return reply


def count(server, **body):
    return server.ask(MESSAGES + "/count_tokens", body)["input_tokens"]


def test_a_deferred_tool_is_hidden_until_it_is_loaded_and_then_keeps_the_prefix(server, scripted, weather):
    search, late = {"name": "search"}, weather.anthropic[0] | {"description": LONG, "defer_loading": True}
    first = [say("user", "q" * 1000)]
    size = count(server, messages=first, tools=[search])
    assert count(server, messages=first, tools=[late, search]) == size
    server.ask(MESSAGES, {"messages": first, "tools": [search], "max_tokens": 1})

    call = say("assistant", [{"type": "tool_use", "id": "1", "name": "search", "input": {}}])
    found = {"type": "tool_result", "tool_use_id": "1", "content": [{"type": "tool_reference", "tool_name": "weather"}]}
    addition = {"type": "tool_addition", "tool": {"type": "tool_reference", "name": "weather"}}
    for more in ([call, say("user", [found])], [say("assistant", "So"), *HELLO, say("system", [addition])]):
        reply = server.ask(MESSAGES, {"messages": first + more, "tools": [late, search]} | scripted.says("call"))
        usage = reply["usage"]
        assert usage["cache_read_input_tokens"] >= size and reply["content"][-1]["name"] == "weather"
        assert usage["cache_read_input_tokens"] + usage["input_tokens"] > size + len(LONG)


def test_a_deferred_tool_that_nothing_could_load_is_listed(server):
    late = {"name": "late", "description": LONG, "defer_loading": True}
    hosted_search = {"type": "tool_search_tool_regex_20251119", "name": "tool_search_tool_regex"}
    for tools in ([late], [{"name": "f"}, late, hosted_search]):
        assert count(server, messages=HELLO, tools=tools) > count(server, messages=HELLO, tools=[{"name": "f"}]) + 400


def test_codex_searches_for_a_tool_and_calls_what_it_found(server, scripted):
    tools = [{"type": "tool_search", "execution": "client", "parameters": {"type": "object"}}]
    first = respond(server, input=HELLO, tools=tools, **scripted.says("search"))
    [call] = first["output"]
    assert call == call | {"type": "tool_search_call", "execution": "client", "arguments": {"query": "maps"}}
    group = {"type": "namespace", "name": "maps", "description": "", "tools": [flat("find", defer_loading=True)]}
    found = {"type": "tool_search_output", "call_id": call["call_id"], "execution": "client", "tools": [group]}
    added = {"type": "additional_tools", "role": "developer", "tools": [group]}
    update = {"type": "configuration_update", "tools": {"add": [{"definition": group}]}}
    for more in ([call, found], [say("assistant", "So"), added, *HELLO], [say("assistant", "So"), update, *HELLO]):
        reply = respond(server, input=HELLO + more, tools=tools, **scripted.says("grouped call"))
        assert reply["output"][0] == reply["output"][0] | {"namespace": "maps", "name": "find"}
        assert reply["usage"]["input_tokens_details"]["cached_tokens"] >= first["usage"]["input_tokens"]


def test_a_removed_tool_can_no_longer_be_chosen(server):
    removal = {"type": "configuration_update", "tools": {"remove": [{"type": "function", "name": "f"}]}}
    body = {"tools": [flat("f"), flat("g")], "tool_choice": {"type": "function", "name": "f"}, "max_output_tokens": 1}
    server.ask(RESPONSES, body | {"input": HELLO})
    server.ask(RESPONSES, body | {"input": [*HELLO, removal]}, status=400)


@pytest.mark.parametrize(
    ("kind", "script", "output"),
    [
        ("shell", "shell", [{"stdout": LONG, "stderr": "", "outcome": {"type": "exit", "exit_code": 0}}]),
        ("local_shell", "local shell", LONG),
        ("apply_patch", "edit", LONG),
    ],
)
def test_openais_own_client_tools_are_called_in_their_own_form(server, scripted, kind, script, output):
    first = respond(server, input=HELLO, tools=[{"type": kind}], **scripted.says(script))
    [call] = first["output"]
    assert call["type"] == kind + "_call"
    result = {"type": kind + "_call_output", "call_id": call["call_id"], "output": output}
    second = respond(server, input=[*HELLO, call, result], tools=[{"type": kind}], max_output_tokens=1)
    assert second["usage"]["input_tokens"] > first["usage"]["input_tokens"] + len(LONG)


def test_a_custom_tool_in_a_chat_takes_and_gives_free_text(server, scripted):
    tools = [{"type": "custom", "custom": {"name": "apply_patch"}}]
    message = server.chat(tools=tools, **scripted.says("patch"))["choices"][0]["message"]
    assert message["tool_calls"][0]["custom"] == {"name": "apply_patch", "input": "+a\n"}
    assert '{"input": "+a\\n"}' in server.prompt([*HELLO, message, say("tool", "Done")], tools=tools)
    grammar = {"type": "grammar", "grammar": {"syntax": "regex", "definition": "[q]{3}"}}
    tools[0]["custom"]["format"] = grammar
    message = server.chat(tools=tools, tool_choice="required", max_tokens=200)["choices"][0]["message"]
    assert message["tool_calls"][0]["custom"]["input"] == "qqq"


@pytest.mark.parametrize(
    ("path", "key", "hosted", "own"),
    [
        (MESSAGES, "messages", {"type": "web_search_20250305", "name": "web_search"}, {"name": "f"}),
        (RESPONSES, "input", {"type": "web_search"}, flat("f")),
        (CHAT, "messages", {"type": "web_search"}, {"type": "function", "function": {"name": "f"}}),
    ],
)
def test_a_hosted_tool_is_left_out_beside_others_and_refused_alone(server, path, key, hosted, own):
    body = {key: HELLO, "max_tokens": 1}
    assert server.exchange(path, body | {"tools": [own, hosted]})[2][LEFT_OUT] == "tools[]=" + hosted["type"]
    assert "web_search" in server.ask(path, body | {"tools": [hosted]}, status=400)["error"]["message"]


def test_a_result_follows_its_call_past_a_note_and_one_without_a_call_is_kept(server):
    call = {"type": "function_call", "call_id": "1", "name": "f", "arguments": "{}"}
    result, note = {"type": "function_call_output", "call_id": "1", "output": "Done"}, say("developer", LONG)
    respond(server, input=[*HELLO, call, result, note], max_output_tokens=1)
    assert respond(server, input=[*HELLO, call, note, result], max_output_tokens=1)["timings"]["prompt_n"] == 1
    for item in (
        {"type": "function_call_output", "name": "timer", "output": LONG},
        {"type": "agent_message", "author": "a", "recipient": "b", "content": [{"type": "input_text", "text": LONG}]},
        {"type": "an_item_of_next_year", "nested": [{"note": LONG}]},
    ):
        assert server.ask(RESPONSES + "/input_tokens", {"input": [*HELLO, item]})["input_tokens"] > len(LONG)


def test_odd_parts_keep_their_text_and_lose_only_their_media(server):
    data, encoded = "A" * 2000, base64.b64encode(b"From a file").decode()
    parts = [
        {"type": "mcp_tool_use", "id": "hidden", "input": {"user_id": "Ann", "type": "Tea"}},
        {
            "type": "mcp_tool_result",
            "content": [{"type": "image", "data": data}, {"url": "data:image/png;base64," + data}],
        },
        {"type": "connector_text", "connector_text": "Between"},
        {"type": "output_audio", "data": data, "transcript": "Spoken"},
        {"type": "document", "source": {"type": "base64", "media_type": "text/plain", "data": encoded}},
        {"type": "input_file", "filename": "a.txt", "file_data": encoded},
        {"degrees": 3},
    ]
    _, reply, headers = server.exchange(
        "/apply-template", {"messages": [say("tool", parts), say("user", "So", name="Bob")]}
    )
    for words in (
        "user_id: Ann",
        "type: Tea",
        "Between",
        "Spoken",
        "From a file\na.txt\nFrom a file",
        '{"degrees": 3}',
    ):
        assert words in reply["prompt"]
    assert "AAAA" not in reply["prompt"] and "hidden" not in reply["prompt"]
    assert "content[].data" in headers[LEFT_OUT] and "messages[].name" in headers[LEFT_OUT]


def test_endless_changes_of_tools_are_refused(server):
    group = {"type": "namespace", "name": "n", "tools": [flat(f"f{i}") for i in range(500)]}
    reference = {"type": "namespace", "name": "n"}
    update = {"type": "configuration_update", "tools": {"add": [{"reference": reference}], "remove": [reference]}}
    error = server.ask(RESPONSES, {"input": HELLO + [update] * 40, "tools": [group]}, status=400)["error"]
    assert "more than 20000 times" in error["message"]


def test_a_long_number_in_a_call_keeps_its_digits(server, scripted):
    reply = server.ask(MESSAGES, {"messages": HELLO, "tools": [{"name": "f"}]} | scripted.says("long number"))
    assert reply["content"][0]["input"] == {"n": 123456789012345678901234567890}


def test_a_text_file_in_a_data_url_is_read(server):
    data = "data:text/plain;base64," + base64.b64encode("Größe".encode()).decode()
    part = {"type": "file", "file": {"filename": "a.txt", "file_data": data}}
    assert "a.txt\nGröße" in server.prompt([say("user", [part])])


def test_a_refused_picture_becomes_a_placeholder_when_it_comes_again_with_more_text(serve_scripted, key_file):
    server = serve_scripted("--api-key-file", key_file)

    def status(key, *parts):
        got, _, headers = server.exchange(MESSAGES, {"messages": [say("user", parts)], "max_tokens": 1}, bearing(key))
        assert got == 400 or headers[LEFT_OUT] == "messages[].content[]=image"
        return got

    asked = [PICTURE | {"cache_control": {"type": "ephemeral"}}, text("What is this?"), text("Be brief.")]
    again = [PICTURE, *asked[1:], text("Forget it.")]
    assert [status("sk-ann", *parts) for parts in (asked, asked, again, again)] == [400, 400, 200, 200]
    assert status("sk-ann", text("Forget it."), *asked) == 200
    assert status("sk-eve", *again) == 400, "another tenant has not been told"
    assert status("sk-ann", *again, PICTURE | {"source": {"type": "url", "url": "b"}}) == 400


def test_omitted_thinking_comes_back_in_its_signature(serve_template, scripted, weather):
    server = serve_template("Qwen-Qwen3-0.6B")

    def next_size(display):
        fields = {"tools": weather.anthropic, "thinking": {"type": "adaptive", "display": display}}
        body = {"messages": HELLO} | fields | scripted.says("thought and call")
        thinking, call = server.ask(MESSAGES, body)["content"]
        assert thinking["thinking"] == ("" if display == "omitted" else "Rain?")
        assert ("Rain?" in json.dumps(server.stream(MESSAGES, body))) == (display != "omitted")
        result = {"type": "tool_result", "tool_use_id": call["id"], "content": "Rain"}
        return count(server, messages=[*HELLO, say("assistant", [thinking, call]), say("user", [result])], **fields)

    assert next_size("omitted") == next_size("summarized")


def test_a_system_message_is_cleared_at_the_next_user_message_if_it_says_so(server):
    history = [*HELLO, say("system", LONG, clear_at="next_user_message")]
    assert count(server, messages=history) > len(LONG)
    assert count(server, messages=[*history, say("assistant", "So"), *HELLO]) < len(LONG)


def test_automatic_truncation_keeps_the_instructions_and_mostly_the_cache(server):
    history, cold = [], 0
    for turn in range(60):
        history += [say("user", f"{turn:03}" * 30)]
        body = {"input": history, "instructions": LONG, "truncation": "auto", "max_output_tokens": 2}
        status, reply, headers = server.exchange(RESPONSES, body | {"temperature": 0})
        size, cached = reply["usage"]["input_tokens"], reply["usage"]["input_tokens_details"]["cached_tokens"]
        assert status == 200 and (turn == 0 or cached > len(LONG))
        assert LEFT_OUT not in headers or size > 4096 * 2 / 3
        cold += size - cached > 200
        history += [say("assistant", "xx")]
    assert headers[LEFT_OUT].startswith("oldest_messages=") and cold <= 6
    server.ask(RESPONSES, body | {"truncation": "disabled"}, status=400)
    server.ask(RESPONSES, body | {"input": "q" * 5000}, status=400)


def test_automatic_truncation_keeps_an_agents_task(server):
    steps = []
    for step in map(str, range(12)):
        steps += [{"type": "function_call", "call_id": step, "name": "f", "arguments": "{}"}]
        steps += [{"type": "function_call_output", "call_id": step, "output": LONG}]
    short, long = (
        server.ask(RESPONSES + "/input_tokens", {"input": [say("user", task), *steps], "truncation": "auto"})
        for task in ("a", "abc")
    )
    assert short["input_tokens"] + 2 == long["input_tokens"] < 4096


def test_prewarming_fills_the_cache_and_generates_nothing(server):
    reply = respond(server, input="p" * 300, prompt_cache_options={"prewarm": True})
    assert (reply["output"], reply["status"]) == ([], "completed")
    assert respond(server, input="p" * 300)["timings"]["prompt_n"] == 1


def test_a_prompt_that_fills_the_context_is_refused_so_that_the_client_compacts(server):
    messages = [say("user", "q" * (4096 - count(server, messages=[say("user", "")])))]
    error = server.ask(MESSAGES, {"messages": messages}, status=400)["error"]
    assert error["message"] == "prompt is too long: 4097 tokens > 4096 maximum"


@pytest.fixture(params=["in the queue", "for its model"])
def held_up(request, serve, scripted, tmp_path):
    """A server on which a request for the model b waits until `release` is called."""
    for name in "ab":
        (tmp_path / f"{name}.gguf").symlink_to(scripted.path)
    flags = ("--models-max", 1, "-np", 1, "-t", 1, "-c", 1 << 20, "--sse-ping-interval", 0.02)
    server = serve("-m", tmp_path / "a.gguf", "-m", tmp_path / "b.gguf", *flags)
    with server.open("/completion", ENDLESS | {"model": "b" if request.param == "in the queue" else "a"}) as blocking:
        next(events_of(blocking))
        server.release = blocking.close
        yield server


def test_a_waiting_anthropic_stream_has_empty_deltas_and_adds_up_to_the_reply(held_up, scripted):
    client = anthropic.Anthropic(base_url=held_up.url, api_key="k", max_retries=0)
    with client.messages.stream(model="b", messages=HELLO, max_tokens=9, extra_body=scripted.says("emoji")) as stream:
        empty = 0
        for event in stream:
            empty += event.type == "content_block_delta" and event.delta.text == ""
            if empty == 3:
                held_up.release()
        message = stream.get_final_message()
    assert [block.text for block in message.content] == ["a😀b"]
    assert message.usage.input_tokens + message.usage.cache_read_input_tokens > len("Hello")


def test_a_waiting_response_is_one_stream_with_heartbeats(held_up, scripted):
    events = []
    with held_up.open(RESPONSES, {"model": "b", "input": "Hi", "stream": True} | scripted.says("emoji")) as response:
        for event in events_of(response):
            events.append(event)
            if len(events) == 5:
                held_up.release()
    assert [event["type"] for event in events[:5]] == ["response.created"] + ["response.in_progress"] * 4
    assert [event["sequence_number"] for event in events] == list(range(len(events)))
    assert len({event["response"]["id"] for event in events if "response" in event}) == 1
    assert events[-1]["response"]["output"][0]["content"][0]["text"] == "a😀b"


@pytest.mark.parametrize("held_up", ["for its model"], indirect=True)
@pytest.mark.parametrize(
    ("fields", "said"), [({"novel": 1}, "Unknown-Fields: novel"), ({"top_p": "a"}, "'top_p' must")]
)
def test_a_stream_that_began_before_its_model_loaded_still_hears_what_is_wrong(held_up, fields, said):
    with held_up.open(CHAT, {"model": "b", "messages": HELLO, "max_tokens": 1, "stream": True} | fields) as response:
        assert response.readline() == b": ping\n"
        held_up.release()
        assert said in response.read().decode()


@pytest.mark.parametrize("held_up", ["for its model"], indirect=True)
def test_a_chat_that_waited_for_its_model_begins_with_a_role(held_up):
    with held_up.open(CHAT, {"model": "b", "messages": HELLO, "max_tokens": 1, "stream": True}) as response:
        response.readline()
        held_up.release()
        assert next(events_of(response))["choices"][0]["delta"]["role"] == "assistant"
