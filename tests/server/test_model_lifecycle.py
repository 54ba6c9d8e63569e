"""Loading, unloading and sleeping, and who may ask for them."""

import contextlib
import json
import os
import shutil
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.disk_cache import ask, is_warm
from support.serving import CHAT, HELLO, Server, bearing, events_of, eventually

LOAD, UNLOAD = "/models/load", "/models/unload"


@pytest.fixture
def models(small_model, tmp_path):
    (tmp_path / "models").mkdir()
    for name in "ab":
        shutil.copy(small_model(), tmp_path / "models" / f"{name}.gguf")
    return tmp_path / "models"


@pytest.fixture
def serve_both(serve, models):
    return lambda *words: serve("--models-dir", models, "-t", 1, "-c", 4096, *words)


def statuses(server, headers=None):
    return [model["status"]["value"] for model in server.ask("/v1/models", headers=headers)["data"]]


def change(server, route, name, expected, headers=None):
    assert server.ask(route, {"model": name}, headers)["success"]
    eventually(lambda: statuses(server, headers) == expected)


def test_routes_load_and_unload_the_model_that_they_name(serve_both):
    server = serve_both("--default-model", "a")
    change(server, LOAD, "b", ["loaded", "loaded"])
    assert "already running" in server.ask(LOAD, {"model": "b"}, status=400)["error"]["message"]
    for route in (LOAD, UNLOAD):
        for body, status in [({"model": "other"}, 404), ({}, 404), ({"model": 5}, 400), (b"{", 400)]:
            server.ask(route, body, status=status)
    change(server, UNLOAD, "a", ["unloaded", "loaded"])
    assert "not running" in server.ask(UNLOAD, {"model": "a"}, status=400)["error"]["message"]
    assert server.chat()["model"] == "a.gguf"


def test_a_load_that_fails_shows_in_the_list_until_one_succeeds(serve_both, models):
    server = serve_both()
    (models / "a.gguf").unlink()
    server.open(LOAD, {"model": "a"}).close()
    status = eventually(lambda: (now := server.ask("/v1/models/a")["status"]).get("failed") and now)
    assert status["value"] == "unloaded" and "does not exist" in status["error"]
    shutil.copy(models / "b.gguf", models / "a.gguf")
    change(server, LOAD, "a", ["loaded", "unloaded"])
    assert server.ask("/v1/models/a")["status"] == {"value": "loaded"}


def test_an_unload_cuts_no_request_and_loses_none(serve_both):
    server = serve_both("-c", 1 << 20, "--no-models-autoload")
    change(server, LOAD, "a", ["loaded", "unloaded"])
    endless = {"messages": HELLO, "model": "a", "ignore_eos": True, "stream": True}
    with ThreadPoolExecutor(2) as pool:
        with server.open(CHAT, endless) as response:
            unloading = pool.submit(server.ask, UNLOAD, {"model": "a"})
            eventually(lambda: server.open("/tokenize", {"model": "a"}).status == 400)
            waiting = pool.submit(server.ask, CHAT + "?autoload=true", endless | {"stream": False, "max_tokens": 1})
            eventually(lambda: server.metric("requests_awaiting_model") == 1)
            assert all("error" not in event for event, _ in zip(events_of(response), range(300), strict=False))
            assert "Unloading" not in server.log
        assert unloading.result()["success"] and waiting.result()["choices"]
    assert server.log.count("Unloading a.gguf, as asked.") == 1


def test_a_model_that_waits_for_its_old_copy_holds_up_no_other(serve_both):
    server = serve_both("-c", 1 << 18)
    with ThreadPoolExecutor(2) as pool:
        with server.open(CHAT, {"messages": HELLO, "model": "a", "ignore_eos": True, "stream": True}) as response:
            next(events_of(response))
            pool.submit(server.ask, UNLOAD, {"model": "a"})
            eventually(lambda: server.open("/tokenize?autoload=false", {"model": "a"}).status == 400)
            waiting = pool.submit(server.chat, model="a")
            eventually(lambda: server.metric("requests_awaiting_model") == 1)
            assert server.chat(model="b")["choices"]
            assert not waiting.done() and "Unloading" not in server.log
        assert waiting.result()["choices"]


def test_asking_for_properties_undoes_an_unload_only_if_it_names_the_model(serve_both, serve, models):
    for server in (serve_both("--default-model", "a"), serve("-m", models / "a.gguf", "-t", 1, "-c", 512)):
        assert server.ask("/props")["model_alias"] == "a.gguf"
        unloaded = ["unloaded"] * len(statuses(server))
        change(server, UNLOAD, "a", unloaded)
        properties = server.ask("/props")
        assert "build_info" in properties and "model_alias" not in properties and statuses(server) == unloaded
        assert server.ask("/props?model=a")["model_alias"] == "a.gguf"


def test_every_request_is_answered_while_its_model_comes_and_goes(serve_both):
    server = serve_both("--models-max", 1)
    expected = server.chat(model="a")["choices"]

    def act(turn):
        name = "ab"[turn % 2]
        if turn % 3 == 0:
            with server.open(UNLOAD if turn % 9 else LOAD, {"model": name}) as response:
                assert response.status in (200, 400)
        else:
            assert server.chat(model=name)["choices"] == expected

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(act, range(60)))


