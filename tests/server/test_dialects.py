"""What particular clients rely on in each API dialect."""

import json
import re

import numpy as np
import pytest
from prometheus_client.parser import text_string_to_metric_families
from support.serving import CHAT, HELLO, cached, say

OSLO = {"days": 2, "city": "Oslo"}


def kinds(events):
    """The events' types, with consecutive duplicates removed."""
    types = [event["type"].removeprefix("response.") for event in events]
    return [kind for i, kind in enumerate(types) if i == 0 or types[i - 1] != kind]


def test_claude_codes_request(serve_template, scripted, weather):
    server = serve_template("Qwen-Qwen3-0.6B", "-c", 32768, "--api-key", "k")
    ephemeral = {"cache_control": {"type": "ephemeral"}}
    body = scripted.says("thought and call") | {
        "system": [{"type": "text", "text": "s" * 20_000} | ephemeral],
        "messages": [say("user", [{"type": "text", "text": "Hi"} | ephemeral]), say("system", "A reminder")],
        "tools": [*weather.anthropic, {"type": "web_search_20250305", "name": "web_search"}],
        "thinking": {"type": "adaptive"},
        "max_tokens": 32000,
        "metadata": {"user_id": "u"},
        "a_later_field": {"edits": []},
    }
    events = server.stream("/v1/messages?beta=true", body, {"x-api-key": "k"})
    block = ["content_block_start", "content_block_delta", "content_block_stop"]
    assert [kind for kind in kinds(events) if kind != "ping"] == [
        "message_start",
        *block,
        *block,
        "message_delta",
        "message_stop",
    ]
    deltas = [event["delta"] for event in events if event["type"] == "content_block_delta"]
    assert [delta["type"] for delta in deltas] == ["thinking_delta", "signature_delta", "input_json_delta"]
    assert (json.loads(deltas[2]["partial_json"]), events[-2]["delta"]["stop_reason"]) == (OSLO, "tool_use")
    assert "'a_later_field' is an unknown field" in server.log and "=web_search_20250305'" in server.log

    bearer = {"Authorization": "Bearer k"}
    thinking, call = server.ask("/v1/messages", body, bearer)["content"]
    assert (thinking["thinking"], call["input"]) == ("Rain?", OSLO)
    result = {"type": "tool_result", "tool_use_id": call["id"], "content": "Rain"}
    sizes = []
    for blocks in ([call], [thinking | {"signature": "someone else's"}, call]):
        later = body | {"messages": [*body["messages"], say("assistant", blocks), say("user", [result])]}
        sizes.append(server.ask("/v1/messages/count_tokens", later, bearer)["input_tokens"])
    assert sizes[1] == sizes[0] + len("<think>\nRain?\n</think>\n\n")


def test_codexs_events(server, scripted, weather):
    events = server.stream("/v1/responses", {"input": "Hi", "tools": weather.responses} | scripted.says("call"))
    assert kinds(events) == [
        *["created", "in_progress", "output_item.added", "content_part.added", "output_text.delta"],
        *["output_text.done", "content_part.done", "output_item.done", "output_item.added"],
        *["function_call_arguments.delta", "function_call_arguments.done", "output_item.done", "completed"],
    ]
    assert [event["sequence_number"] for event in events] == list(range(len(events)))
    message, call = [event["item"] for event in events if event["type"] == "response.output_item.done"]
    assert events[-1]["response"]["output"] == [message, call]
    assert (message["content"][0]["text"], json.loads(call["arguments"])) == ("Let me look.", OSLO)


