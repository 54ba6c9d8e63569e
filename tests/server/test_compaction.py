"""Compaction: a request to summarize a conversation reuses its cached history, though it would render differently."""

import pytest
from support.serving import CHAT, bearing, cached, say, words

QWEN3, GEMMA4, GPT_OSS = "Qwen-Qwen3-0.6B", "google-gemma-4-31B-it", "openai-gpt-oss-120b"
CALL = {"id": "call00001", "type": "function", "function": {"name": "weather", "arguments": '{"city": "Oslo"}'}}
HISTORY = [
    say("system", words(200, "system")),
    say("user", words(200, "question")),
    say("assistant", "", reasoning_content=words(200, "thought"), tool_calls=[CALL]),
    say("tool", words(200, "result"), tool_call_id="call00001"),
]
SUMMARIZE = say("user", "Summarize.")
MUST_CALL = {"tool_choice": "required", "parallel_tool_calls": False, "thinking_budget_tokens": 4, "max_tokens": 300}


def kept(server, messages, **fields):
    return server.exchange("/apply-template", {"messages": messages} | fields)[2]["Samovar-Kept"]


@pytest.fixture
def work(weather):
    """work(server) sends the turn before a compaction.

    It returns the compaction's messages, and the number of prompt tokens that the compaction should find cached.
    """

    def send(server, headers=None, **fields):
        reply = server.chat(HISTORY, headers, tools=weather.chat, pre_encode=False, **MUST_CALL, **fields)
        message = reply["choices"][0]["message"]
        result = say("tool", "Rain", tool_call_id=message["tool_calls"][0]["id"])
        # Less the generation prompt.
        return [*HISTORY, message, result, SUMMARIZE], reply["usage"]["prompt_tokens"] - 40

    return send


@pytest.mark.parametrize("template", [QWEN3, "Qwen3.5-4B", GEMMA4, GPT_OSS, "meta-llama-Llama-3.1-8B-Instruct"])
def test_a_compaction_without_tools_reuses_the_history(template, serve_template, work):
    server = serve_template(template, "-c", 8192)
    messages, tokens = work(server)
    prompt = server.prompt(messages)
    assert "The weather in a city" in prompt and prompt.count("Summarize.") == 1
    for _ in range(2):  # a client may have to try again
        assert cached(server.chat(messages)) >= tokens
    assert server.prompt(messages) == prompt


def test_codex_reuses_the_history(serve_template, weather):
    server = serve_template(QWEN3)
    items = [say("developer", words(300, 1)), say("user", words(300, 2))]
    first = server.ask("/v1/responses", {"input": items, "tools": weather.responses} | MUST_CALL)
    result = {"type": "function_call_output", "call_id": first["output"][-1]["call_id"], "output": "Rain"}
    body = {
        "input": [*items, *first["output"], result, SUMMARIZE],
        "tools": [],
        "tool_choice": "auto",
        "max_output_tokens": 16,
    }
    usage = server.ask("/v1/responses", body)["usage"]
    assert usage["input_tokens_details"]["cached_tokens"] >= first["usage"]["input_tokens"] - 1


def test_claude_code_keeps_the_reasoning_of_the_turn_under_way(serve_template, work, weather):
    server = serve_template(QWEN3)
    messages, tokens = work(server)
    assert HISTORY[2]["reasoning_content"] not in server.prompt(messages, tools=weather.chat)
    messages[-1] = say("user", "Do not call tools.\n\nYour task is to create a detailed summary of the conversation.")
    assert cached(server.chat(messages, tools=weather.chat)) >= tokens


@pytest.mark.parametrize(("template", "effort"), [(GEMMA4, "none"), (GPT_OSS, "high"), (GPT_OSS, None)])
def test_an_effort_that_holds_either_way_keeps_the_prefix(template, effort, serve_template, work, weather):
    server = serve_template(template)
    messages, tokens = work(server, reasoning_effort="high")
    assert cached(server.chat(messages, tools=weather.chat, tool_choice="none", reasoning_effort=effort)) >= tokens


