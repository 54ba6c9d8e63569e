"""What is fetched, in which order, and what happens when the hub, the network or the disk fails."""

import contextlib
import os
import pty
import re
import socket
import ssl
import subprocess
import threading
import time
from pathlib import Path

import pytest
from hub.mock_hub import MockHub, checksum
from hub.tiny_models import WEIGHT_BYTES, files_in, folder, gguf
from support.serving import PATIENCE, eventually

FILE = "m-Q4_K_M.gguf"
MODEL = gguf()
BLOB = checksum(FILE, MODEL)
FIRST_HEAD = 65536
SECRET = "hf_madeUpForTests"


@pytest.fixture(autouse=True)
def one_model(hub):
    hub.publish("o/r", {FILE: MODEL})


def break_off(handler, body):
    handler.wfile.write(body)
    handler.record.sent = len(body)
    handler.close_connection = True


def write_partial(client, content):
    partial = client.cache / f"models--o--r/blobs/{BLOB}.incomplete"
    partial.parent.mkdir(parents=True)
    partial.write_bytes(content)
    return partial


@pytest.mark.parametrize("sharded", [False, True])
@pytest.mark.parametrize("redirects", [False, True])
def test_safetensors_come_without_other_copies_and_each_byte_once(hub, client, sharded, redirects):
    wanted = folder(sharded=sharded)
    others = ["pytorch_model.bin", "consolidated.safetensors", "onnx/model.onnx", "original/config.json"]
    commit = hub.publish("o/r", wanted | dict.fromkeys(others, b"unwanted"))
    hub.redirects, hub.page_size = redirects, 3
    snapshot = Path(client("pull", "o/r"))
    assert snapshot == client.cache / "models--o--r/snapshots" / commit
    assert files_in(snapshot) == wanted
    assert hub.bytes_sent() == sum(map(len, wanted.values()))
    assert f"Checked {2 if sharded else 1} tensors" in client.log


def test_an_embedding_model_comes_with_its_pooling(hub, client):
    wanted = folder() | {"modules.json": b"[]", "1_Pooling/config.json": b'{"pooling_mode": "cls"}'}
    hub.publish("o/r", wanted)
    assert files_in(Path(client("pull", "o/r"))) == wanted
    assert client.states() == {"o/r": "ready"}


@pytest.mark.parametrize("honours_ranges", [True, False])
def test_a_split_model_in_a_subfolder_with_a_long_header(hub, client, honours_ranges):
    names = [f"UD-Q2_K_XL/é m+#-UD-Q2_K_XL-0000{number}-of-00002.gguf" for number in (1, 2)]
    wanted = {name: gguf(shard=index, shards=2, padding=300_000) for index, name in enumerate(names)}
    hub.publish("o/r", wanted | {FILE: MODEL, "mmproj-UD-Q2_K_XL.gguf": b"projector"})
    hub.honours_ranges = honours_ranges
    path = Path(client("find", "o/r:ud-q2_k_xl"))
    assert str(path).endswith(names[0])
    assert files_in(path.parent.parent) == wanted
    assert "Checked 2 tensors" in client.log


def test_the_only_model_is_used_with_a_notice_and_found_again(hub, client):
    hub.publish("o/r", {"m-Q8_0.gguf": MODEL})
    path = client("find", "o/r")
    assert "no Q4_K_M; using m-Q8_0.gguf" in client.log
    hub.requests.clear()
    assert (client("find", "o/r"), hub.requests) == (path, [])


@pytest.mark.parametrize(
    ("files", "name", "message"),
    [
        ({FILE: gguf(family="mamba")}, "o/r", "mamba family"),
        (folder(family="t5"), "o/r", "t5 family"),
        (folder(), "o/r:Q4_0", "--quant"),
        ({name: content for name, content in folder().items() if name != "tokenizer.json"}, "o/r", "tokenizer.json"),
        ({"m-Q6_K.gguf": MODEL, "m-F16.gguf": MODEL}, "o/r", "one of: F16, Q6_K"),
        ({FILE: MODEL}, "o/r@v9", "HTTP 404 for o/r@v9: it does not exist"),
        ({"m-00001-of-00002.gguf": gguf(shards=2)}, "o/r", "lacks m-00002-of-00002.gguf"),
        ({FILE: MODEL[:-1]}, "o/r", "incomplete"),
        ({FILE: b""}, "o/r", "empty"),
        ({FILE: MODEL}, "o/absent", "HTTP 404 for o/absent: it does not exist"),
    ],
)
def test_a_refused_model_costs_only_its_header(hub, client, files, name, message):
    hub.publish("o/r", files)
    assert message in client.error("find", name)
    assert hub.bytes_sent() < 2 * FIRST_HEAD
    assert not client.cache.exists()


