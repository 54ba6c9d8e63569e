"""A server whose model runs on a Vulkan device."""

import pytest
from support.disk_cache import SCORED, ask, await_disk, from_disk, is_warm
from support.serving import CHAT, cached, say, words


@pytest.mark.parametrize(("family", "flags"), [("gemma4 e2b", []), ("qwen35moe", ["-ngl", 4, "-ncmoe", 2])])
def test_prefixes_are_reused_from_memory_and_from_the_disk(family, flags, gpu, serve_kept):
    server = serve_kept(*flags, family=family)
    cold = ask(server, 1, 150)
    again = ask(server, 1, 150)
    assert cached(again) > 150 and again["choices"] == cold["choices"]
    server.stop()
    restored = ask(serve_kept(*flags, family=family), 1, 150)
    assert is_warm(restored) and restored["choices"] == cold["choices"]


def test_pages_of_another_placement_or_driver_are_a_logged_miss(gpu, serve_kept):
    for number, flags in enumerate([[], ["-ngl", 2], ["--device", "none"], []]):
        gpu.set(driver=7 if number == 3 else 6)
        server = serve_kept(*flags, family="llama")
        assert from_disk(ask(server, 1, 100)) == 0
        server.stop()
        assert number == 0 or "device" in server.log


def test_a_step_is_one_submission_of_commands_that_were_recorded_once(gpu, serve_kept):
    server = serve_kept("--no-lookup", family="llama")
    ask(server, 1, 600, max_tokens=20)
    server.stop()

    server = serve_kept("--no-lookup", family="llama")
    gpu.take_calls()
    reply = ask(server, 1, 600, max_tokens=20)
    await_disk(server)
    calls = gpu.take_calls()
    assert from_disk(reply) > 600
    assert calls.count("r") == 1
    assert 20 <= calls.count("s") <= 22, "besides the steps, one brought all ten pages, and one took the last"


def test_a_layer_that_the_device_cannot_run_stays_on_the_cpu_and_is_reported(gpu, serve_small):
    gpu.set(binding=300_000)
    server = serve_small("-c", 512, "-np", 256, family="llama")
    offload = server.ask("/props")["offload"]
    assert offload["cpu_layers"] > 0 and offload["cpu_layers"] + offload["gpu_layers"] == 3
    assert all(note in server.log for note in offload["notes"]) and "it binds at most" in offload["notes"][0]
    assert server.metric("cpu_layers") == offload["cpu_layers"]
    assert server.metric("gpu_layers") == offload["gpu_layers"]
    assert ask(server, 1, 20)["usage"]["completion_tokens"] == 6


@pytest.mark.parametrize(("fault", "cause"), [("full", "has run out of memory"), ("lost", "was lost")])
def test_a_failing_device_fails_its_requests_and_the_model_is_loaded_anew(fault, cause, gpu, serve_kept):
    server = serve_kept(family="llama")
    gpu.set(**{fault: 1})
    for _ in range(2):
        error = server.chat([say("user", words(100, 1))], status=500)["error"]["message"]
        assert "Vulkan0" in error and cause in error
    gpu.set(**{fault: None})
    reply = ask(server, 1, 100)
    assert cached(reply) == 0
    assert reply["choices"] == ask(server, 1, 100, cache_salt="cold")["choices"]


def test_a_loss_in_the_middle_of_streams_ends_them_all_and_stores_nothing_wrong(gpu, serve_kept):
    server = serve_kept(family="qwen35")
    bodies = [
        SCORED | {"messages": [say("user", words(80, seed))], "max_tokens": 3000, "stream": True} for seed in (1, 2)
    ]
    streams = [server.open(CHAT, body) for body in bodies]
    for stream in streams:
        assert any(b"top_logprobs" in line for line in stream)
    gpu.set(lost=1)
    for stream in streams:
        assert b"was lost" in stream.read()
    assert server.metric("device_failed") == 1
    gpu.set(lost=None)
    assert ask(server, 1, 80)["choices"] == ask(server, 1, 80, cache_salt="cold")["choices"]
    assert server.metric("device_failed") == 0


def test_after_a_failure_several_models_go_by_the_memory_that_is_left(gpu, serve, small_model, home):
    server = serve("-m", small_model("llama"), "-m", small_model("qwen3"), "-c", 512)
    gpu.set(full=1, memory=1000)
    server.chat(model="llama", status=500)
    server.chat(model="llama")
    assert server.ask("/props?model=llama")["offload"]["gpu_layers"] == 0


def test_a_long_prompt_goes_in_many_submissions(gpu, serve_small):
    server = serve_small("--no-pre-encode", family="llama")
    gpu.take_calls()
    ask(server, 1, 30, max_tokens=1)
    assert gpu.take_calls().count("s") >= 16


def test_models_that_do_not_fit_on_the_device_together_take_turns(gpu, serve, small_model, home):
    gpu.set(memory=40 * 2**20)
    server = serve("-m", small_model("llama"), "-m", small_model("qwen3"), "-c", 512)
    for name in ("llama", "qwen3", "llama"):
        server.chat(model=name)
        assert server.ask(f"/props?model={name}")["offload"]["cpu_layers"] == 0
    assert server.log.count("to make room") == 2