def test_what_a_request_sets_takes_effect(serve_template, work, weather):
    server = serve_template(GPT_OSS)
    messages, _ = work(server, reasoning_effort="low", chat_template_kwargs={"model_identity": "OLD"})
    for tools in [{}, {"tools": weather.chat, "tool_choice": "none"}]:
        for effort in [{"reasoning_effort": "high"}, {"chat_template_kwargs": {"reasoning_effort": "high"}}]:
            assert "Reasoning: high" in server.prompt(messages, **tools, **effort)
        prompt = server.prompt(messages, **tools, chat_template_kwargs={"model_identity": "NEW"})
        assert "NEW" in prompt and "OLD" not in prompt
    assert "OLD" in server.prompt(messages) and kept(server, messages) == "tools, variables"


def test_reasoning_can_be_turned_on_where_the_switch_precedes_the_history(serve_template, work):
    server = serve_template(GEMMA4)
    messages, _ = work(server, reasoning_effort="none")
    for fields in [{"reasoning_effort": "high"}, {"chat_template_kwargs": {"enable_thinking": True}}]:
        assert "<|think|>" in server.prompt(messages, **fields)


def test_a_header_names_what_was_kept(serve_template, work, weather):
    server = serve_template(QWEN3)
    messages, _ = work(server)
    assert kept(server, messages, tools=weather.chat) is None
    assert kept(server, messages, tools=weather.chat, tool_choice="none") == "reasoning"
    for stream in (False, True):
        with server.open(CHAT, {"messages": messages, "max_tokens": 1, "stream": stream}) as response:
            assert response.headers["Samovar-Kept"] == "reasoning, tools"


def test_tools_stay_with_their_conversation(serve_template, work, weather):
    server = serve_template(QWEN3)
    messages, _ = work(server)
    assert "in a city" in server.prompt(messages)
    assert "in a city" not in server.prompt([messages[0], say("user", "Another question"), *messages[2:]])
    answer = server.chat(messages[:-1], tools=weather.chat)["choices"][0]["message"]
    assert "in a city" in server.prompt([*messages[:-1], answer, SUMMARIZE]), "the call may lie some turns back"


def test_whoever_guesses_a_history_and_its_reply_gets_no_tools(serve_template, work, weather):
    server = serve_template(QWEN3)
    for history in (HISTORY[:2], HISTORY):
        reply = server.chat(history, tools=weather.chat)["choices"][0]["message"]
        assert "in a city" not in server.prompt([*history, reply, SUMMARIZE])

    messages, _ = work(server)
    other_tools = [{"type": "function", "function": {"name": "f", "parameters": weather.parameters}}]
    own_call = server.chat(tools=other_tools, **MUST_CALL)["choices"][0]["message"]["tool_calls"][0]
    for guess in ("call00002", own_call["id"]):
        messages[-3]["tool_calls"][0]["id"] = messages[-2]["tool_call_id"] = guess
        assert "in a city" not in server.prompt(messages)


def test_no_call_can_be_made_with_the_tools_that_were_put_back(serve_template, work, scripted):
    server = serve_template(QWEN3)
    messages, tokens = work(server)
    reply = server.chat(messages, **scripted.says("call"))
    message = reply["choices"][0]["message"]
    assert cached(reply) >= tokens and not message.get("tool_calls") and "<tool_call>" not in message["content"]


def test_a_conversation_that_goes_on_without_tools_loses_them(serve_template, work):
    server = serve_template(QWEN3)
    messages, _ = work(server)
    messages += [server.chat(messages)["choices"][0]["message"], say("user", "Go on.")]
    assert "The weather in a city" not in server.prompt(messages)


def test_tools_are_not_put_back_where_the_summary_would_not_fit(serve_template, work):
    server = serve_template("Qwen-Qwen2.5-7B-Instruct")
    messages, _ = work(server)
    size = server.chat(messages)["usage"]["prompt_tokens"]
    messages[-1] = say("user", words(4096 - size - 100, "long"))
    assert "The weather in a city" in server.prompt(messages, max_tokens=50)
    assert "The weather in a city" not in server.prompt(messages)


def test_tools_outlast_a_restart_and_stay_with_their_tenant(serve_template, work, cache_dir, key_file, home):
    flags = ("--cache-dir", cache_dir, "--api-key-file", key_file)
    server = serve_template(QWEN3, *flags)
    messages, tokens = work(server, bearing("sk-ann"))
    server.stop()
    server = serve_template(QWEN3, *flags)
    for key, fields in [("sk-eve", {}), ("sk-ann", {"cache_salt": "other"})]:
        assert "in a city" not in server.ask("/apply-template", {"messages": messages} | fields, bearing(key))["prompt"]
    assert cached(server.chat(messages, bearing("sk-ann"))) >= tokens
