"""The disk cache outlasts the server, is private, and is only used where it gives the same answer."""

import json
import os
import platform
import re
import shutil
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.disk_cache import FAMILIES, SCORED, ask, await_disk, contents_of, entries_in, from_disk, is_warm, size_of
from support.serving import CHAT, HELLO, bearing, computed, eventually, say, words


@pytest.mark.parametrize("family", [*FAMILIES, "nemotron_h"])
def test_a_conversation_goes_on_after_a_restart(family, serve_kept):
    server = serve_kept(family=family)
    history = [say("system", words(700, "system")), say("user", words(200, 1))]
    cold = server.chat(history, **SCORED | {"pre_encode": True})
    server.await_idle()
    server.stop()

    server = serve_kept(family=family)
    again = server.chat(history, **SCORED)
    assert is_warm(again) and again["choices"] == cold["choices"]
    assert server.metric('cache_hit_tokens_total{tier="disk"}') == from_disk(again)
    assert server.metric('cache_hit_tokens_total{tier="memory"}') == 0
    assert from_disk(server.chat(history, **SCORED)) == 0 < server.metric('cache_hit_tokens_total{tier="memory"}')
    server.stop()

    server = serve_kept(family=family)
    history += [cold["choices"][0]["message"], say("user", words(100, 2))]
    later = server.chat(history, **SCORED)
    assert computed(later) <= later["usage"]["prompt_tokens"] - cold["timings"]["pre_encode_n"] + 1
    assert later["choices"] == server.chat(history, **SCORED, cache_salt="cold")["choices"]


@pytest.mark.parametrize("family", FAMILIES)
def test_what_memory_has_lost_comes_from_the_disk(family, serve_kept):
    server = serve_kept("-c", 1024, "--cache-ram", 0, family=family)
    first = [ask(server, seed, 800) for seed in range(3)]
    await_disk(server)
    for seed, cold in enumerate(first):
        again = ask(server, seed, 800)
        assert is_warm(again) and again["choices"] == cold["choices"]


@pytest.mark.skipif(platform.machine() != "x86_64", reason="this system's glibc has one version of each function")
def test_entries_of_another_mathematics_library_are_a_logged_miss(serve_kept):
    server = serve_kept()
    ask(server, 1)
    server.stop()
    server = serve_kept(env={"GLIBC_TUNABLES": "glibc.cpu.hwcaps=-FMA,-FMA4"})
    assert from_disk(ask(server, 1)) == 0 and re.search("differ in arithmetic.*libm", server.log)


def test_a_stream_says_what_is_pre_encoded(serve_small):
    server = serve_small()
    last = server.stream(CHAT, {"messages": HELLO, "max_tokens": 4, "temperature": 0})[-1]
    assert last["timings"]["pre_encode_n"] == server.chat()["timings"]["pre_encode_n"] > 0
    assert server.chat(pre_encode=False)["timings"]["pre_encode_n"] == 0


def test_pages_reach_the_disk_without_a_shutdown(serve_kept):
    server = serve_kept()
    ask(server, 1)
    await_disk(server)
    server.kill()
    assert is_warm(ask(serve_kept(), 1))


def test_nothing_is_written_unless_it_is_asked_for(serve_small, home):
    server = serve_small()
    ask(server, 1)
    server.stop()
    assert not home.exists()


def test_files_are_private_and_reveal_nothing(serve_kept, cache_dir, home, key_file):
    server = serve_kept("--api-key-file", key_file)
    ask(server, 1, headers=bearing("sk-ann"))
    server.stop()
    key = home / "config/samovar/cache.key"
    assert all(path.stat().st_mode & 0o077 == 0 for path in [key, cache_dir, *cache_dir.rglob("*")])
    assert all(re.fullmatch("[0-9a-f]+|label", path.name) for path in cache_dir.rglob("*"))
    stored = b"".join(contents_of(cache_dir).values())
    text = words(400, 1)[100:108]
    for plain in (text.encode(), text.encode("utf-32-le"), b"dense-1", key.read_bytes()[:16], bytes(8)):
        assert plain not in stored

    names = {path.name for path in entries_in(cache_dir)}
    shutil.rmtree(cache_dir), key.unlink()
    server = serve_kept("--api-key-file", key_file)
    ask(server, 1, headers=bearing("sk-ann"))
    server.stop()
    assert len(entries_in(cache_dir)) == len(names) and not names & {path.name for path in entries_in(cache_dir)}


