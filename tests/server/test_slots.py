"""llama-server's saved slots, and compatibility with the files that earlier releases stored."""

import re
import shutil
from pathlib import Path

import pytest
from support.disk_cache import FAMILIES, ask, contents_of, from_disk, is_warm
from support.serving import bearing, computed, words


def act(server, action, name="saved.bin", slot=0, headers=None, status=200):
    return server.ask(f"/slots/{slot}?action={action}", {"filename": name}, headers, status)


def complete(server, prompt, **fields):
    fields |= {"prompt": prompt, "n_predict": 8, "temperature": 0, "n_probs": 9, "ignore_eos": True}
    return server.ask("/completion", fields)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("lacks_state", [False, True])
def test_a_restored_slot_is_reused_as_far_as_it_says(family, lacks_state, serve_small, tmp_path):
    flags = ["--slot-save-path", tmp_path / "slots"]
    server = serve_small(*flags, family=family)
    prompt = server.ask("/tokenize", {"content": words(500, 1)})["tokens"]
    first = complete(server, prompt, id_slot=3, return_tokens=True)
    complete(server, "Another slot's text")
    assert first["id_slot"] == 3 and not contents_of(tmp_path / "slots"), "only saving writes"
    saved = act(server, "save", slot=3)
    assert saved["n_saved"] == len(prompt) + 7 and saved["n_written"] > 10_000 and saved["timings"]["save_ms"] > 0
    server.kill()
    if lacks_state:
        shutil.rmtree(tmp_path / "slots/.cache")

    server = serve_small(*flags, family=family)
    restored = act(server, "restore", slot=1)
    assert restored["n_restored"] == saved["n_saved"]
    assert restored["n_computed"] > 400 if lacks_state else restored["n_computed"] <= 8
    longer = prompt + first["tokens"] + prompt[:20]
    later = complete(server, longer)
    assert later["timings"]["cache_n"] >= restored["n_restored"] and later["timings"]["prompt_n"] <= 21
    assert later["completion_probabilities"] == complete(server, longer, cache_salt="cold")["completion_probabilities"]
    assert complete(server, prompt)["timings"]["prompt_n"] == 1


@pytest.mark.parametrize("family", FAMILIES)
def test_an_erased_chat_is_computed_again_unless_it_is_restored(family, serve_small, tmp_path):
    server = serve_small("--slot-save-path", tmp_path, family=family)
    cold = ask(server, 1)
    count = act(server, "save")["n_saved"]
    assert server.ask("/slots/0?action=erase", b"") == {"id_slot": 0, "n_erased": count}
    assert computed(ask(server, 1)) == computed(cold)
    act(server, "erase"), act(server, "restore")
    again = ask(server, 1)
    assert computed(again) == 1 and again["choices"] == cold["choices"]


def test_a_slot_is_cut_to_a_smaller_context_and_refused_by_another_vocabulary(serve_small, tmp_path):
    server = serve_small("--slot-save-path", tmp_path)
    ask(server, 1)
    act(server, "save")
    assert act(serve_small("--slot-save-path", tmp_path, "-c", 256), "restore")["n_restored"] == 255
    other = serve_small("--slot-save-path", tmp_path, family="qwen35")
    assert "vocabulary" in act(other, "restore", status=400)["error"]["message"]


def test_a_slot_counts_in_the_memory_for_requests(serve_scripted, tmp_path):
    flags = ["--slot-save-path", tmp_path, "-c", 40_000]
    server = serve_scripted(*flags)
    server.ask("/completion", {"prompt": "a" * 32_000, "n_predict": 1})
    act(server, "save")
    server.stop()
    server = serve_scripted(*flags, "--request-memory", 8)
    assert "--request-memory" in act(server, "restore", status=413)["error"]["message"]
    server.ask("/completion", {"prompt": "a" * 32_000, "n_predict": 1})
    assert act(server, "erase")["n_erased"] >= 32_000


def test_no_file_but_the_tenants_own_is_read_or_replaced(serve_small, key_file, tmp_path):
    server = serve_small("--slot-save-path", tmp_path, "--api-key-file", key_file)
    ann, bob, eve = map(bearing, ("sk-ann", "sk-bob", "sk-eve"))
    ask(server, 1, headers=ann)
    assert act(server, "save", "eve.bin", headers=eve)["n_saved"] == 0
    act(server, "save", headers=ann), act(server, "save", headers=bob), act(server, "restore", headers=bob)
    (tmp_path / "folder").mkdir()
    before = {name: (tmp_path / name).read_bytes() for name in ("saved.bin", "keys")}
    act(server, "restore", headers=eve, status=400)
    for name in ("saved.bin", "keys", "folder"):
        act(server, "save", name, headers=eve, status=409)
    for name in ("", "..", "../a", "/a", "a/b", "a\\b", ".cache", "a\0b", "a" * 300, 5):
        act(server, "save", name, headers=ann, status=400), act(server, "restore", name, headers=ann, status=400)
    assert before == {name: (tmp_path / name).read_bytes() for name in before}
    assert words(400, 1)[:8].encode() not in before["saved.bin"]


def test_mistakes_are_explained(serve_small, tmp_path):
    def problem(*words, **fields):
        return act(server, *words, **{"status": 400} | fields)["error"]["message"]

    server = serve_small()
    assert "--slot-save-path" in problem("save", status=501)
    server = serve_small("--slot-save-path", tmp_path, "-np", 2)
    assert "action=" in problem("load") and "No slot" in problem("restore")
    assert all("from 0 to 1" in problem("save", slot=slot) for slot in (2, -1, "one"))
    (tmp_path / "saved.bin").write_bytes(b"qsgg" + bytes(99))
    assert "llama-server" in problem("restore")
    act(server, "save")
    (tmp_path / "saved.bin").write_bytes((tmp_path / "saved.bin").read_bytes()[:-1])
    assert "damaged" in problem("restore")


@pytest.mark.parametrize("stored", sorted((Path(__file__).parent / "stored").iterdir()), ids=lambda path: path.name)
def test_what_a_release_stored_still_opens(stored, serve_small, samovar, tmp_path):
    """Each folder has the disk cache of ask(server, 1, 100) on x86-64's portable kernels, and a slot saved after it."""
    folder = shutil.copytree(stored, tmp_path / "stored")
    place = ["--cache-dir", folder / "cache", "--cache-key-file", folder / "key"]
    assert samovar("cache", "verify", *place).stdout == "2 entries are sound.\n"
    assert "dense-1.gguf" in samovar("cache", "list", *place).stdout

    portable = {"SAMOVAR_ISA": "portable"}
    server = serve_small(*place, "--slot-save-path", folder, env=portable)
    reply = ask(server, 1, 100)
    assert reply["choices"] == ask(serve_small(env=portable), 1, 100)["choices"]
    assert is_warm(reply) or (from_disk(reply) == 0 and re.search("differ in (arithmetic|device)", server.log))
    assert act(server, "restore")["n_restored"] == reply["usage"]["total_tokens"] - 1
    server.stop()
    samovar("cache", "clear", *place)
    assert not contents_of(folder / "cache")
