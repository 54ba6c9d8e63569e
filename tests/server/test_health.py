"""/health says whether requests can be served, even if the server gets no other request."""

import os
import resource
import shutil
from pathlib import Path

import pytest
from support.serving import eventually

OK = (200, {"status": "ok"})


def health_of(server):
    return server.exchange("/health", None)[:2]


def await_failure(server):
    eventually(lambda: "No model can be loaded" in health_of(server)[1].get("error", {}).get("message", ""))


@pytest.fixture
def model(small_model, tmp_path):
    (tmp_path / "models").mkdir()
    return shutil.copy(small_model(), tmp_path / "models/private.gguf")


def test_a_cut_file_shows_and_passes_without_any_request(serve, model, small_model):
    server = serve("-m", model, "-t", 1, "-c", 512)
    assert health_of(server) == OK
    os.truncate(model, 1000)
    assert health_of(server)[0] == 503
    await_failure(server)
    assert "private" not in str(health_of(server)), "the route needs no key"
    server.chat(status=500)
    shutil.copy(small_model(), model)
    eventually(lambda: health_of(server) == OK)
    assert server.chat()["choices"]


def test_a_running_model_needs_no_path_but_a_sleeping_one_does(serve, model, small_model):
    running, sleeping = (serve("-m", model, "-t", 1, "-c", 512, *more) for more in ([], ["--sleep-idle-seconds", 1]))
    eventually(lambda: sleeping.ask("/props")["is_sleeping"])
    os.remove(model)
    assert health_of(running) == OK and running.chat()["choices"]
    assert health_of(sleeping)[0] == 503
    await_failure(sleeping)
    shutil.copy(small_model(), model)
    eventually(lambda: health_of(sleeping) == OK)
    assert sleeping.ask("/props")["is_sleeping"] and sleeping.chat()["choices"]


def test_a_load_that_lacks_memory_is_a_503_and_is_tried_again(serve, model):
    server = serve("-m", model, "-t", 1, "-c", 1 << 22, "-ctk", "f32", "-ctv", "f32", "--memory", 4000)
    server.ask("/models/unload", {})
    eventually(lambda: server.ask("/v1/models/private")["status"]["value"] == "unloaded")
    pid, page = server.process.pid, os.sysconf("SC_PAGESIZE")
    size = int(Path(f"/proc/{pid}/statm").read_text().split()[0]) * page
    usual = resource.prlimit(pid, resource.RLIMIT_AS)
    resource.prlimit(pid, resource.RLIMIT_AS, (size + 2**29, usual[1]))  # the KV cache alone needs twice this margin
    assert "Cannot reserve" in server.chat(status=503)["error"]["message"]
    assert health_of(server)[0] == 503
    resource.prlimit(pid, resource.RLIMIT_AS, usual)
    eventually(lambda: health_of(server) == OK)
    assert server.ask("/v1/models/private")["status"] == {"value": "loaded"}


def test_several_models_are_degraded_until_none_is_left(serve, model, small_model):
    other = shutil.copy(model, model.with_name("other.gguf"))
    server = serve("--models-dir", model.parent, "-t", 1, "-c", 512)
    assert health_of(server) == OK
    os.truncate(model, 1000)
    eventually(lambda: health_of(server)[1]["status"] == "degraded")
    assert health_of(server)[0] == 200 and server.ask("/v1/models/private")["status"]["failed"]
    os.remove(other)
    await_failure(server)
    for path in (model, other):
        shutil.copy(small_model(), path)
    eventually(lambda: health_of(server) == OK)


def test_a_single_model_that_requests_may_not_load_is_not_healthy(serve, model):
    server = serve("-m", model, "-t", 1, "-c", 512, "--no-models-autoload")
    server.ask("/models/unload", {})
    eventually(lambda: health_of(server)[0] == 503)
    server.chat(status=400)
    server.ask("/models/load", {})
    assert health_of(server) == OK