@pytest.mark.parametrize(
    ("flags", "choices", "reason"),
    [
        (["-ctk", "q8_0"], {}, "cache types"),
        ([], {"seed": 2}, "weights"),
        (["--quant", "q8_0"], {}, "model settings"),
        ([], {"env": {"SAMOVAR_ISA": "portable"}}, "device"),
    ],
)
def test_other_conditions_are_a_logged_miss(flags, choices, reason, serve_kept, serve_small):
    server = serve_kept()
    ask(server, 1)
    server.stop()
    server = serve_kept(*flags, **choices)
    reply = ask(server, 1)
    assert from_disk(reply) == 0 and re.search(f"misses.*{reason}", server.log)
    assert reply["choices"] == ask(serve_small(*flags, **choices), 1)["choices"]
    assert is_warm(ask(serve_kept("-c", 2048, "-np", 2, "-t", 2, "--no-repack"), 1)), "these change no byte"


def test_a_changed_configuration_is_a_miss_and_a_copy_is_a_hit(serve, tiny, tmp_path, cache_dir):
    def reply_of(model):
        server = serve("-m", model, "-t", 1, "--cache-dir", cache_dir)
        reply = ask(server, 1, 200)
        server.stop()
        return reply, server.log

    copy = shutil.copytree(tiny, tmp_path / "copy")
    reply_of(tiny)
    assert is_warm(reply_of(copy)[0])
    config = json.loads((copy / "config.json").read_text())
    for change, reason in [({"rope_parameters": {"rope_theta": 77.0}}, "RoPE"), ({"rms_norm_eps": 0.1}, "settings")]:
        (copy / "config.json").write_text(json.dumps(config | change))
        reply, log = reply_of(copy)
        assert from_disk(reply) == 0 and re.search(f"misses.*{reason}", log)


