"""Requests stay within --memory: they wait for it, or are refused if they can never fit. The kernel measures it."""

import contextlib
import json
import re
import resource
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from support.serving import CHAT, HELLO, PATIENCE, bearing, eventually, say, words

MEMORY = 96  # MiB, of which requests get a quarter
MIB = 1 << 20
SCORED = {"max_tokens": 150, "ignore_eos": True, "temperature": 0}
TOP_LOGPROBS = {"logprobs": True, "top_logprobs": 100}
ENDLESS_SCORES = {"prompt": "a", "temperature": 0, "stream": True, "n_probs": 100}


def status_of(server, field):
    return int(re.search(rf"{field}:\s+(\d+) kB", Path(f"/proc/{server.process.pid}/status").read_text())[1]) << 10


@pytest.fixture(scope="module")
def tight(serve_for_module, scripted):
    server = serve_for_module("-m", scripted.path, "-t", 1, "-c", 4096, "--memory", MEMORY)
    server.chat()
    server.at_rest = status_of(server, "VmRSS")
    return server


@pytest.fixture(autouse=True)
def stays_within_the_share_of_requests(request):
    yield
    if "tight" in request.fixturenames:
        server = request.getfixturevalue("tight")
        assert status_of(server, "VmHWM") - server.at_rest < (MEMORY / 4 + MEMORY / 10) * MIB


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("path", "body", "count"),
    [
        (CHAT, {"messages": HELLO, "n": 2} | SCORED | TOP_LOGPROBS, 300),
        ("/completion", {"prompt": "a", "n": 2, "n_probs": 100} | SCORED, 300),
        ("/v1/completions", {"prompt": "a" * 600, "echo": True, "logprobs": 100, "max_tokens": 1}, 1),
        (
            "/v1/responses",
            {"input": "a", "top_logprobs": 100, "include": ["message.output_text.logprobs"]} | SCORED,
            150,
        ),
    ],
    ids=["chat", "llama", "echo", "responses"],
)
def test_log_probabilities_are_written_without_being_held_as_json(tight, path, body, count, stream):
    reply = tight.stream(path, body) if stream else tight.ask(path, body)
    copies = 5 if stream and "input" in body else 1  # the deltas, and four events that repeat them
    assert json.dumps(reply).count('"bytes"') == copies * count * 101


def test_many_tokens_with_their_pieces_fit(tight):
    text = words(200_000, 1)
    tokens = tight.ask("/tokenize", {"content": text, "with_pieces": True})["tokens"]
    assert "".join(token["piece"] for token in tokens) == text


def test_a_long_text_keeps_its_characters_across_the_pieces_of_a_response(tight):
    text = 'é"😀\n東' * 9000
    assert tight.ask("/detokenize", {"tokens": list(text.encode())})["content"] == text