def test_codexs_custom_and_namespace_tools_are_mapped_back(server, scripted):
    tools = [
        {
            "type": "custom",
            "name": "apply_patch",
            "format": {"type": "grammar", "syntax": "lark", "definition": "a: b"},
        },
        {"type": "namespace", "name": "maps", "tools": [{"type": "function", "name": "find", "parameters": {}}]},
        {"type": "web_search"},
    ]
    for script, expected in (
        ("patch", {"type": "custom_tool_call", "name": "apply_patch", "input": "+a\n"}),
        ("grouped call", {"type": "function_call", "name": "find", "namespace": "maps", "arguments": "{}"}),
    ):
        first = server.ask("/v1/responses", {"input": HELLO, "tools": tools, "store": False} | scripted.says(script))
        [call] = first["output"]
        assert call == call | expected
        server.await_idle()
        history = [*HELLO, call, {"type": call["type"] + "_output", "call_id": call["call_id"], "output": "Done"}]
        second = server.ask("/v1/responses", {"input": history, "tools": tools, "max_output_tokens": 1})
        assert second["timings"]["prompt_n"] < 40, "the call is rendered as the model wrote it"
    refusal = server.ask("/v1/responses", {"input": "Hi", "previous_response_id": "r"}, status=400)
    assert "previous_response_id" in refusal["error"]["message"]


@pytest.mark.parametrize(
    ("template", "script"),
    [
        ("Qwen-Qwen3-0.6B", "thought and call"),
        ("openai-gpt-oss-120b", "gpt-oss"),
        ("google-gemma-4-31B-it", "gemma"),
        ("mistralai-Ministral-3-14B-Reasoning-2512", "mistral"),
    ],
)
def test_markers_that_are_control_tokens_are_read(serve_template, scripted, weather, template, script):
    server = serve_template(template, "--reasoning", "on")
    [choice] = server.chat(tools=weather.chat, **scripted.says(script))["choices"]
    message = choice["message"]
    assert (message["reasoning_content"], message["content"], choice["finish_reason"]) == ("Rain?", None, "tool_calls")
    assert json.loads(message["tool_calls"][0]["function"]["arguments"]) == OSLO


def test_reasoning_has_its_own_place_unless_asked_otherwise(server, serve_scripted, scripted):
    message = server.chat(**scripted.says("thought"))["choices"][0]["message"]
    assert (message["reasoning_content"], message["content"]) == ("Let me see.", "It is 4.")
    reasoning, answer = server.ask("/v1/responses", {"input": "Hi"} | scripted.says("thought"))["output"]
    assert (reasoning["content"][0]["text"], answer["content"][0]["text"]) == ("Let me see.", "It is 4.")
    inline = serve_scripted("--reasoning-format", "none").chat(**scripted.says("thought"))["choices"][0]["message"]
    assert inline == say("assistant", "<think>\nLet me see.\n</think>\n\nIt is 4.")


def test_thinking_effort_and_budgets_take_effect(serve_template):
    # This template ends its prompts inside an open reasoning block.
    server = serve_template("Qwen3.5-4B", "--reasoning-budget", 300)

    def thought(**fields):
        message = server.chat(max_tokens=320, **fields)["choices"][0]["message"]
        assert message["content"].startswith("xxx")
        return len(message.get("reasoning_content", ""))

    assert thought() == thought(reasoning_effort="high") == 300
    assert thought(reasoning_effort="minimal") == 256
    assert thought(thinking={"type": "enabled", "budget_tokens": 7}) == 7
    for off in (
        {"reasoning_effort": "none"},
        {"thinking": {"type": "disabled"}},
        {"chat_template_kwargs": {"enable_thinking": False}},
    ):
        assert thought(**off) == 0
        assert server.prompt(HELLO, **off).endswith("</think>\n\n")
    assert "Reasoning: high" in serve_template("openai-gpt-oss-120b").prompt(HELLO, reasoning_effort="high")


def test_open_webuis_side_requests_leave_the_conversation_cached(server):
    [model] = server.ask("/v1/models")["data"]
    history = [say("user", "w" * 300)]
    events = server.stream(CHAT, {"model": model["id"], "messages": history, "max_tokens": 3, "temperature": 0})
    history += [say("assistant", "".join(event["choices"][0]["delta"].get("content", "") for event in events)), *HELLO]
    for task in ("Make a title", "Make tags"):
        server.chat([say("user", task)])
    assert cached(server.chat(history)) > 300