def test_disk_space_is_checked_before_the_weights(hub, client):
    hub.edit_entry = lambda entry: entry.update(size=1 << 46)
    assert re.search(r"needs 65536.00 GiB of disk space, but .* has .* free", client.error("pull", "o/r"))
    assert hub.bytes_sent() == FIRST_HEAD


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="this system has no /dev/full")
def test_a_full_disk_is_named(client):
    partial = write_partial(client, b"")
    partial.unlink()
    partial.symlink_to("/dev/full")
    assert "The disk is full" in client.error("pull", "o/r")
    assert BLOB not in client.blobs()


def test_dropped_connections_resume_for_as_long_as_they_make_progress(hub, client):
    hub.send = lambda handler, path, start, body: break_off(handler, body[:150_000])
    assert Path(client("pull", "o/r")).read_bytes() == MODEL
    assert hub.bytes_sent() == len(MODEL)
    assert client.log.count("Trying again") == 6


def test_a_stalled_connection_is_replaced(hub, client):
    stalled, over = threading.Event(), threading.Event()

    def send(handler, path, start, body):
        handler.wfile.write(body[:1000] if start == FIRST_HEAD else body)
        if start == FIRST_HEAD:
            stalled.set()
            over.wait()

    def pull_as_far_as_the_stall():
        """Repeated on a slow machine: a hub whose very first response takes a second counts as unreachable."""
        with client.start("pull", "o/r", HF_HUB_DOWNLOAD_TIMEOUT=1) as process:
            try:
                path, log = process.communicate(timeout=PATIENCE)
            finally:
                process.kill()
        assert stalled.is_set() or "Cannot download" in log
        return stalled.is_set() and (path.strip(), log)

    hub.send = send
    path, log = eventually(pull_as_far_as_the_stall)
    over.set()
    assert "silent for longer" in log
    assert Path(path).read_bytes() == MODEL


def test_a_busy_hub_is_asked_again(hub, client):
    statuses = [503, 429]
    hub.intercept = lambda handler: bool(statuses) and not handler.reply(statuses.pop(), headers={"Retry-After": 0})
    assert Path(client("pull", "o/r")).read_bytes() == MODEL


@pytest.mark.parametrize("headers", [{"RateLimit": '"api";r=0;t=1'}, {"Retry-After": 2}], ids=repr)
def test_a_rate_limit_is_waited_out(hub, client, headers):
    ends = []

    def limit(handler):
        ends.append(time.monotonic() + 1)
        return time.monotonic() < ends[0] and not handler.reply(429, headers=headers)

    hub.intercept = limit
    assert Path(client("pull", "o/r")).read_bytes() == MODEL
    assert client.log.count("Trying again") == 1
    assert re.search("rate limit.* in 2 s. Set HF_TOKEN", client.log)


@pytest.mark.parametrize(
    "headers", [{"RateLimit": '"api"; r=0; t=3600'}, {"Retry-After": "Fri, 01 Jan 2100 00:00:00 GMT"}, {}], ids=repr
)
def test_a_lasting_rate_limit_is_not_blamed_on_the_network(hub, client, headers):
    hub.intercept = lambda handler: not handler.reply(429, headers=headers)
    error = client.error("pull", "o/r")
    assert "rate limit" in error and "Set HF_TOKEN" in error and "network" not in error
    assert len(hub.requests) == (1 if headers else 5)


def test_additional_templates_come_too_and_a_copy_without_them_still_starts(hub, client):
    template = "additional_chat_templates/tool_use.jinja"
    hub.publish("o/r", folder() | {template: b"tools"})
    snapshot = Path(client("find", "o/r"))
    assert (snapshot / template).read_bytes() == b"tools"
    (snapshot / template).unlink()
    assert client("find", "o/r", HF_HUB_OFFLINE=1) == str(snapshot)
    assert f"lacks {template}. Get it with 'samovar pull o/r'" in client.log
    client("pull", "o/r")
    assert (snapshot / template).read_bytes() == b"tools"


def test_a_failed_update_leaves_the_older_revision_and_resumes_later(hub, client):
    old = client("pull", "o/r")
    newer = gguf(seed=1)
    commit = hub.publish("o/r", {FILE: newer})
    whole, hub.send = hub.send, lambda handler, path, start, body: break_off(handler, body[: 500_000 - start])
    assert "goes on where it stopped" in client.error("pull", "o/r")
    assert client.blobs() == {BLOB, checksum(FILE, newer) + ".incomplete"}
    assert (client.cache / "models--o--r/refs/main").read_text() != commit
    assert client("find", "o/r", HF_HUB_OFFLINE=1) == old

    hub.send = whole
    hub.requests.clear()
    assert Path(client("pull", "o/r")).read_bytes() == newer
    assert hub.bytes_sent() == FIRST_HEAD + len(newer) - 500_000
    assert commit in client("find", "o/r", HF_HUB_OFFLINE=1)


