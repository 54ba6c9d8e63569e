"""A Hugging Face hub, its file server and a proxy, each on a loopback port, with faults that tests switch on."""

import hashlib
import http.client
import json
import re
import select
import socket
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, quote, unquote, urlsplit


def is_large(path):
    return path.endswith((".gguf", ".safetensors", ".bin", ".onnx"))


def git_hash(content):
    return hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest()


def checksum(path, content):
    return hashlib.sha256(content).hexdigest() if is_large(path) else git_hash(content)


@dataclass
class Request:
    server: str
    method: str
    path: str
    headers: http.client.HTTPMessage
    sent: int = 0  # bytes of a file


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def do_GET(self):
        self.record = Request(self.server.role, self.command, unquote(self.path), self.headers)
        self.server.requests.append(self.record)
        self.server.serve(self)

    do_HEAD = do_CONNECT = do_GET

    def reply(self, status, body=b"", headers=None, length=None):
        self.send_response(status)
        for name, value in {"Content-Length": len(body) if length is None else length, **(headers or {})}.items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)


class Server(ThreadingHTTPServer):
    def __init__(self, role, serve, requests, tls=None):
        super().__init__(("127.0.0.1", 0), Handler)
        self.role, self.serve, self.requests = role, serve, requests
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.005,), daemon=True).start()

    def handle_error(self, request, client_address):
        """Clients hang up on purpose, once they have a header."""


class MockHub:
    def __init__(self, tls=None):
        self.commits = {}  # repository -> {commit: {path: content}}
        self.references = {}  # (repository, branch or tag) -> commit
        self.requests = []
        self.redirects = True  # large files come from the file server, as on huggingface.co
        self.honours_ranges = True
        self.page_size = 1000
        self.token = None  # makes every repository gated
        self.edit_entry = lambda entry: None
        self.intercept = lambda handler: False  # answers in the hub's place by returning True
        self.send = lambda handler, path, start, body: handler.wfile.write(body)
        self.hub = Server("hub", self.serve_hub, self.requests, tls)
        self.cdn = Server("cdn", self.serve_cdn, self.requests)
        self.proxy = Server("proxy", self.serve_proxy, self.requests)
        self.url = self.hub.url

    def close(self):
        for server in (self.hub, self.cdn, self.proxy):
            server.shutdown()
            server.server_close()

    def publish(self, repository, files, revision="main"):
        commit = git_hash(json.dumps({path: checksum(path, content) for path, content in files.items()}).encode())
        self.commits.setdefault(repository, {})[commit] = files
        self.references[repository, revision] = commit
        return commit

    def bytes_sent(self, path=""):
        return sum(request.sent for request in self.requests if request.path.endswith(path))

    def serve_hub(self, handler):
        if self.intercept(handler):
            return None
        url = urlsplit(handler.path)
        route = re.fullmatch(r"(?:/api/models)?/([^/]+/[^/]+)/(revision|tree|resolve)/([^/]+)/?(.*)", url.path)
        if not route or route[1] not in self.commits:
            return handler.reply(404, headers={"X-Error-Code": "RepoNotFound"})
        repository, action, commit, path = map(unquote, route.groups())
        commit = self.references.get((repository, commit), commit)
        if commit not in self.commits[repository]:
            return handler.reply(404, headers={"X-Error-Code": "RevisionNotFound"})
        files = self.commits[repository][commit]
        if action == "revision":
            info = {"id": repository, "sha": commit, "siblings": [{"rfilename": name} for name in files]}
            return handler.reply(200, json.dumps(info).encode())
        if action == "tree":
            return self.serve_tree(handler, url, files)
        if self.token and handler.headers["Authorization"] != f"Bearer {self.token}":
            return handler.reply(403 if handler.headers["Authorization"] else 401, b"{}", {"X-Error-Code": "GatedRepo"})
        if path not in files:
            return handler.reply(404, headers={"X-Error-Code": "EntryNotFound", "X-Repo-Commit": commit})
        tag = f'"{checksum(path, files[path])}"'
        if self.redirects and is_large(path):
            location = f"{self.cdn.url}/{repository}/{commit}/{quote(path)}"
            headers = {"Location": location, "X-Linked-Etag": tag, "X-Linked-Size": len(files[path])}
            return handler.reply(302, b"Found", {**headers, "ETag": '"pointer"', "X-Repo-Commit": commit})
        if self.redirects and not url.query:
            return handler.reply(307, headers={"Location": f"{url.path}?cached", "X-Repo-Commit": commit})
        return self.serve_file(handler, path, files[path], {"ETag": tag, "X-Repo-Commit": commit})

    def serve_tree(self, handler, url, files):
        entries = [{"type": "directory", "path": "folder", "oid": "0" * 40, "size": 0}]
        for path, content in files.items():
            entry = {"type": "file", "path": path, "oid": git_hash(content), "size": len(content)}
            if is_large(path):
                entry["lfs"] = {"oid": checksum(path, content), "size": len(content), "pointerSize": 130}
            self.edit_entry(entry)
            entries.append(entry)
        start = int(parse_qs(url.query).get("cursor", [0])[0])
        end = start + self.page_size
        link = {"Link": f'<{self.url}{url.path}?recursive=true&cursor={end}>; rel="next"'} if end < len(entries) else {}
        handler.reply(200, json.dumps(entries[start:end]).encode(), link)

    def serve_cdn(self, handler):
        owner, name, commit, path = unquote(handler.path)[1:].split("/", 3)
        self.serve_file(handler, path, self.commits[f"{owner}/{name}"][commit][path], {"ETag": '"storage-id"'})

    def serve_file(self, handler, path, content, headers):
        wanted = re.fullmatch(r"bytes=(\d+)-(\d*)", handler.headers["Range"] or "") if self.honours_ranges else None
        start = int(wanted[1]) if wanted else 0
        body = content[start : int(wanted[2]) + 1 if wanted and wanted[2] else None]
        if wanted:
            headers["Content-Range"] = f"bytes {start}-{start + len(body) - 1}/{len(content)}"
        handler.reply(206 if wanted else 200, headers=headers, length=len(body))
        if handler.command == "GET":
            handler.record.sent = len(body)
            self.send(handler, path, start, body)

    def serve_proxy(self, handler):
        if handler.command == "CONNECT" and handler.path == urlsplit(self.url).netloc:
            return self.tunnel(handler)
        url = urlsplit(handler.path)
        target = {server.url: server for server in (self.hub, self.cdn)}.get(f"{url.scheme}://{url.netloc}")
        if target is None:
            return handler.reply(403)
        handler.path = url._replace(scheme="", netloc="").geturl()
        return target.serve(handler)

    def tunnel(self, handler):
        handler.close_connection = True
        with socket.create_connection(self.hub.server_address) as upstream:
            handler.wfile.write(b"HTTP/1.1 200 Connected\r\n\r\n")
            other = {upstream: handler.connection, handler.connection: upstream}
            while piece := (source := select.select(list(other), [], [])[0][0]).recv(65536):
                other[source].sendall(piece)