def test_lm_evals_scores_cover_the_prompt_also_on_a_cache_hit(serve, tiny):
    from support.checkpoints import transformers_logits

    server = serve("-m", tiny, "-ctk", "f32", "-ctv", "f32")
    prompts = [list(range(3, 100)), list(range(50, 60))]
    body = {"prompt": prompts, "echo": True, "logprobs": 2, "max_tokens": 1, "temperature": 0}
    cold, warm = (server.ask("/v1/completions", body)["choices"] for _ in range(2))
    assert cold == warm
    for prompt, choice in zip(prompts, cold, strict=True):
        logits = transformers_logits(tiny, prompt)
        logprobs = logits - np.log(np.exp(logits).sum(axis=1, keepdims=True))
        expected = logprobs[range(len(prompt)), [*prompt[1:], logprobs[-1].argmax()]]
        scores = choice["logprobs"]
        assert scores["token_logprobs"][0] is None and len(scores["tokens"]) == len(prompt) + 1
        np.testing.assert_allclose(scores["token_logprobs"][1:], expected, atol=1e-4)
        np.testing.assert_allclose(
            [max(top.values()) for top in scores["top_logprobs"][1:]], logprobs.max(axis=1), atol=1e-4
        )
    chunks = [event["choices"][0] for event in server.stream("/v1/completions", body | {"prompt": prompts[1]})]
    assert "".join(chunk["text"] for chunk in chunks) == cold[1]["text"]
    assert [x for chunk in chunks for x in chunk["logprobs"]["token_logprobs"]] == cold[1]["logprobs"]["token_logprobs"]


def test_llama_servers_completion(server, scripted):
    body = {"prompt": ["a", 98, "c"], "stop": ["STOP"], "n_probs": 2, "return_tokens": True} | scripted.says("greeting")
    whole = server.ask("/completion", body)
    assert whole == whole | {"content": "Hello, world. ", "prompt": "abc", "stop_type": "word", "stopping_word": "STOP"}
    assert [score["id"] for score in whole["completion_probabilities"]] == whole["tokens"]
    events = server.stream("/completion", body | {"return_progress": True})
    for event, processed in zip(events, (2, 3), strict=False):
        assert event["prompt_progress"] | {"time_ms": 0} == {
            "total": 3,
            "cache": 2,
            "processed": processed,
            "time_ms": 0,
        }
    assert "".join(event["content"] for event in events) == whole["content"]
    assert [event["stop"] for event in events].index(True) == len(events) - 1
    timings = server.ask("/completion", body | {"cache_prompt": False})["timings"]
    assert (timings["cache_n"], timings["prompt_n"], timings["predicted_n"]) == (0, 3, 5)

    endless = server.ask(
        "/completion", scripted.says("greeting") | {"prompt": "a", "ignore_eos": True, "n_predict": 12}
    )
    assert (endless["stop_type"], endless["tokens_predicted"]) == ("limit", 12)
    results = server.ask(
        "/completion", {"prompt": ["a", "b"], "n_predict": 1, "response_fields": ["prompt", "timings/predicted_n"]}
    )
    assert results == [{"prompt": prompt, "timings/predicted_n": 1} for prompt in "ab"]


def test_grammars_patterns_and_samplers_in_requests(server):
    def text(**fields):
        return server.ask("/completion", {"prompt": "a", "n_predict": 30, "temperature": 0} | fields)["content"]

    assert text(grammar='root ::= "é" [w-y]{2} "!"') == "éxx!"
    assert re.fullmatch(r"\d{3}-x", text(regex=r"\d{3}-[a-z]"))
    assert text(json_schema={"const": [1]}) == "[1]"
    assert text() == "x" * 30 != text(dry_multiplier=4)
    assert (
        "line 1" in server.ask("/completion", {"prompt": "a", "grammar": "root ::= ("}, status=400)["error"]["message"]
    )
    banned = {"prompt": "a", "grammar": 'root ::= "q"', "logit_bias": [["q", False]]}
    assert "logit bias" in server.ask("/completion", banned, status=400)["error"]["message"]