@pytest.mark.parametrize("honours_ranges", [True, False])
@pytest.mark.parametrize("partial", [MODEL[:10], MODEL[:300_000], MODEL, MODEL + b"x", bytes(300_000)], ids=len)
def test_any_partial_file_is_resumed_or_replaced(hub, client, partial, honours_ranges):
    write_partial(client, partial)
    hub.honours_ranges = honours_ranges
    assert Path(client("pull", "o/r")).read_bytes() == MODEL
    assert ("was damaged" in client.log) == (not MODEL.startswith(partial))
    assert client.blobs() == {BLOB}


@pytest.mark.parametrize(("victim", "algorithm"), [("model.safetensors", "SHA-256"), ("tokenizer.json", "SHA-1")])
def test_altered_bytes_never_enter_the_cache(hub, client, victim, algorithm):
    files = folder()
    hub.publish("o/r", files)
    hub.send = lambda handler, path, start, body: handler.wfile.write(body[:-1] + b"?" if path == victim else body)
    assert f"{victim} from o/r does not match its {algorithm}" in client.error("pull", "o/r")
    assert not any(blob.startswith(checksum(victim, files[victim])) for blob in client.blobs())
    assert "offline" in client.error("find", "o/r", HF_HUB_OFFLINE=1)


@pytest.mark.parametrize(("command", "damaged"), [("pull", bytes(len(MODEL))), ("find", MODEL[:-5])], ids=len)
def test_a_damaged_copy_is_replaced_and_an_intact_one_kept(hub, client, command, damaged):
    Path(client("pull", "o/r")).write_bytes(damaged)
    assert client.states() == {"o/r:Q4_K_M": "incomplete"}
    assert Path(client(command, "o/r")).read_bytes() == MODEL
    assert "damaged" in client.log
    hub.requests.clear()
    client("pull", "o/r")
    assert hub.bytes_sent() == 0


def test_a_second_process_waits_and_takes_over_from_a_killed_one(hub, client):
    held, over = threading.Event(), threading.Event()

    def send(handler, path, start, body):
        if start == FIRST_HEAD and not held.is_set():
            held.set()
            over.wait()
        handler.wfile.write(body)

    hub.send = send
    with client.start("pull", "o/r", HF_HUB_DOWNLOAD_TIMEOUT=PATIENCE) as first:
        assert held.wait(PATIENCE)
        with client.start("pull", "o/r") as second, client.start("pull", "o/r") as third:
            waited = [any("Waiting for another" in line for line in process.stderr) for process in (second, third)]
            states = client.states()
            first.kill()
            over.set()
            paths = {process.communicate()[0].strip() for process in (second, third)}
    assert (waited, states) == ([True, True], {"o/r:Q4_K_M": "incomplete"})
    assert [Path(path).read_bytes() for path in paths] == [MODEL]
    assert sum(request.sent > FIRST_HEAD for request in hub.requests) == 2


@pytest.mark.parametrize("redirects", [False, True])
def test_a_gated_model_needs_a_token_that_stays_on_the_hub(hub, client, redirects):
    hub.token, hub.redirects = SECRET, redirects
    hub.edit_entry = lambda entry: entry["lfs"].update(oid="*" * 64)
    assert re.search("HTTP 401 .* gated.* set HF_TOKEN", client.error("pull", "o/r"))
    assert re.search("HTTP 403 .* gated.*HF_TOKEN", client.error("pull", "o/r", HF_TOKEN=SECRET + "2"))
    assert SECRET not in client.log
    path = client("pull", "o/r", HF_TOKEN=SECRET)
    assert client.blobs() == {BLOB}
    on_cdn = [request.headers["Authorization"] for request in hub.requests if request.server == "cdn"]
    assert on_cdn == ([None, None] if redirects else [])
    assert client("find", "o/r", HF_HUB_OFFLINE=1) == path


def test_the_token_file_is_read_and_a_broken_token_is_not_shown(hub, client):
    hub.token = SECRET
    client.cache.mkdir(parents=True)
    (client.cache.parent / "token").write_bytes(f"\ufeff{SECRET}\r\n".encode())
    assert Path(client("pull", "o/r")).read_bytes() == MODEL
    assert "token" in client.error("pull", "o/r", HF_TOKEN=f"{SECRET}\nsecond line")
    assert SECRET not in client.log


