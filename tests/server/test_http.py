"""The HTTP layer: access checks, limits, heartbeats and shutdown."""

import contextlib
import http.client
import json
import signal
import ssl
import subprocess

import pytest
from support.serving import CHAT, HELLO, PATIENCE, events_of, eventually

ENDLESS = {"prompt": "a", "temperature": 0, "stream": True}
WORDY = ENDLESS | {"n_probs": 100}  # 6 kB for each token
DIALECTS = {CHAT: {"messages": HELLO}, "/v1/messages": {"messages": HELLO}, "/v1/responses": {"input": "Hi"}}


def status_on(client):
    response = http.client.HTTPResponse(client)
    response.begin()
    assert json.loads(response.read())
    return response.status


def in_time(exchange):
    """Retries `exchange` on a server with short timeouts, which hangs up if this process stalls at a bad moment."""

    def attempt():
        with contextlib.suppress(ConnectionError):
            return exchange()

    return eventually(attempt)


def test_it_listens_on_loopback_and_warns_when_exposed_without_keys(server, serve_scripted):
    assert server.url.startswith("http://127.0.0.1:") and "warning" not in server.log
    assert "Anyone who can reach" in serve_scripted("--host", "0.0.0.0").log
    assert "warning" not in serve_scripted("--host", "0.0.0.0", "--api-key", "k").log


def test_only_health_needs_no_key(serve_scripted):
    server = serve_scripted("--api-key", "k")
    server.ask("/health")
    for path in ("/props", "/slots", "/metrics", "/v1/models", "/nothing"):
        assert (
            server.ask(path, headers={"Authorization": "Bearer kk"}, status=401)["error"]["type"]
            == "authentication_error"
        )
    assert server.ask("/v1/messages", {}, status=401)["type"] == "error"


def test_other_origins_and_hosts_are_refused_with_the_flag_that_allows_them(server, serve_scripted):
    for origin in ("https://example.org", "null", "http://localhost:1"):
        assert "--cors-origins" in server.chat(headers={"Origin": origin}, status=403)["error"]["message"]
    for host in ("example.org:80", "localhost.example.org", "127.0.0.1.example.org"):
        assert "--allow-host" in server.chat(headers={"Host": host}, status=403)["error"]["message"]
    for headers in ({"Origin": server.url}, {"Host": "localhost:1"}, {"Host": "[::1]:1"}):
        server.chat(headers=headers)

    allowing = serve_scripted(
        "--cors-origins", "https://example.org", "--allow-host", "box.example.org", "--api-key", "k"
    )
    asking = {
        "Origin": "https://example.org",
        "Host": "box.example.org:1",
        "Access-Control-Request-Headers": "x-api-key",
    }
    with allowing.open(CHAT, headers=asking, method="OPTIONS") as response:
        assert response.status == 200 and response.headers["Access-Control-Allow-Headers"] == "x-api-key"
        assert response.headers["Access-Control-Allow-Origin"] == "https://example.org"
    allowing.chat(headers={"Origin": "https://example.org.example.com"}, status=403)


def test_tls(serve_scripted, tmp_path):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    made = ["-newkey", "rsa:2048", "-nodes", "-keyout", key, "-out", certificate, "-subj", "/CN=localhost"]
    subprocess.run(["openssl", "req", "-x509", *made], check=True, capture_output=True)
    server = serve_scripted("--ssl-key-file", key, "--ssl-cert-file", certificate)
    with pytest.raises((http.client.HTTPException, ConnectionError)):
        server.ask("/health")
    connection = http.client.HTTPSConnection(
        "localhost", server.port, context=ssl.create_default_context(cafile=certificate)
    )
    for _ in range(2):
        connection.request("POST", "/completion", json.dumps(ENDLESS | {"n_predict": 2000, "user": "u" * 100_000}))
        assert "".join(event["content"] for event in events_of(connection.getresponse())) == "x" * 2000


@pytest.mark.parametrize(
    ("request_bytes", "status"),
    [
        (b"GET /nothing HTTP/1.1\r\n\r\n", 404),
        (b"GET /completion HTTP/1.1\r\n\r\n", 405),
        (b"nonsense\r\n\r\n", 400),
        (b"GET /health HTTP/1.1\r\nA: " + b"a" * 100_000, 431),
        (b"POST /tokenize HTTP/1.1\r\nContent-Length: 99999999999\r\n\r\n", 413),
        (b"POST /tokenize HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\nFFFFFFFF\r\n", 413),
        (b"POST /tokenize HTTP/1.1\r\nContent-Length: 2\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n", 400),
        (b"POST /tokenize HTTP/1.1\r\nTransfer-Encoding: gzip\r\nContent-Length: 2\r\n\r\n{}", 400),
        (b"POST /tokenize HTTP/1.1\r\nContent-Encoding: gzip\r\nContent-Length: 2\r\n\r\n{}", 415),
        (b"POST /tokenize HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n1\r\n{\r\n1\r\n}\r\n0\r\n\r\n", 200),
        (b"POST /tokenize HTTP/1.1\r\nExpect: 100-continue\r\nContent-Length: 2\r\n\r\n{}", 200),
        (b"GET /health HTTP/1.0\r\n\r\n", 200),
    ],
    ids=lambda value: str(value)[:60],
)
def test_odd_http(server, request_bytes, status):
    with server.connect(request_bytes) as client:
        assert status_on(client) == status