def test_a_long_response_reaches_a_client_that_knows_no_chunks(tight):
    body = json.dumps({"content": "a " * 20_000}).encode()
    with tight.connect(b"POST /tokenize HTTP/1.0\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body)) as client:
        assert json.loads(client.makefile("rb").read().split(b"\r\n\r\n")[1])["tokens"] == [97, 32] * 20_000


TOO_LARGE = {
    "body": ("/tokenize", {"content": "a" * 4 * MIB}),
    "parsed JSON": (CHAT, {"messages": HELLO, "unknown": [{"a": []}] * 200_000}),
    "parsed JSON without a model": ("/models/load", {"unknown": [{"a": []}] * 200_000}),
    "one long word": ("/tokenize", {"content": "a" * MIB}),
    "messages": ("/apply-template", {"messages": [say("user", "a"), say("assistant", "b")] * 15_000}),
    "stop strings of each choice": (CHAT, {"messages": HELLO, "n": 256, "stop": ["s" * 1024] * 256}),
    "prompts of each choice": ("/v1/completions", {"prompt": "a" * 4000, "n": 256}),
    "scores": (CHAT, {"messages": HELLO, "n": 256} | SCORED | TOP_LOGPROBS),
    "scores of prompts": ("/v1/completions", {"prompt": ["a" * 4000] * 9, "echo": True, "logprobs": 100}),
}


@pytest.mark.parametrize("kind", TOO_LARGE)
def test_what_can_never_fit_is_refused_before_it_runs(tight, kind):
    before = tight.metric("prompt_tokens_total")
    assert "--request-memory" in tight.ask(*TOO_LARGE[kind], status=413)["error"]["message"]
    assert tight.metric("prompt_tokens_total") == before


def test_a_reply_that_might_not_fit_runs_and_fails_only_if_it_does_not(tight, scripted):
    body = {"messages": HELLO, "n": 16, "temperature": 0} | TOP_LOGPROBS
    assert len(tight.ask(CHAT, body | scripted.says("greeting") | {"max_tokens": 4000})["choices"]) == 16
    assert "--request-memory" in tight.ask(CHAT, body, status=413)["error"]["message"]
    tight.await_idle()


@pytest.mark.parametrize("path", [CHAT, "/v1/messages", "/v1/completions"])
def test_a_prompt_far_too_long_is_refused_without_being_tokenized(tight, path):
    text = "a" * 600_000  # a single word, which would take too much memory to tokenize
    error = tight.ask(
        path, {"prompt": text} if path == "/v1/completions" else {"messages": [say("user", text)]}, status=400
    )
    count = re.search(r"(?:about|too long:) (\d+) tokens", error["error"]["message"])[1]
    assert int(count) == pytest.approx(len(text), rel=0.01)


def test_a_crowd_that_fits_only_in_turn_all_finishes(tight):
    def count(seed):
        return tight.ask("/v1/messages/count_tokens", {"messages": [say("user", "abc"[seed % 3] * 120_000)]})

    alone = count(0)
    with ThreadPoolExecutor(12) as clients:
        assert list(clients.map(count, range(12))) == [alone] * 12


def test_a_tenant_that_wants_all_memory_waits_while_others_are_served(serve_scripted, key_file):
    server = serve_scripted(
        *("-c", 1 << 20, "--request-memory", 512, "--api-key-file", key_file),
        *("--timeout", 10 * PATIENCE, "--sse-ping-interval", 0.02),
    )
    ann, eve = bearing("sk-ann"), bearing("sk-eve")
    with contextlib.ExitStack() as streams:
        first = streams.enter_context(server.open("/completion", ENDLESS_SCORES, ann))
        second = streams.enter_context(server.open("/completion", ENDLESS_SCORES, ann))
        assert [second.readline() for _ in range(4)] == [b": ping\n", b"\n"] * 2
        assert server.metric("requests_processing", eve) + server.metric("requests_deferred", eve) == 1
        assert server.metric("requests_awaiting_memory", eve) == 1 and server.metric("request_memory_bytes", eve) > MIB
        server.chat(headers=eve)
        server.chat(headers=ann)
        first.close()
        assert next(line for line in second if line.startswith(b"data: "))


def test_two_tenants_run_together_though_each_might_need_all_that_one_may_take(serve_scripted):
    flags = ["-c", 1 << 20, "--request-memory", 512, "--timeout", 10 * PATIENCE, "--sse-ping-interval", 0.02]
    server = serve_scripted(*flags, "--api-key", "a,b,c,d")
    with contextlib.ExitStack() as streams:

        def start(key, **fields):
            return streams.enter_context(server.open("/completion", ENDLESS_SCORES | fields, bearing(key)))

        first = start("a")
        start("b"), start("c", n_probs=0)
        eventually(lambda: server.metric("requests_processing", bearing("a")) == 3)
        last = start("d")
        assert server.metric("requests_awaiting_memory", bearing("a")) == 1
        first.close()
        assert next(line for line in last if line.startswith(b"data: "))


def test_all_connections_with_the_longest_headers_take_a_tenth_of_the_memory(serve_scripted):
    server = serve_scripted("--memory", MEMORY)
    at_rest = status_of(server, "VmRSS")
    head = (b"GET /health HTTP/1.1\r\nA: " + b"a" * 32_000 + b"\r\nB: ").ljust((64 << 10) - 4, b"b")
    with contextlib.ExitStack() as kept:
        clients = [kept.enter_context(server.connect(head)) for _ in range(3 * MEMORY // 4)]
        assert "too many connections" in server.ask("/health", status=503)["error"]["message"]
        for client in clients:
            client.sendall(b"\r\n\r\n")
            assert client.recv(12) == b"HTTP/1.1 200"
    assert status_of(server, "VmHWM") - at_rest < MEMORY / 10 * MIB


def test_an_allocation_that_the_system_refuses_is_a_503(serve_scripted):
    server = serve_scripted("--request-memory", "2G")
    with server.open("/health") as warm:
        warm.read()
    body = json.dumps({"messages": HELLO, "unknown": [[[[]]]] * 400_000, "user": "u" * 30_000_000}).encode()
    _, hard = resource.prlimit(server.process.pid, resource.RLIMIT_AS)
    for room in (1, 45, 100):
        resource.prlimit(server.process.pid, resource.RLIMIT_AS, (status_of(server, "VmSize") + room * MIB, hard))
        assert "Try again" in eventually(lambda: refusal_of(server, body))
    resource.prlimit(server.process.pid, resource.RLIMIT_AS, (hard, hard))
    server.chat()


def refusal_of(server, body):
    """Returns the message of the 503, or None if the server answered early and hung up before the body was sent."""
    with contextlib.suppress(ConnectionError):
        return server.ask(CHAT, body, status=503)["error"]["message"]


def test_a_thread_that_cannot_be_started_is_a_503(serve_scripted):
    server = serve_scripted()
    _, hard = resource.prlimit(server.process.pid, resource.RLIMIT_AS)
    resource.prlimit(server.process.pid, resource.RLIMIT_AS, (status_of(server, "VmSize") + MIB, hard))
    with contextlib.ExitStack() as kept:

        def is_refused():
            client = kept.enter_context(server.connect(b"GET /health HTTP/1.1\r\n\r\n"))
            return b"cannot start another thread" in client.recv(4096)

        assert any(is_refused() for _ in range(20))  # new threads first reuse the stacks of ended ones
    resource.prlimit(server.process.pid, resource.RLIMIT_AS, (hard, hard))
    server.chat()
