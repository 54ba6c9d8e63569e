"""No route, log or metric shows a caller text that it did not send."""

import json

import pytest
from support.disk_cache import await_disk
from support.serving import CHAT, bearing, say, words

SECRET = "ZEBRAFISH"
STATUS_ROUTES = ("/cache", "/cache?brief=1", "/slots", "/metrics", "/props", "/models", "/health", "/lora-adapters")


def chat_of(text, **fields):
    return {"messages": [say("user", text)], "max_tokens": 1, "pre_encode": False} | fields


def texts_shown(server, texts=None, headers=None):
    report = server.ask("/cache", None if texts is None else {"texts": texts}, headers)
    return " | ".join(branch["text"] for branch in report["tree"])


def all_status(server, headers):
    pages = []
    for route in STATUS_ROUTES:
        with server.open(route, headers=headers) as response:
            assert response.status == 200
            pages.append(response.read().decode())
    return "".join(pages)


@pytest.mark.parametrize("has_keys", [False, True])
def test_no_status_route_or_log_shows_a_prompt(has_keys, serve_kept, key_file, tmp_path):
    flags = ["-v", "--audit-log", tmp_path / "audit", *(["--api-key-file", key_file] if has_keys else [])]
    ann, bob = bearing("sk-ann"), bearing("sk-bob")
    server = serve_kept(*flags)
    for salt in (None, "ann"):
        server.ask(CHAT, chat_of(SECRET * 20, cache_salt=salt), ann)
    await_disk(server, ann)
    shown = all_status(server, bob)
    server.stop()
    restarted = serve_kept(*flags)
    shown += all_status(restarted, bob) + server.log + restarted.log + (tmp_path / "audit").read_text()
    assert SECRET[:4] not in shown and restarted.ask("/cache", headers=bob)["tree"]


def test_the_cache_view_shows_a_text_only_as_far_as_the_request_brings_it(serve_kept):
    salted, completion = chat_of("Salary " + words(200, 2), cache_salt="bob"), {"prompt": "Once upon a time"}
    server = serve_kept()
    server.ask(CHAT, chat_of("PIN=4711 " + words(200, 1))), server.ask(CHAT, salted)
    server.ask("/v1/completions", completion | {"max_tokens": 0})
    for _ in ("from memory", "from disk"):
        assert "PIN=4711" in texts_shown(server, [chat_of("PIN=4711 " + words(200, 1))])
        guessed = texts_shown(server, [chat_of("PIN=4000")])
        assert "PIN=4" in guessed and "PIN=47" not in guessed and "Once" not in guessed
        assert "Salary" in texts_shown(server, [salted])
        assert "Salary" not in texts_shown(server, [salted | {"cache_salt": None}])
        assert "upon a time" in texts_shown(server, [completion])
        server.stop()
        server = serve_kept()


def test_a_refused_text_is_named_and_the_others_are_shown(serve_small):
    server = serve_small()
    server.ask(CHAT, chat_of("Mine"))
    report = server.ask("/cache", {"texts": [{"messages": 5}, chat_of("Mine")]})
    assert [refusal["index"] for refusal in report["refused_texts"]] == [0] and "Mine" in report["tree"][0]["text"]
    assert "at most 64" in server.ask("/cache", {"texts": [{"prompt": "a"}] * 65}, status=400)["error"]["message"]


def test_shared_text_stays_within_its_tenant_and_leaves_out_what_has_a_salt(serve_small, key_file):
    server = serve_small("--share-cache-text", "--api-key-file", key_file)
    server.ask(CHAT, chat_of("Agenda"), bearing("sk-ann"))
    server.ask(CHAT, chat_of(SECRET, cache_salt="ann"), bearing("sk-ann"))
    shown = texts_shown(server, headers=bearing("sk-bob"))
    assert "Agenda" in shown and SECRET not in shown
    assert texts_shown(server, [chat_of("Agenda")], bearing("sk-eve")) == ""


SCHEMA = {
    "type": "object",
    "properties": {"a": {"type": "string", "pattern": "a", "format": "date"}},
    "required": ["a"],
}
CALL = {"id": "c", "type": "function", "function": {"name": "f", "arguments": '{"a": 1}'}}
SETTINGS = {"stop": ["x"], "samplers": ["top_k"], "logit_bias": {"5": 1}, "cache_salt": "s", "user": "u", "model": "m"}
REQUESTS = {
    CHAT: SETTINGS
    | {
        "messages": [
            say("user", [{"type": "text", "text": "a"}], name="n"),
            say("assistant", "b", tool_calls=[CALL], reasoning_content="r"),
            say("tool", "c", tool_call_id="c"),
        ],
        "tools": [{"type": "function", "function": {"name": "f", "description": "d", "parameters": SCHEMA}}],
        "tool_choice": {"type": "function", "function": {"name": "f"}},
        "chat_template_kwargs": {"k": "v"},
        "reasoning_effort": "low",
    },
    "/completion": {"prompt": ["a"], "json_schema": SCHEMA, "dry_sequence_breakers": ["b"], "preserved_tokens": ["c"]},
    "/v1/completions": {"prompt": "a", "grammar": 'root ::= "a"'},
    "/v1/responses": {
        "instructions": "i",
        "input": [say("user", "a"), {"type": "function_call", "call_id": "c", "name": "f", "arguments": "{}"}],
        "text": {"format": {"type": "json_schema", "name": "n", "schema": SCHEMA}},
        "metadata": {"k": "v"},
    },
    "/v1/messages": {
        "system": "s",
        "messages": [say("user", [{"type": "text", "text": "a"}])],
        "tools": [{"name": "f", "input_schema": SCHEMA}],
        "tool_choice": {"type": "tool", "name": "f"},
    },
}
OWN_KEYS = ("properties", "logit_bias", "chat_template_kwargs", "metadata")  # objects whose keys are the client's text


def with_secret(value, name=""):
    """Yields copies of `value`, each with a secret in one of its strings.

    A `type` field gets no secret, since the log may name a type that the server left out.
    """
    if isinstance(value, str) and name != "type":
        yield from (SECRET, f"({SECRET}")
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from ([*value[:index], each, *value[index + 1 :]] for each in with_secret(item))
    elif isinstance(value, dict):
        for key, item in value.items():
            yield from (value | {key: each} for each in with_secret(item, key))
            if name in OWN_KEYS:
                yield from ({SECRET: item}, {SECRET: []})


def test_no_text_of_a_request_reaches_a_log_whether_it_is_served_or_refused(serve_scripted, tmp_path):
    server = serve_scripted("-v", "--audit-log", tmp_path / "audit")
    for route, request in REQUESTS.items():
        server.ask(route, request | {"n_predict": 1})
        for body in with_secret(request):
            with server.open(f"{route}?{SECRET}={SECRET}", body | {"n_predict": 1}, bearing(SECRET)) as response:
                assert response.status < 500, json.dumps(body)
                response.read()
    server.ask(f"/{SECRET}", status=404), server.ask(f"/cache?brief={SECRET}")
    log = server.log + (tmp_path / "audit").read_text()
    assert [line for line in log.splitlines() if SECRET.lower() in line.lower()] == []