def test_infill_and_tokens(server):
    reply = server.ask("/infill", {"input_prefix": "a", "prompt": "b", "input_suffix": "<s>", "n_predict": 1})
    assert (reply["prompt"], reply["tokens_evaluated"]) == ("<|fim_prefix|>ab<|fim_suffix|><s><|fim_middle|>", 8)
    tokens = server.ask("/tokenize", {"content": "aé<s>", "with_pieces": True})["tokens"]
    assert [token["piece"] for token in tokens] == ["a", [0xC3], [0xA9], "<s>"]
    assert server.ask("/detokenize", {"tokens": [token["id"] for token in tokens]}) == {"content": "aé<s>"}


def test_status_routes(server):
    assert server.ask("/health") == server.ask("/v1/health") == {"status": "ok"}
    properties = server.ask("/props")
    assert properties["default_generation_settings"]["n_ctx"] == 4096 and "<|im_start|>" in properties["chat_template"]
    assert len(server.ask("/slots")) == properties["total_slots"]
    before = server.metric("tokens_predicted_total")
    server.chat()
    families = text_string_to_metric_families(server.open("/metrics").read().decode())
    samples = {sample.name: sample.value for family in families for sample in family.samples}
    assert samples["llamacpp:tokens_predicted_total"] == before + 4


def test_a_value_of_any_wrong_kind_anywhere_is_never_a_5xx(server, weather):
    call = {"id": "1", "type": "function", "function": {"name": "weather", "arguments": "{}"}}
    common = {
        "max_tokens": 2,
        "seed": 1,
        "top_k": 3,
        "top_p": 0.5,
        "stop": ["a"],
        "logit_bias": [[1, 1]],
        "stream": False,
    }
    uses = [{"type": "thinking", "thinking": "t"}, {"type": "tool_use", "id": "1", "name": "weather", "input": {}}]
    bodies = {
        CHAT: {
            "messages": [*HELLO, say("assistant", "", tool_calls=[call]), say("tool", [{"text": "t"}])],
            "n": 1,
            "tools": weather.chat,
            "tool_choice": call,
            "chat_template_kwargs": {"enable_thinking": True},
        },
        "/v1/messages": {
            "messages": [say("assistant", uses), say("user", [{"type": "tool_result", "tool_use_id": "1"}])],
            "thinking": {"type": "enabled", "budget_tokens": 1},
            "tools": weather.anthropic,
        },
        "/v1/responses": {
            "input": [{"type": "function_call", "call_id": "1", "name": "n", "arguments": ""}, *HELLO],
            "text": {"format": {"type": "json_schema", "schema": weather.parameters}},
        },
        "/v1/completions": {"prompt": [[1], "a"], "echo": True, "logprobs": 1},
        "/infill": {"input_prefix": "", "input_suffix": "", "input_extra": [{"text": ""}], "response_fields": ["stop"]},
        "/detokenize": {"tokens": [1]},
    }

    def variants(value):
        yield from (None, True, -2, 1.5, 2**64 - 1, "", [], [[]], {}, {"a": None})
        if isinstance(value, dict):
            yield from (value | {key: other} for key in value for other in variants(value[key]))
        elif isinstance(value, list):
            yield from ([*value[:i], other, *value[i + 1 :]] for i in range(len(value)) for other in variants(value[i]))

    for path, body in bodies.items():
        server.ask(path, common | body)
        for variant in variants(common | body):
            limited = variant | {"n_predict": 2} if isinstance(variant, dict) else variant
            with server.open(path, json.dumps(limited).encode()) as response:
                assert response.status in (200, 400), (path, variant, response.read())