@pytest.mark.parametrize(
    "change",
    [{"path": path} for path in ("../up.gguf", "a/../../up.gguf", "a//b.gguf", "a\0.gguf", "")]
    + [{"lfs": {"oid": "../" + "a" * 61}}, {"oid": "../x"}, {"size": 1 << 63}, {"size": -1}],
    ids=repr,
)
def test_a_bad_listing_writes_nothing(hub, client, change):
    hub.edit_entry = lambda entry: entry.update(change)
    assert "HF_ENDPOINT" in client.error("pull", "o/r")
    assert list(client.home.iterdir()) == []


@pytest.mark.parametrize(
    ("status", "body", "headers", "message"),
    [
        (200, b'{"sha": "../../up"}', {}, "did not answer with a commit"),
        (200, b"<html>Sign in to the network</html>", {}, "did not answer with a commit"),
        (302, b"", {"Location": "/again"}, "redirects more than"),
        (401, b"", {}, "private, gated or does not exist"),
    ],
)
def test_unexpected_responses_are_explained(hub, client, status, body, headers, message):
    hub.intercept = lambda handler: not handler.reply(status, body, headers)
    assert message in client.error("pull", "o/r")


def test_without_a_network_a_cached_model_is_used(hub, client):
    hub.publish("o/r", {FILE: MODEL, "m-Q8_0.gguf": gguf(1)})
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        nowhere = f"http://user:{SECRET}@127.0.0.1:{closed.getsockname()[1]}"
        assert "Check the network" in client.error("find", "o/r", HF_ENDPOINT=nowhere)
        assert SECRET not in client.log
        assert "proxy" in client.error("find", "o/r", http_proxy=nowhere + "x")
        assert SECRET not in client.log
        path = client("pull", "o/r:Q8_0")
        assert "The cache has o/r:Q8_0." in client.error("find", "o/r:Q4_K_M", HF_ENDPOINT=nowhere)
        assert client("find", "o/r", HF_ENDPOINT=nowhere) == path
        assert "using the cached o/r:Q8_0" in client.log
    assert client("find", "o/r").endswith(FILE)


@pytest.mark.parametrize("variable", ["http_proxy", "HTTP_PROXY", "ALL_PROXY"])
def test_proxies_are_used_unless_excepted(hub, client, variable):
    assert Path(client("pull", "o/r", **{variable: hub.proxy.url})).read_bytes() == MODEL
    assert {request.server for request in hub.requests} == {"proxy"}
    hub.requests.clear()
    client("pull", "o/r", NO_PROXY="127.0.0.1", **{variable: hub.proxy.url})
    assert {request.server for request in hub.requests} == {"hub"}


def test_https_needs_a_known_authority_and_is_never_downgraded(client, tmp_path):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    request = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=hub -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*request.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    with contextlib.closing(MockHub(tls)) as secure:
        secure.publish("o/r", {FILE: MODEL})
        client.environment["HF_ENDPOINT"] = secure.url + "/"
        assert "Cannot verify the certificate" in client.error("pull", "o/r")
        assert "not HTTPS" in client.error("pull", "o/r", CURL_CA_BUNDLE=certificate)
        secure.redirects = False
        path = client("pull", "o/r", SSL_CERT_FILE=certificate, HTTPS_PROXY=secure.proxy.url)
        assert Path(path).read_bytes() == MODEL
        assert "CONNECT" in {request.method for request in secure.requests}


@pytest.mark.parametrize(("terminal", "pause"), [(True, 0.6), (False, 2.1)])
def test_a_slow_download_shows_its_progress(hub, client, terminal, pause):
    def send(handler, path, start, body):
        handler.wfile.write(body[: WEIGHT_BYTES // 2])
        time.sleep(pause if start else 0)
        handler.wfile.write(body[WEIGHT_BYTES // 2 :])

    hub.send = send
    reader, writer = pty.openpty() if terminal else os.pipe()
    shown = b""
    with client.start("pull", "o/r", stderr=writer), contextlib.suppress(OSError):  # a closed terminal is an error
        os.close(writer)
        while piece := os.read(reader, 4096):
            shown += piece
    os.close(reader)
    start = rf"\r{FILE} \[=+ +\]" if terminal else rf"\n{FILE}:"
    assert re.search(start + r" \d+% of 1.0 MiB, [\d.]+ .iB/s, \w+ left", shown.decode())
    assert re.search(r"100% of 1.0 MiB.*\n$", shown.decode())
    assert (b"\x1b" in shown) == terminal
