"""While one model waits for another to be unloaded, other requests are not blocked."""

import http.client
import json
import shutil
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.serving import CHAT, HELLO, PATIENCE, bearing, events_of, eventually

ENDLESS = {"messages": HELLO, "ignore_eos": True, "stream": True}


@pytest.fixture
def models(small_model, tmp_path):
    (tmp_path / "models").mkdir()
    for name in "abc":
        shutil.copy(small_model(), tmp_path / "models" / f"{name}.gguf")
    return tmp_path / "models"


@pytest.fixture
def one_at_a_time(serve, models):
    return serve("--models-dir", models, "--models-max", 1, "-t", 1, "-c", 1 << 20, "--timeout", 3600)


@pytest.fixture
def clients():
    with ThreadPoolExecutor(4) as pool:
        yield pool


def begin_endless(server, model):
    response = server.open(CHAT, ENDLESS | {"model": model})
    next(events_of(response))
    return response


def await_waiters(server, count):
    eventually(lambda: server.metric("requests_awaiting_model") == count)


def post(path, **fields):
    body = json.dumps({"model": "a"} | fields).encode()
    return b"POST %s HTTP/1.1\r\nContent-Length: %d\r\n\r\n%s" % (path.encode(), len(body), body)


SCORED = {"messages": HELLO, "max_tokens": 1000, "ignore_eos": True, "logprobs": True, "top_logprobs": 100}
LARGE_ANSWERS = {  # each is larger than the socket buffers
    "whole reply": post(CHAT, **SCORED),
    "stream": post(CHAT, **SCORED, stream=True),
    "tokens": post("/tokenize", content="a" * 300_000, with_pieces=True),
}


@pytest.mark.parametrize("kind", LARGE_ANSWERS)
def test_a_client_that_does_not_read_holds_up_no_swap_and_loses_nothing(kind, one_at_a_time):
    server = one_at_a_time
    with socket.socket() as slow:
        slow.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 65536)
        slow.settimeout(PATIENCE)
        slow.connect(("127.0.0.1", server.port))
        slow.sendall(LARGE_ANSWERS[kind])
        response = http.client.HTTPResponse(slow)
        response.begin()
        assert server.chat(model="b")["choices"] and server.chat(model="a")["choices"]
        answer = response.read()
    assert response.status == 200 and len(answer) > 5_000_000
    assert answer.endswith(b"data: [DONE]\n\n") if kind == "stream" else json.loads(answer)


def test_a_model_serves_on_while_an_earlier_request_keeps_another_waiting(one_at_a_time, clients):
    server = one_at_a_time
    with begin_endless(server, "a"):
        waiting = clients.submit(server.chat, model="b")
        eventually(lambda: "Loading b.gguf waits for the requests of a.gguf" in server.log)
        assert server.chat(model="a")["choices"] and not waiting.done()
    assert waiting.result()["choices"]


def test_overlapping_requests_do_not_keep_another_model_waiting(one_at_a_time, clients):
    server = one_at_a_time
    with begin_endless(server, "a") as earlier:
        waiting = clients.submit(server.chat, model="b")
        await_waiters(server, 1)
        with begin_endless(server, "a"):
            earlier.close()
            eventually(lambda: server.open("/tokenize?autoload=false", {"model": "a", "content": ""}).status == 400)
            last = clients.submit(server.chat, model="a")
            await_waiters(server, 2)
    assert waiting.result()["choices"] and last.result()["choices"]


def test_a_model_that_fits_or_fails_passes_one_that_waits_for_room(serve, models, clients, tmp_path):
    shutil.copy(models / "a.gguf", models / "gone.gguf")
    (tmp_path / "models.ini").write_text("[*]\nc = 2097152\nctk = f32\nctv = f32\n[c]\nc = 512\n")
    server = serve("--models-dir", models, "--models-preset", tmp_path / "models.ini", "--memory", 1000, "-t", 1)
    (models / "gone.gguf").unlink()
    with begin_endless(server, "a"):
        waiting = clients.submit(server.chat, model="b")
        eventually(lambda: "Loading b.gguf waits" in server.log)
        assert server.chat(model="c")["choices"] and server.chat(model="gone", status=500)
        assert not waiting.done() and "Unloading" not in server.log
    assert waiting.result()["choices"] and "Unloading c" not in server.log


def test_one_tenant_cannot_fill_the_queue_of_a_model_that_waits(serve, models, clients, key_file):
    flags = ["--models-max", 1, "-t", 1, "-c", 1 << 20, "-np", 1, "--max-queue", 1, "--api-key-file", key_file]
    server, ann, eve = serve("--models-dir", models, *flags), bearing("sk-ann"), bearing("sk-eve")
    with server.open(CHAT, ENDLESS | {"model": "a"}, ann):
        eves = [clients.submit(server.ask, "/tokenize", {"model": "b", "content": "x"}, eve) for _ in range(2)]
        eventually(lambda: server.metric("requests_awaiting_model", ann) == 2)
        server.chat(headers=eve, model="b", status=503)
        anns = clients.submit(server.chat, headers=ann, model="b")
        eventually(lambda: server.metric("requests_awaiting_model", ann) == 3)
    assert anns.result()["choices"] and all(each.result()["tokens"] for each in eves)


def test_a_file_that_changes_while_its_model_waits_is_opened_anew(one_at_a_time, clients, models, small_model):
    server = one_at_a_time
    fields = {"model": "b", "logprobs": True}
    with begin_endless(server, "a"):
        waiting = clients.submit(server.chat, **fields)
        eventually(lambda: "Loading b.gguf waits" in server.log)
        shutil.copy(small_model(seed=2), models / "b.gguf")
    shutil.copy(small_model(seed=2), models / "c.gguf")
    assert waiting.result()["choices"] == server.chat(**fields | {"model": "c"})["choices"]
