"""Which files and URLs the server reads for a client. The only host is a mock on loopback."""

import os
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from support.pictures import file_of, image_url, user_says
from support.serving import cached
from support.vision_models import noisy_picture

PICTURE = file_of(noisy_picture(40, 40))


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.seen.append(self.headers)
        body = {"/picture": PICTURE, "/large": bytes(2 << 20)}.get(self.path, b"")
        target = {"/loop": "/loop"}.get(self.path) or self.path.partition("/to?")[2]
        self.send_response(302 if target else 200 if body else 404)
        self.send_header("Location", target)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def hosts():
    """Two mock hosts, which differ in their ports. `seen` has the headers of each request."""
    both = [ThreadingHTTPServer(("127.0.0.1", 0), Handler) for _ in range(2)]
    for host in both:
        host.seen, host.name = [], f"127.0.0.1:{host.server_port}"
        threading.Thread(target=host.serve_forever, args=[0.01], daemon=True).start()
    yield both
    for host in both:
        host.shutdown()
        host.server_close()


@pytest.fixture
def start(serve, vision_folder):
    return lambda *flags, env=None: serve("-m", vision_folder("qwen3vl"), "-t", 1, "--max-body", 1, *flags, env=env)


def brings_the_picture(server, url):
    count = server.chat([user_says(PICTURE)])["usage"]["prompt_tokens"]
    return cached(server.chat([user_says(image_url(url))])) == count - 1


def refusal(server, url):
    message = server.chat([user_says(image_url(url))], status=400)["error"]["message"]
    assert "'messages[0].content[0]'" in message and url not in server.log
    return message


def test_by_default_nothing_is_read(start, hosts, tmp_path):
    (tmp_path / "a.png").write_bytes(PICTURE)
    server = start()
    assert "--media-path" in refusal(server, (tmp_path / "a.png").as_uri())
    assert "--media-urls" in refusal(server, f"http://{hosts[0].name}/picture")
    assert "must begin with" in refusal(server, f"ftp://{hosts[0].name}/picture")
    assert hosts[0].seen == []


def test_only_regular_files_below_the_media_path_are_read(start, tmp_path):
    folder = tmp_path / "media"
    (folder / "inner").mkdir(parents=True)
    for path in (folder / "inner/a b.png", tmp_path / "outside.png"):
        path.write_bytes(PICTURE)
    (folder / "large.png").write_bytes(bytes(2 << 20))
    (folder / "link.png").symlink_to(tmp_path / "outside.png")
    (folder / "up").symlink_to(tmp_path)
    os.mkfifo(folder / "pipe")
    server = start("--media-path", f"{folder}/")
    assert brings_the_picture(server, "file://inner/a b.png")
    assert brings_the_picture(server, (folder / "inner/a b.png").as_uri())
    outside = ["../outside.png", "%2e%2e/outside.png", tmp_path / "outside.png", folder / "../outside.png"]
    others = ["link.png", "up/outside.png", "pipe", "inner", "missing.png", "inner/a b.png%00.txt"]
    [message] = {refusal(server, f"file://{name}") for name in outside + others}
    assert "regular file below" in message
    assert "more than 1" in refusal(server, "file://large.png")


def test_only_the_named_hosts_are_asked(start, hosts):
    named, other = hosts
    server = start("--media-urls", named.name, env={"HF_TOKEN": "secret", "http_proxy": f"http://{other.name}"})
    assert brings_the_picture(server, f"http://{named.name}/picture")
    assert brings_the_picture(server, f"http://{named.name}/to?/picture")
    for url, cause in [
        (f"{other.name}/picture", "does not allow"),
        (f"{named.name}/to?http://{other.name}/picture", "redirects to a host"),
        (f"{named.name}/to?ftp://{named.name}/picture", "cannot be fetched"),
        (f"ann:pass@{named.name}/picture", "user name"),
        (f"{named.name}/loop", "more than 5 times"),
        (f"{named.name}/large", "more than 1"),
        (f"{named.name}/missing", "404"),
    ]:
        assert cause in refusal(server, f"http://{url}")
    assert other.seen == []
    assert {name for headers in named.seen for name in headers} == {"Host", "User-Agent", "Accept"}


def test_a_star_does_not_allow_this_machine(start, hosts):
    named, other = hosts
    server = start("--media-urls", f"*,{named.name}")
    for host in (other.name, f"localhost:{other.server_port}", f"{named.name}/to?http://{other.name}"):
        assert "no public address" in refusal(server, f"http://{host}/picture")
    assert other.seen == []
