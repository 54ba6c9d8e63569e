"""Whatever happens to the disk or the process, every reply equals the one computed without a cache."""

import os
import random
import shutil
import statistics
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.disk_cache import (
    FAMILIES,
    SCORED,
    ask,
    audit_events,
    await_disk,
    contents_of,
    entries_in,
    from_disk,
    is_warm,
    size_of,
)
from support.serving import CHAT, PATIENCE, eventually, say, words

KILLS = 200


@pytest.fixture
def fault(build_folder, cache_dir):
    """fault(NAME) starts a fault of faulty_disk.cpp, and fault(None) ends it, in servers started with `fault.env`."""

    def choose(name):
        cache_dir.with_suffix(".new").write_text(name or "")
        cache_dir.with_suffix(".new").rename(cache_dir.with_suffix(".fault"))

    choose.env = {"LD_PRELOAD": str(build_folder / "libfaulty_disk.so"), "FAULTY_FOLDER": str(cache_dir)}
    yield choose
    choose(None)


@pytest.fixture
def cold(serve_kept):
    """The uncached reply to ask(server, 1). The server has stopped, and has left that prompt in the disk cache."""
    server = serve_kept()
    reply = ask(server, 1)
    server.stop()
    return reply


@pytest.mark.parametrize("family", FAMILIES)
def test_the_server_may_be_killed_at_any_moment(family, serve_kept, serve_small, samovar, cache_dir):
    chance = random.Random(family)
    cold = serve_small(family=family)
    started = time.monotonic()
    ask(cold, "how long it takes")
    span = 3 * (time.monotonic() - started)
    restored = 0
    for turn in range(KILLS // len(FAMILIES) + 1):
        server = serve_kept("--cache-disk", "2M", family=family)
        if turn > 0:
            reply = ask(server, turn - 1)
            assert reply["choices"] == ask(cold, turn - 1)["choices"], turn
            restored += from_disk(reply)
        with server.send_and_hold(CHAT, {"messages": [say("user", words(400, turn))]} | SCORED):
            time.sleep(chance.random() * span)
            server.kill()
        assert "discarded" not in server.log, "an entry appears whole or not at all"
    server = serve_kept(family=family)
    for seed in range(turn - 9, turn + 1):
        reply = ask(server, seed)
        assert reply["choices"] == ask(cold, seed)["choices"], seed
        restored += from_disk(reply)
    assert restored > 0
    assert "are sound" in samovar("cache", "verify", "--cache-dir", cache_dir).stdout


def truncate(chance, path, other):
    path.write_bytes(path.read_bytes()[: chance.choice([0, 100, chance.randrange(path.stat().st_size)])])


def flip(chance, path, other):
    content = bytearray(path.read_bytes())
    content[chance.randrange(chance.choice([296, len(content)]))] ^= 1 << chance.randrange(8)
    path.write_bytes(content)


def swap(chance, path, other):
    first, second = path.read_bytes(), other.read_bytes()
    path.write_bytes(second), other.write_bytes(first)


def lengthen(chance, path, other):
    path.write_bytes(path.read_bytes() + b"\0")


def delete(chance, path, other):
    path.unlink()


@pytest.mark.parametrize("family", FAMILIES)
def test_damaged_entries_are_discarded_and_written_again(family, serve_kept, samovar, cache_dir):
    def restart():
        server = serve_kept(family=family)
        replies = [ask(server, seed) for seed in range(2)]
        server.stop()
        return replies, server.log

    chance = random.Random(family)
    cold, _ = restart()
    for damage in (truncate, flip, swap, lengthen, delete):
        for share in (0.1, 0.3, 1):
            entries = entries_in(cache_dir)
            hit = chance.sample(entries, max(2, int(share * len(entries))))
            for path, other in zip(hit[::2], hit[1::2], strict=False):
                damage(chance, path, other)
                if damage is not swap:
                    damage(chance, other, path)
            logs = ""
            for _ in range(len(entries) + 2):  # a missing entry hides damage in later entries until the next start
                replies, log = restart()
                logs += log
                assert [reply["choices"] for reply in replies] == [reply["choices"] for reply in cold]
                if all(map(is_warm, replies)):
                    break
            assert all(map(is_warm, replies)), (damage.__name__, share)
            if share == 1 and damage is not delete:
                assert any(f"discarded {path}" in logs for path in hit)
            samovar("cache", "verify", "--cache-dir", cache_dir, check=False)  # finds damage that no request has read


@pytest.mark.usefixtures("cold")
def test_verify_names_and_discards_what_is_damaged(samovar, cache_dir):
    damaged, *sound = entries_in(cache_dir)
    flip(random.Random(1), damaged, None)
    result = samovar("cache", "verify", "--cache-dir", cache_dir, check=False)
    assert result.returncode == 1 and f"discarded {damaged}" in result.stderr and entries_in(cache_dir) == sound
    assert samovar("cache", "verify", "--cache-dir", cache_dir).stdout.startswith(f"{len(sound)} entries")


@pytest.mark.usefixtures("cold")
def test_a_damaged_label_is_written_again(serve_kept, samovar, cache_dir):
    (label,) = cache_dir.glob("*/*/label")
    label.write_bytes(b"junk")
    assert "unknown" in samovar("cache", "list", "--cache-dir", cache_dir, "--tenant", "anyone").stdout
    assert "label" in samovar("cache", "verify", "--cache-dir", cache_dir, check=False).stderr
    server = serve_kept()
    reply = ask(server, 1)
    server.stop()
    assert is_warm(reply) and f"discarded {label}" in server.log
    assert "dense-1" in samovar("cache", "list", "--cache-dir", cache_dir).stdout


def test_a_wrong_key_destroys_nothing(serve_kept, samovar, cache_dir, tmp_path, cold):
    before = contents_of(cache_dir)
    (tmp_path / "wrong").write_text("0123456789" * 4)
    wrong = ["--cache-key-file", tmp_path / "wrong"]
    server = serve_kept(*wrong, "--cache-disk", "40K", "--cache-ttl", "1s")
    reply = ask(server, 1)
    server.stop()
    assert reply["choices"] == cold["choices"] and from_disk(reply) == 0 and "another cache key" in server.log
    samovar("cache", "clear", "--cache-dir", cache_dir, *wrong, check=False)
    for action in ("list", "verify", "clear"):
        result = samovar("cache", action, "--cache-dir", cache_dir, *wrong, check=False)
        assert result.returncode == 1 and "another cache key" in result.stderr
    assert contents_of(cache_dir) == before and is_warm(ask(serve_kept(), 1))


@pytest.mark.parametrize(("name", "cause"), [("full", "No space left"), ("read-only", "Read-only file system")])
@pytest.mark.parametrize("is_empty", [False, True])
def test_a_disk_that_takes_nothing_still_gives(name, cause, is_empty, serve_kept, serve_small, fault, cache_dir):
    if not is_empty:
        server = serve_kept()
        ask(server, 1)
        server.stop()
    before = contents_of(cache_dir)
    fault(name)
    server, cold = serve_kept(env=fault.env), serve_small()
    replies = [ask(server, seed) for seed in (1, 2)]
    assert [reply["choices"] for reply in replies] == [ask(cold, seed)["choices"] for seed in (1, 2)]
    await_disk(server)
    assert is_warm(replies[0]) != is_empty and cause in server.log and contents_of(cache_dir) == before
    assert is_empty or server.metric("disk_dropped_writes_total") > 0
    fault(None)
    ask(server, 2)
    server.stop()
    assert is_warm(ask(serve_kept(), 2))


def test_a_slow_disk_holds_up_no_request_and_its_queue_is_bounded(serve, tmp_path, fault, cache_dir):
    from support.checkpoints import save_tiny

    save_tiny("llama", tmp_path / "wide", num_attention_heads=8, num_key_value_heads=8, head_dim=256)
    flags = ["-t", 1, "-c", 512, "--cache-ram", 0, "-ctk", "f32", "-ctv", "f32", "--cache-dir", cache_dir]
    server = serve("-m", tmp_path / "wide", *flags, env=fault.env)
    fault("slow-writes")
    for seed in range(12):  # 10 MiB each
        ask(server, seed, 300, max_tokens=1)
    assert 60 << 20 <= server.metric("disk_queue_bytes") <= 64 << 20
    fault(None)
    await_disk(server)
    assert server.metric("disk_dropped_writes_total") > 0 and "being dropped" in server.log


def test_a_normal_stop_waits_for_pages_that_are_in_the_queue_already(serve_kept, fault):
    server = serve_kept(env=fault.env)
    fault("slow-writes")
    ask(server, 1)
    eventually(lambda: server.metric("disk_backlog") == 0 < server.metric("disk_queue_bytes"))
    server.process.terminate()
    eventually(lambda: "to take what is left" in server.log)
    time.sleep(0.3)  # long enough for a server that did not wait to drop its write queue
    fault(None)
    assert server.process.wait(PATIENCE) == 0
    assert is_warm(ask(serve_kept(), 1))


def test_others_are_served_while_a_restore_waits(serve_kept, fault, cold):
    server = serve_kept(env=fault.env)
    fault("slow-reads")
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(ask, server, 1)
        eventually(lambda: server.metric("requests_processing") == 1 or waiting.done())
        assert server.ask("/completion", {"prompt": "Quite another text", "n_predict": 20})["stop"]
        was_waiting = not waiting.done()
        fault(None)
        assert waiting.result()["choices"] == cold["choices"]
    assert (was_waiting and is_warm(waiting.result())) or "has not answered" in server.log


def test_a_disk_that_never_answers_is_given_up_and_cannot_keep_the_server_alive(serve_kept, fault, cold):
    server = serve_kept(env=fault.env)
    fault("slow-reads")
    assert ask(server, 1)["choices"] == cold["choices"] and "has not answered" in server.log
    eventually(lambda: ask(server, 1) and "served without the disk cache" in server.log)
    eventually(lambda: server.process.terminate() or server.process.poll() == 0)


def test_an_overwritten_model_leaves_nothing_under_the_old_ones_name(
    serve, serve_kept, serve_small, small_model, tmp_path, cache_dir
):
    model = shutil.copy(small_model(), tmp_path / "model.gguf")
    os.utime(model, (0, 0))
    server = serve("-m", model, "-t", 1, "-c", 1 << 17, "--no-repack", "--no-lookup", "--cache-dir", cache_dir)
    with server.send_and_hold("/completion", {"prompt": words(100, 1), "ignore_eos": True}):
        eventually(lambda: entries_in(cache_dir))
        with open(model, "r+b") as file:
            file.write(small_model(seed=2).read_bytes())
        eventually(lambda: "has been overwritten" in server.log)
    assert ask(server, 1)["choices"] == ask(serve_small(seed=2), 1)["choices"], "it is loaded anew"
    model.write_bytes(b"")
    server.chat(status=500)
    server.stop()
    assert ask(serve_kept(), 1)["choices"] == ask(serve_small(), 1)["choices"]


@pytest.mark.usefixtures("cold")
def test_clearing_takes_a_path_and_finishes_what_was_interrupted(samovar, small_model, cache_dir):
    (shelf,) = cache_dir.glob("*/*")
    shutil.copytree(shelf, shelf.with_name(".unfinished-0"))
    samovar("cache", "clear", "--cache-dir", cache_dir, "-m", small_model())
    assert not contents_of(cache_dir)


@pytest.mark.usefixtures("cold")
def test_a_process_without_a_size_keeps_that_of_a_larger_cache(serve_kept, cache_dir):
    large = entries_in(cache_dir)[0].with_name("0" * 108)
    with open(large, "wb") as file:
        file.truncate(50 << 30)  # a sparse file, which takes no disk space
    server = serve_kept()
    assert is_warm(ask(server, 1))
    eventually(lambda: "keeps its size of 50" in server.log)
    assert server.metric("disk_evictions_total") == 0
    large.unlink()


def test_saving_a_slot_says_if_its_state_was_not_stored(serve_kept, fault, tmp_path):
    server = serve_kept("--slot-save-path", tmp_path / "slots", "--audit-log", tmp_path / "audit", env=fault.env)
    fault("full")
    ask(server, 1)
    assert not server.ask("/slots/0?action=save", {"filename": "a"})["state_is_stored"]
    assert server.metric("disk_bytes") == 0 and audit_events(tmp_path / "audit", "drop")
    fault(None)
    assert server.ask("/slots/0?action=save", {"filename": "a"})["state_is_stored"]
    assert [line["kind"] for line in audit_events(tmp_path / "audit", "write")].count("slot") == 2
    assert audit_events(tmp_path / "audit")[-1]["action"] == "save"


@pytest.mark.parametrize("name", ["small", "few-inodes", "quota"])
def test_a_small_disk_keeps_room_and_the_newest_texts(name, serve_kept, fault, cache_dir):
    """The disk has room for 600 KiB or 60 files, which is about eight prompts."""
    fault(name)
    server = serve_kept(env=fault.env)
    for seed in range(20):
        ask(server, seed)
        await_disk(server)
        assert name != "small" or size_of(cache_dir) <= 0.95 * (600 << 10)
        assert name != "few-inodes" or len(entries_in(cache_dir)) <= 0.95 * 60
    assert server.metric("disk_dropped_writes_total") == 0 and "does not fill up" in server.log
    server.stop()
    server = serve_kept()
    assert [is_warm(ask(server, seed)) for seed in (0, 16, 17, 18, 19)] == [False, True, True, True, True]


def test_the_cache_gives_way_when_others_fill_its_disk(serve_kept, fault, cache_dir):
    fault("small")
    server = serve_kept(env=fault.env)
    for seed in range(6):
        ask(server, seed)
    await_disk(server)
    other = cache_dir / "another program's"
    other.write_bytes(bytes((600 << 10) - size_of(cache_dir)))
    ask(server, "late")
    server.stop()
    assert size_of(cache_dir) + other.stat().st_size <= 0.95 * (600 << 10)
    assert is_warm(ask(serve_kept(), "late"))


def test_entries_from_before_the_clock_was_set_back_are_replaced(serve_kept, cache_dir):
    server = serve_kept()
    ask(server, 1), ask(server, 2)
    server.stop()
    for path in entries_in(cache_dir):
        os.utime(path, (time.time() + 86400,) * 2)
    server = serve_kept("--cache-disk", f"{size_of(cache_dir) >> 10}K")
    ask(server, 3)
    server.stop()
    assert is_warm(ask(serve_kept(), 3))


@pytest.mark.parametrize("error", ["EIO", "EMFILE", "ENOMEM", "EACCES"])
def test_what_cannot_be_read_is_not_taken_for_damaged(error, serve_kept, samovar, fault, cache_dir, cold):
    before = set(contents_of(cache_dir))
    fault(error)
    server = serve_kept(env=fault.env)
    assert ask(server, 1)["choices"] == cold["choices"]
    server.stop()
    assert "discarded" not in server.log and "Cannot open" in server.log
    for action in (["verify"], ["clear", "--tenant", "another"], ["clear", "--model", "another"]):
        result = samovar("cache", *action, "--cache-dir", cache_dir, env=fault.env, check=False)
        assert result.returncode == 1 and "Cannot open" in result.stderr
    assert before <= set(contents_of(cache_dir)) and is_warm(ask(serve_kept(), 1))


def test_a_request_touches_no_more_files_among_many_conversations(serve_kept, fault, cache_dir):
    def calls_of_a_request_among(first, count):
        for start in range(first, count, 100):
            prompts = [words(30, seed) for seed in range(start, start + 100)]
            server.ask("/v1/completions", {"prompt": prompts, "max_tokens": 0})
            await_disk(server)
        fault("counted")
        counts = []
        for seed in range(5):  # the median is taken, since a folder is still listed now and then
            calls.write_text("")
            server.ask("/v1/completions", {"prompt": words(30, f"{count} {seed}"), "max_tokens": 0})
            await_disk(server)
            counts.append(calls.stat().st_size)
        fault(None)
        return statistics.median(counts)

    server, calls = serve_kept(env=fault.env), cache_dir.with_suffix(".calls")
    among_few = calls_of_a_request_among(0, 200)
    assert 0 < calls_of_a_request_among(200, 1000) < 1.25 * among_few