def test_weights_that_change_in_place_are_hashed_again(serve, small_model, tmp_path, cache_dir, home):
    model = shutil.copy(small_model(), tmp_path / "model.gguf")
    time.sleep(0.05)  # the hash of a file that changed more recently is not cached

    def reply():
        server = serve("-m", model, "-t", 1, "-c", 1024, "--cache-dir", cache_dir)
        answer = ask(server, 1)
        server.stop()
        return answer

    reply()
    assert is_warm(reply()) and len(list((home / "cache/samovar/hashes").iterdir())) == 1
    before = model.stat()
    with open(model, "r+b") as file:
        file.write(small_model(seed=2).read_bytes())
    os.utime(model, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert from_disk(reply()) == 0


def test_tenants_keep_their_own_entries_whatever_the_order_of_the_keys(serve_kept, key_file):
    server = serve_kept("--api-key-file", key_file)
    ask(server, 1, headers=bearing("sk-ann"))
    ask(server, 2, headers=bearing("sk-eve"))
    server.stop()
    key_file.write_text("sk-new eve\nsk-eve eve\nsk-bob bob lab\n")
    server = serve_kept("--api-key-file", key_file)
    assert from_disk(ask(server, 1, headers=bearing("sk-eve"))) < 64
    assert from_disk(ask(server, 2, headers=bearing("sk-new"))) == 0
    assert is_warm(ask(server, 1, headers=bearing("sk-bob"))) and is_warm(ask(server, 2, headers=bearing("sk-eve")))


def test_the_size_is_capped_by_least_recent_use(serve_kept, cache_dir):
    server = serve_kept("--cache-disk", "400K")  # room for six prompts
    for seed in range(12):
        ask(server, seed), ask(server, "favourite")
        await_disk(server)
        assert size_of(cache_dir) <= 400 << 10
    assert server.metric("disk_evictions_total") > 0
    server.stop()
    server = serve_kept()
    assert is_warm(ask(server, "favourite")) and is_warm(ask(server, 11)) and not is_warm(ask(server, 0))


def test_old_entries_are_neither_used_nor_kept(serve_kept, cache_dir):
    server = serve_kept()
    ask(server, 1)
    await_disk(server)
    old = entries_in(cache_dir)
    ask(server, 2)
    server.stop()
    for path in old:
        os.utime(path, (time.time() - 7200,) * 2)
    server = serve_kept("--cache-ttl", "1h")
    eventually(lambda: not any(path.exists() for path in old))
    assert is_warm(ask(server, 2)) and not is_warm(ask(server, 1))


@pytest.mark.parametrize("family", FAMILIES)
def test_two_servers_share_a_folder(family, serve_kept, samovar, cache_dir):
    servers = [serve_kept(family=family) for _ in range(2)]
    with ThreadPoolExecutor(2) as pool:
        both = list(pool.map(lambda server: [ask(server, seed)["choices"] for seed in range(6)], servers))
    assert both[0] == both[1]
    ask(servers[0], "new")
    await_disk(servers[0])
    assert is_warm(ask(servers[1], "new"))
    assert "are sound" in samovar("cache", "verify", "--cache-dir", cache_dir).stdout
    assert all("discarded" not in server.log and "dropped" not in server.log for server in servers)


def test_a_tenant_or_a_model_is_listed_and_cleared_alone(serve_kept, samovar, cache_dir, key_file):
    def cache(*words):
        return samovar("cache", *words, "--cache-dir", cache_dir).stdout

    def rows(*words):
        cells = [[cell.strip() for cell in line.split("|")] for line in cache("list", *words).splitlines()[2:]]
        return sorted((row[1], row[3]) for row in cells)

    for seed in (1, 2):
        server = serve_kept("--api-key-file", key_file, seed=seed)
        ask(server, 1, headers=bearing("sk-ann")), ask(server, 1, headers=bearing("sk-eve"))
        server.stop()
    assert rows("--tenant", "lab") == [("dense-1.gguf", "lab"), ("dense-2.gguf", "lab")]
    cache("clear", "--tenant", "eve", "--model", "dense-2")
    assert rows() == [("dense-1.gguf", "eve"), ("dense-1.gguf", "lab"), ("dense-2.gguf", "lab")]
    cache("clear", "--model", "dense-1.gguf")
    assert rows() == [("dense-2.gguf", "lab")]
    assert cache("clear", "--tenant", "nobody").startswith("0 entries") and rows()
    cache("clear")
    assert not contents_of(cache_dir)


def test_what_is_cleared_is_not_written_back(serve_kept, samovar, cache_dir):
    server = serve_kept("-c", 1 << 17)
    ask(server, 1)
    endless = {"messages": [say("user", words(400, 2))], "ignore_eos": True, "stream": True}
    with server.open("/v1/chat/completions", endless) as response:
        for _ in range(200):
            response.readline()
        samovar("cache", "clear", "--cache-dir", cache_dir)
        for _ in range(600):
            response.readline()
    server.await_idle(), await_disk(server)
    assert not contents_of(cache_dir)
    ask(server, 3)
    server.stop()
    server = serve_kept()
    assert is_warm(ask(server, 3)) and from_disk(ask(server, 1)) < 64 > from_disk(ask(server, 2))


def test_the_cache_view_shows_a_tenant_its_own_entries(serve_kept, key_file):
    def view(key):
        return server.ask("/cache", {"texts": [{"messages": messages}]}, bearing(key))

    server = serve_kept("--api-key-file", key_file)
    messages = [say("user", "A secret. " + words(300, 1))]
    reply = server.chat(messages, bearing("sk-ann"), **SCORED)
    await_disk(server, bearing("sk-ann"))
    (branch,) = view("sk-bob")["tree"]
    assert (branch["state"], branch["on_disk"]) == ("idle", True) and "A secret" in branch["text"]
    assert branch["tokens"] == reply["usage"]["total_tokens"] - 1 and len(view("sk-bob")["requests"]) == 1
    server.stop()
    server = serve_kept("--api-key-file", key_file)
    assert view("sk-ann")["tree"] == [branch | {"state": "disk"}]
    assert view("sk-eve")["tree"] == view("sk-eve")["requests"] == []
