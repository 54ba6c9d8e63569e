"""The limits of docs/server.md, each at its value and one past it. test_http.py tests the time limits."""

import contextlib
import http.client
import json

import pytest
import transformers
from support.encoders import save_pooling, save_tiny_bert
from support.serving import CHAT, HELLO

MIB = 1 << 20


def status_of(client):
    response = http.client.HTTPResponse(client)
    response.begin()
    return response.status


def nested(depth):
    return json.loads("[" * depth + "]" * depth)


@pytest.mark.parametrize(
    ("most", "fields_for"),
    [
        pytest.param(256, lambda count: {"n": count}, id="choices"),
        pytest.param(256, lambda count: {"stop": [f"s{number}" for number in range(count)]}, id="stop strings"),
        pytest.param(1024, lambda size: {"stop": ["s" * size]}, id="bytes of a stop string"),
        pytest.param(100, lambda count: {"logprobs": True, "top_logprobs": count}, id="top_logprobs"),
        pytest.param(256, lambda count: {"chat_template_kwargs": dict.fromkeys(range(count), 1)}, id="variables"),
        pytest.param(2, lambda count: {"samplers": ["top_k"] * count}, id="uses of a sampler"),
        pytest.param(100, lambda depth: {"unknown": nested(depth - 1)}, id="depth of JSON"),
    ],
)
def test_a_field(server, most, fields_for):
    server.chat(max_tokens=1, **fields_for(most))
    assert str(most) in server.chat(max_tokens=1, status=400, **fields_for(most + 1))["error"]["message"]


def test_choices_count_over_all_prompts(server):
    body = {"prompt": ["a"] * 16, "n": 16, "max_tokens": 1}
    assert len(server.ask("/v1/completions", body)["choices"]) == 256
    server.ask("/v1/completions", body | {"prompt": ["a"] * 257, "n": 1}, status=400)


@pytest.mark.parametrize("is_chunked", [False, True])
def test_a_body(serve_scripted, is_chunked):
    server = serve_scripted("--max-body", 1, "--request-memory", 64)
    for size, status in ((MIB, 200), (MIB + 1, 413)):
        body = json.dumps({"messages": HELLO, "max_tokens": 1}).encode().ljust(size)
        chunks = b"".join(b"%x\r\n%s\r\n" % (len(part), part) for part in (body[:9], body[9:], b""))
        rest = b"Transfer-Encoding: chunked\r\n\r\n" + chunks if is_chunked else b"Content-Length: %d\r\n\r\n" % size
        with server.connect(b"POST %s HTTP/1.1\r\n" % CHAT.encode()) as client:
            with contextlib.suppress(ConnectionError):
                client.sendall(rest if is_chunked else rest + body)
            assert status_of(client) == status


def test_headers(server):
    start = b"GET /health HTTP/1.1\r\nA: " + b"a" * 30_000 + b"\r\nB: "
    for size, status in ((64 << 10, 200), ((64 << 10) + 1, 431)):
        with server.connect(start.ljust(size - 4, b"b") + b"\r\n\r\n") as client:
            assert status_of(client) == status


def test_the_number_of_headers(server):
    for count, status in ((256, 200), (257, 431)):
        with server.connect(b"GET /health HTTP/1.1\r\n" + b"A: a\r\n" * count + b"\r\n") as client:
            assert status_of(client) == status


@pytest.mark.parametrize("flags", [("--max-connections", 48), ("--request-memory", 16)])
def test_connections(serve_scripted, flags):
    server = serve_scripted(*flags)
    with contextlib.ExitStack() as kept:
        statuses = [status_of(kept.enter_context(server.connect(b"GET /health HTTP/1.1\r\n\r\n"))) for _ in range(49)]
    assert statuses == [200] * 48 + [503]


def test_inputs_to_embed_and_the_numbers_in_their_response(serve, tmp_path):
    save_tiny_bert(transformers.BertModel, tmp_path / "encoder", hidden_size=128, num_attention_heads=4)
    save_pooling(tmp_path / "encoder", pooling_mode_cls_token=True)
    server = serve("-m", tmp_path / "encoder", "-t", 1, "--pooling", "none", "--memory", 128)
    assert len(server.ask("/embedding", {"input": [[5]] * 2048})) == 2048
    assert "at most 2048" in server.ask("/embedding", {"input": [[5]] * 2049}, status=400)["error"]["message"]

    # A request at the limit on output numbers passes that check, but needs more memory than this server has.
    server = serve("-m", tmp_path / "encoder", "-t", 1, "--pooling", "none", "--request-memory", 128)
    inputs = ["a" * 98 + " " + "a" * 98 + " " + "a" * 58] * ((1 << 24) // 128 // 256)
    assert "--request-memory" in server.ask("/embedding", {"input": inputs}, status=413)["error"]["message"]
    assert "16777216 numbers" in server.ask("/embedding", {"input": [*inputs, ""]}, status=400)["error"]["message"]
