"""Prefix cache reuse between requests, pre-encoding of the next turn, and which callers share a cache."""

import signal

import pytest
from support.serving import CHAT, HELLO, cached, computed, eventually, say

NEXT = say("user", "Go on.")
TAIL = len("Go on.") + 3 + len("assistant\n")  # the next prompt's tokens that pre-encoding cannot know


def first_turn(server, scripted, text="q" * 300, **fields):
    """Sends a first turn, and returns the messages of the second.

    The reply will not render as it was generated: the tokenizer would never choose its tokens, and the history drops
    its reasoning.
    """
    message = server.chat([say("user", text)], **scripted.says("thought"), **fields)["choices"][0]["message"]
    return [say("user", text), message, NEXT]


def test_the_next_turn_is_pre_encoded_unless_that_is_turned_off(serve_template, scripted):
    for flags, fields in (((), {}), (("--no-pre-encode",), {}), ((), {"pre_encode": False})):
        server = serve_template("Qwen-Qwen3-0.6B", *flags)
        history = first_turn(server, scripted, **fields)
        server.await_idle()
        foreseen = 0 if not flags and not fields else len("It is 4.") + 3 + len("user\n")
        assert computed(server.chat(history)) == TAIL + foreseen


def test_pre_encoding_works_on_a_full_pool(serve_scripted, scripted):
    server = serve_scripted("-c", 512, "--cache-ram", 0)
    for letter in "abc":
        history = first_turn(server, scripted, letter * 400)
        server.await_idle()
        assert server.metric("cache_pages_idle") >= server.metric("cache_pages") - 1
        assert computed(server.chat(history)) == TAIL
    first_turn(server, scripted, "d" * 485)  # the next turn would not fit
    server.await_idle()
    assert server.metric("preemptions_total") == server.metric("cache_pages_busy") == 0


def test_pre_encoding_gives_way_within_a_step_and_resumes(serve_scripted, tmp_path):
    """The template makes the next turn's prompt very long, and the KV cache has room for little else."""
    template = tmp_path / "t.jinja"
    template.write_text(
        "{% for m in messages %}{{ 'p' * 300000 if m.content == 'xxxx' }}<|im_start|>{{ m.content }}{% endfor %}"
    )

    def is_cut_short():
        """Whether the urgent request interrupted the pre-encoding, rather than arriving after it had ended."""
        server = serve_scripted("-c", 300_100, "--cache-ram", 0, "--chat-template-file", template)
        server.chat()
        eventually(lambda: server.metric("cache_pages_busy") or server.metric("pre_encoded_tokens_total"))
        assert server.ask("/completion", {"prompt": "urgent", "n_predict": 50})["tokens_predicted"] == 50
        done = server.metric("pre_encoded_tokens_total")
        server.await_idle()
        assert 300_000 < server.metric("pre_encoded_tokens_total") < 300_020, "nothing was computed twice"
        assert computed(server.chat([*HELLO, say("assistant", "xxxx"), NEXT])) == len("Go on.")
        server.stop()
        return 0 < done < 300_000

    eventually(is_cut_short)


@pytest.mark.parametrize(
    ("path", "body"),
    [
        (CHAT, {"messages": [say("user", "w" * 200)], "max_tokens": 0}),
        ("/completion", {"prompt": "w" * 200, "n_predict": 0}),
    ],
)
def test_a_limit_of_zero_only_warms_the_cache(server, path, body):
    cold, warm = (server.ask(path, body)["timings"] for _ in range(2))
    assert cold["prompt_n"] >= 200 and (cold["predicted_n"], warm["prompt_n"]) == (0, 1)


def test_a_miss_in_the_tools_or_a_plain_prompt_is_named(serve_template, weather):
    server = serve_template("Qwen-Qwen3-0.6B")
    history = [say("system", "Be brief"), say("user", "Rain?")]
    server.chat(history, tools=weather.chat)
    changed = [{"type": "function", "function": weather.chat[0]["function"] | {"description": "Other"}}]
    assert server.chat(history, tools=changed)["timings"]["cache_miss_at"] == "tools"
    assert server.chat([history[0], say("user", "Snow?")], tools=changed)["timings"]["cache_miss_at"] == "messages[1]"
    plain = {"prompt": "Once upon", "n_predict": 1}
    assert [server.ask("/completion", plain)["timings"]["cache_miss_at"] for _ in range(2)] == ["prompt", None]


def test_timings_and_the_log_say_where_the_prompt_left_the_cache(server):
    history = [say("system", "SECRET" * 20), say("user", "One"), say("assistant", "Two"), say("user", "Three")]
    assert server.chat(history)["timings"]["cache_miss_at"] == "messages[0]"
    assert server.chat(history)["timings"]["cache_miss_at"] is None
    history[2] = say("assistant", "Too")
    reply = server.chat(history)
    assert (reply["timings"]["cache_miss_at"], reply["timings"]["cache_n"]) == ("messages[2]", cached(reply))
    assert f"{cached(reply)} reused (left the cache at messages[2])" in server.log
    server.chat([say("SECRET", "SECRET")], status=400)
    assert "SECRET" not in server.log


def test_tenants_and_salts_share_nothing(serve_scripted, tmp_path):
    (tmp_path / "keys").write_text("# staff\nKEY-a ann lab\nKEY-b bob lab\nKEY-c cy\nKEY-d\n")
    server = serve_scripted("--api-key-file", tmp_path / "keys", "--api-key", "KEY-e,KEY-f")

    def is_hit(key, **fields):
        return cached(server.chat(headers={"x-api-key": f"KEY-{key}"}, **fields)) > 0

    assert [is_hit(key) for key in "abcdef"] == [False, True, False, False, False, False]
    assert [is_hit("a", cache_salt=salt) for salt in ("1", "2", "1")] == [False, False, True]
    assert not is_hit("c", cache_salt="1")
    assert "for ann:" in server.log and "KEY-" not in server.log


def test_slots_show_only_the_callers_requests(serve_scripted):
    server = serve_scripted("--api-key", "a,b", "-c", 1 << 20)

    def busy(key):
        return [
            slot["n_prompt_tokens"]
            for slot in server.ask("/slots", headers={"x-api-key": key})
            if slot["is_processing"]
        ]

    with server.open("/completion", {"prompt": "abc", "temperature": 0, "stream": True}, {"x-api-key": "a"}):
        assert (busy("a"), busy("b")) == ([3], [])


def test_sighup_reloads_the_keys_and_keeps_the_old_ones_on_an_error(serve_scripted, tmp_path):
    keys = tmp_path / "keys"
    keys.write_text("old\nkept\n")
    server = serve_scripted("--api-key-file", keys)
    for key in ("old", "kept"):
        server.chat(headers={"x-api-key": key})

    def reload(text, sign):
        keys.write_text(text)
        server.process.send_signal(signal.SIGHUP)
        eventually(lambda: sign in server.log)

    reload("new\nkept\n", "there are 2")
    server.chat(headers={"x-api-key": "old"}, status=401)
    assert [cached(server.chat(headers={"x-api-key": key})) > 0 for key in ("new", "kept")] == [False, True]
    reload("far too many words\n", "The old keys stay")
    server.chat(headers={"x-api-key": "new"})
    reload("", "there are 0")
    for headers in ({"x-api-key": "new"}, {}):
        server.chat(headers=headers, status=401)
