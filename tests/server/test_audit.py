import hashlib
import shutil

from support.disk_cache import ask, audit_events, await_disk, contents_of, entries_in, from_disk
from support.serving import CHAT, HELLO, bearing, eventually, words


def test_requests_are_recorded_without_their_content(serve_small, small_model, key_file, tmp_path):
    audit = tmp_path / "audit.jsonl"
    server = serve_small("--audit-log", audit, "--api-key-file", key_file, "-c", 1 << 17)
    reply = ask(server, 1, headers=bearing("sk-ann"))
    server.chat(headers=bearing("sk-wrong"), status=401)
    server.chat(headers=bearing("sk-eve"), temperature="secret", status=400)
    server.ask("/secret?secret", headers=bearing("sk-eve"), status=404)
    server.stream(CHAT, {"messages": HELLO, "max_tokens": 3, "ignore_eos": True}, bearing("sk-bob"))
    with server.open(CHAT, {"messages": HELLO, "ignore_eos": True, "stream": True}, bearing("sk-bob")) as response:
        response.readline()
    eventually(lambda: len(audit_events(audit)) == 7)

    start, served, refused, *others = audit_events(audit)
    assert (start["event"], start["sha256"]) == ("start", hashlib.sha256(small_model().read_bytes()).hexdigest())
    counts = {"prompt_tokens": reply["usage"]["prompt_tokens"], "cached_tokens": 0, "generated_tokens": 6}
    assert served.items() >= ({"key": "ann", "tenant": "lab", "status": 200, "model": "dense-1.gguf"} | counts).items()
    assert (refused["event"], refused["reason"]) == ("failed authentication", "unknown key")
    assert [(line["key"], line["status"]) for line in others] == [
        ("eve", 400),
        ("eve", 404),
        ("bob", 200),
        ("bob", 499),
    ]
    assert not any(text in audit.read_text() for text in ("sk-", "secret", "Hello", words(400, 1)[:12]))
    assert audit.stat().st_mode & 0o077 == 0


def test_every_use_of_the_disk_is_recorded(serve_kept, samovar, cache_dir, tmp_path):
    audit = tmp_path / "audit.jsonl"
    server = serve_kept("--audit-log", audit)
    ask(server, 1)
    server.stop()
    assert len(audit_events(audit, "write")) == len(entries_in(cache_dir)) > 0
    server = serve_kept("--audit-log", audit, "--cache-disk", "100K")
    assert from_disk(ask(server, 1)) == audit_events(audit, "restore")[0]["tokens"] > 0
    ask(server, 2)
    server.stop()
    assert audit_events(audit, "evict")[0]["reason"] == "size"
    count = len(entries_in(cache_dir))
    samovar("cache", "clear", "--cache-dir", cache_dir, "--audit-log", audit)
    assert [line["entries"] for line in audit_events(audit, "clear")] == [count]


def test_a_rotated_log_is_begun_anew(serve_small, tmp_path):
    server = serve_small("--audit-log", tmp_path / "audit")
    (tmp_path / "audit").rename(tmp_path / "audit.1")
    server.chat()
    assert len(audit_events(tmp_path / "audit")) == len(audit_events(tmp_path / "audit.1")) == 1


def test_without_its_log_nothing_more_goes_to_disk(serve_kept, cache_dir, tmp_path):
    (tmp_path / "logs").mkdir()
    server = serve_kept("--audit-log", tmp_path / "logs/audit", "--slot-save-path", tmp_path / "slots")
    ask(server, 1)
    await_disk(server)
    assert server.ask("/health") == {"status": "ok"}
    before = contents_of(cache_dir)
    shutil.rmtree(tmp_path / "logs")
    assert ask(server, 2)["choices"]
    assert server.ask("/health")["status"] == "degraded" and "audit log" in server.ask("/health")["reason"]
    server.ask("/slots/0?action=save", {"filename": "a"}, status=503)
    server.stop()
    assert contents_of(cache_dir) == before and not contents_of(tmp_path / "slots")


def test_other_weights_are_refused(serve_small, samovar, small_model, tmp_path):
    digest = hashlib.sha256(small_model().read_bytes()).hexdigest()
    assert serve_small("--model-sha256", digest.upper()).chat()["choices"]
    flags = ["-m", small_model(seed=2), "-c", 512, "--model-sha256", digest, "--audit-log", tmp_path / "audit"]
    for command in (["serve", "--port", 0], ["run", "-p", "a"], ["chat"]):
        result = samovar(*command, *flags, check=False)
        assert result.returncode == 1 and f"asks for {digest}" in result.stderr
    assert [line["event"] for line in audit_events(tmp_path / "audit")] == ["refused weights"] * 3
    drafted = ["-m", small_model(), "-md", small_model(seed=2), "-c", 512, "--model-sha256", digest]
    assert "draft model dense-2" in samovar("run", "-p", "a", *drafted, check=False).stderr