def test_bodies_beyond_the_limits_are_refused(server, serve_scripted):
    many_keys = json.dumps({str(number): 0 for number in range(100_000)}).encode()
    for body, cause in (
        (b"[" * 100_000, "nests"),
        (many_keys, "keys"),
        (b"{", "not valid JSON"),
        (b"", "not valid JSON"),
    ):
        assert cause in server.ask(CHAT, body, status=400)["error"]["message"]
    strict = serve_scripted("--max-body", 1)
    assert "--max-body" in in_time(lambda: strict.ask(CHAT, b" " * 5_000_000, status=413))["error"]["message"]


def test_requests_sent_ahead_are_answered_in_order(server):
    with server.send_and_hold("/completion", {"prompt": "a", "n_predict": 500}) as client:
        client.sendall(b"GET /health HTTP/1.1\r\nConnection: close\r\n\r\n")
        first, second = client.makefile("rb").read().split(b"HTTP/1.1 200 OK")[1:]
    assert b"tokens_predicted" in first and second.endswith(b'{"status":"ok"}')


@pytest.mark.parametrize(
    ("start", "rest"),
    [(b"GET /hea", b"lth HTTP/1.1\r\n\r\n"), (b"POST /tokenize HTTP/1.1\r\nContent-Length: 2\r\n\r\n{", b"}")],
    ids=["head", "body"],
)
def test_a_slow_sender_delays_no_one_and_gets_a_408_in_the_end(serve_scripted, start, rest):
    patient, impatient = (serve_scripted("--timeout", seconds) for seconds in (10 * PATIENCE, 1))
    with patient.connect(start) as client:
        patient.chat()
        client.sendall(rest)
        assert status_on(client) == 200

    def status_without_the_rest():
        with impatient.connect(start) as client:
            return status_on(client)

    assert in_time(status_without_the_rest) == 408


def test_a_client_that_stops_reading_delays_no_one(serve_scripted):
    server = serve_scripted("-c", 1 << 20, "--timeout", 10 * PATIENCE)
    with server.open("/completion", WORDY):
        # The reply must outgrow the socket buffers.
        eventually(lambda: server.ask("/slots")[0]["next_token"][0]["n_decoded"] > 3000)
        server.chat()
        assert server.metric("requests_processing") == 1


def test_a_client_that_stops_reading_is_dropped(serve_scripted):
    server = serve_scripted("-c", 1 << 20, "--timeout", 1)

    def served_stream():
        response = server.open("/completion", WORDY)
        return response.status != 408 and response

    with in_time(served_stream) as response:
        assert response.status == 200
        eventually(lambda: "the client left" in server.log)
        in_time(lambda: server.metric("requests_processing") == 0)


def test_a_full_queue_and_too_many_connections_get_a_503_while_status_routes_answer(serve_scripted):
    server = serve_scripted("-np", 1, "--max-queue", 1, "-c", 1 << 20)
    with server.open("/completion", ENDLESS), server.open("/completion", ENDLESS):
        with server.open(CHAT, {"messages": HELLO}) as refused:
            assert (refused.status, refused.headers["Retry-After"]) == (503, "1")
        assert server.ask("/health") and server.ask("/props") and len(server.ask("/slots")) == 2
    server.await_idle()
    server.chat()

    server = serve_scripted("--max-connections", 1)
    with server.connect(b"GET /health HTTP/1.1\r\n\r\n") as kept:
        assert status_on(kept) == 200
        server.ask("/health", status=503)


@pytest.mark.parametrize(
    ("path", "heartbeat"),
    [(CHAT, b": ping\n"), ("/v1/messages", b"event: ping\n"), ("/v1/responses", b"event: response.in_progress\n")],
)
def test_a_silent_stream_has_its_dialects_heartbeat(serve_scripted, path, heartbeat):
    server = serve_scripted("-np", 1, "-c", 1 << 20, "--sse-ping-interval", 0.02)
    with server.open("/completion", ENDLESS), server.open(path, DIALECTS[path] | {"stream": True}) as waiting:
        assert [next(line for line in waiting if line == heartbeat) for _ in range(3)]


def test_sigterm_lets_requests_finish(serve_scripted):
    server = serve_scripted("-np", 1, "-c", 1 << 20, "--drain-timeout", PATIENCE)
    idle = server.connect()
    blocking = server.open("/completion", ENDLESS)
    waiting = server.open("/completion", ENDLESS | {"n_predict": 3})
    server.process.terminate()
    assert idle.recv(1) == b""
    blocking.close()
    assert list(events_of(waiting))[-1]["tokens_predicted"] == 3
    assert server.process.wait(PATIENCE) == 0


@pytest.mark.parametrize("hurried", [False, True])
def test_after_the_drain_streams_end_with_their_dialects_error(serve_scripted, hurried):
    server = serve_scripted("-c", 1 << 20, "-np", 1, "--drain-timeout", 1000 if hurried else 1)
    whole = server.send_and_hold("/completion", ENDLESS | {"stream": False})
    eventually(lambda: server.metric("requests_processing") == 1)
    streams = [server.open(path, body | {"stream": True}) for path, body in DIALECTS.items()]
    server.process.terminate()
    if hurried:
        eventually(lambda: "Stopping" in server.log)
        server.process.send_signal(signal.SIGINT)
    chat, message, response = (list(events_of(stream))[-1] for stream in streams)
    assert "shutting down" in chat["error"]["message"]
    assert (message["type"], response["type"], status_on(whole)) == ("error", "response.failed", 503)
    assert server.process.wait(PATIENCE) == 0