def test_without_autoload_only_the_route_loads(serve_both):
    server = serve_both("--no-models-autoload")
    assert LOAD in server.chat(model="a", status=400)["error"]["message"]
    assert statuses(server) == ["unloaded", "unloaded"]
    change(server, LOAD, "a", ["loaded", "unloaded"])
    assert server.chat(model="a")["choices"]
    serve_both().ask(CHAT + "?autoload=false", {"messages": HELLO, "model": "a"}, status=400)


def test_an_idle_model_sleeps_and_wakes_with_its_disk_cache(serve_kept):
    server = serve_kept("--sleep-idle-seconds", 1, "--no-models-autoload")
    first = ask(server, 1)
    eventually(lambda: server.ask("/props")["is_sleeping"])
    assert server.ask("/health") == {"status": "ok"} and statuses(server) == ["sleeping"]
    again = ask(server, 1)
    assert is_warm(again) and again["choices"] == first["choices"]


def test_a_busy_model_does_not_sleep_while_an_idle_one_does(serve_both):
    server = serve_both("--sleep-idle-seconds", 1, "-c", 1 << 20)
    with server.open(CHAT, {"messages": HELLO, "model": "a", "ignore_eos": True, "stream": True}) as response:
        next(events_of(response))
        server.chat(model="b")
        eventually(lambda: statuses(server) == ["loaded", "sleeping"])
        change(server, UNLOAD, "b", ["loaded", "unloaded"])
    eventually(lambda: statuses(server) == ["sleeping", "unloaded"])


def test_only_an_operator_changes_a_server_that_has_keys(serve_both, tmp_path):
    (tmp_path / "keys").write_text("sk-1 operator\nsk-2 ann operator\nsk-3 bob lab operator\n")
    keys = ("--api-key-file", tmp_path / "keys", "--api-key", "sk-4,sk-5", "--operator-key", "sk-5")
    server = serve_both(*keys, "--no-models-autoload")
    requests = [
        (LOAD, {"model": "a"}),
        (UNLOAD, {"model": "a"}),
        ("/v1/models?reload=1", None),
        ("/tokenize?autoload=true", {"model": "b"}),
    ]
    for path, body in requests:
        server.ask(path, body, status=401)
        for key in ("sk-1", "sk-2", "sk-4"):
            assert "operator's key" in server.ask(path, body, bearing(key), status=403)["error"]["message"]
    for key in ("sk-3", "sk-5"):
        change(server, LOAD, "a", ["loaded", "unloaded"], bearing(key))
        change(server, UNLOAD, "a", ["unloaded", "unloaded"], bearing(key))
    server.ask("/v1/models?reload=1", headers=bearing("sk-3"))


@pytest.mark.parametrize(("keys", "status"), [("sk-1", 200), ("sk-1,sk-2", 403)])
def test_a_servers_only_key_is_an_operators(serve_both, keys, status):
    serve_both("--api-key", keys).ask(LOAD, {"model": "a"}, bearing("sk-1"), status)


def test_a_request_waits_while_the_first_model_loads(build_folder, tiny, tmp_path):
    """The KV cache's scales file is a named pipe, so the server blocks on it: at the start-up check, and to load."""
    pipe, ones = tmp_path / "scales", [1.0] * json.loads((tiny / "config.json").read_text())["num_hidden_layers"]
    scales = json.dumps({"samovar_cache_scales": 1, "keys": ones, "values": ones})
    os.mkfifo(pipe)
    (tmp_path / "models.ini").write_text(f"[a]\nmodel = {tiny}\nctk = f8_e4m3\ncache-scales = {pipe}\n")
    early = Server.__new__(Server)  # a client for the server, which has not yet logged its address
    early.log_path = tmp_path / "log"
    with socket.create_server(("127.0.0.1", 0)) as probe:
        early.port = probe.getsockname()[1]
    words = ["--models-preset", tmp_path / "models.ini", "--default-model", "a", "-t", 1, "--port", early.port]
    with ThreadPoolExecutor(2) as pool:
        starting = pool.submit(Server, build_folder / "samovar", words, early.log_path)

        def feed_pipe():
            with contextlib.suppress(OSError), open(os.open(pipe, os.O_WRONLY | os.O_NONBLOCK), "w") as writer:
                return writer.write(scales)  # reached only if the server has the pipe open
            return starting.done()

        eventually(feed_pipe)
        eventually(lambda: "Loading a." in early.log or starting.done())
        try:
            waiting = pool.submit(early.ask, "/completion", {"prompt": "a", "n_predict": 1})
            eventually(lambda: early.metric("requests_awaiting_model") == 2)  # the server's own load counts as one
            early.ask("/health", status=503)
            assert statuses(early) == ["loading"]
        finally:
            eventually(feed_pipe)
            server = starting.result()
    try:
        assert waiting.result()["model"] == "a" and server.ask("/health") == {"status": "ok"}
    finally:
        server.stop()
