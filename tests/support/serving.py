"""Starts `samovar serve` on loopback, and talks to it in plain HTTP."""

import http.client
import json
import os
import random
import re
import socket
import subprocess
import time

CHAT = "/v1/chat/completions"
PATIENCE = 120  # seconds after which a test gives up; not a check of speed


def say(role, content, **more):
    return {"role": role, "content": content} | more


HELLO = [say("user", "Hello")]


def eventually(condition):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.01)
    return result


def events_of(response):
    """The JSON of each server-sent event. Decoding is strict, so broken UTF-8 fails."""
    for line in response:
        if line.startswith(b"data: {"):
            yield json.loads(line[6:].decode())


class Server:
    def __init__(self, program, words, log_path, env=None, launcher=()):
        self.log_path, self.was_killed = log_path, False
        with open(log_path, "w") as log:
            command = [*launcher, program, "serve", "--port", "0", *map(str, words)]
            self.process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stderr=log, env=os.environ | (env or {}))
        eventually(lambda: "Try: " in self.log or self.process.poll() is not None)
        assert self.process.poll() is None, self.log
        self.url, port = re.search(r"Serving .* at (\S+:(\d+))", self.log).groups()
        self.port = int(port)

    @property
    def log(self):
        return self.log_path.read_text()

    def stop(self):
        if self.was_killed:
            return
        self.process.terminate()
        assert self.process.wait(PATIENCE) == 0, self.log[-3000:]

    def kill(self):
        assert self.process.poll() is None, self.log[-3000:]
        self.was_killed = True
        self.process.kill()
        self.process.wait()

    def open(self, path, body=None, headers=None, method=None):
        """Sends a request, and returns the unread response. Closing it closes the connection. Bytes are sent as is."""
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE)
        payload = body if body is None or isinstance(body, bytes) else json.dumps(body)
        method = method or ("GET" if body is None else "POST")
        connection.request(method, path, payload, {"Connection": "close"} | (headers or {}))
        return connection.getresponse()

    def ask(self, path, body=None, headers=None, status=200):
        with self.open(path, body, headers) as response:
            text = response.read().decode()
        assert response.status == status, text
        return json.loads(text)

    def exchange(self, path, body, headers=None):
        """Sends a request, and returns the response's status, JSON and headers."""
        with self.open(path, body, headers) as response:
            return response.status, json.loads(response.read()), response.headers

    def stream(self, path, body, headers=None):
        with self.open(path, body | {"stream": True}, headers) as response:
            assert response.status == 200, response.read()
            return list(events_of(response))

    def chat(self, messages=HELLO, headers=None, status=200, **fields):
        return self.ask(CHAT, {"messages": messages, "max_tokens": 4, "temperature": 0} | fields, headers, status)

    def prompt(self, messages, **fields):
        return self.ask("/apply-template", {"messages": messages} | fields)["prompt"]

    def connect(self, first_bytes=b""):
        client = socket.create_connection(("127.0.0.1", self.port), PATIENCE)
        client.sendall(first_bytes)
        return client

    def send_and_hold(self, path, body):
        """Sends a request, and returns its socket without reading the response."""
        payload = json.dumps(body).encode()
        return self.connect(
            b"POST %s HTTP/1.1\r\nContent-Length: %d\r\n\r\n%s" % (path.encode(), len(payload), payload)
        )

    def metric(self, name, headers=None):
        with self.open("/metrics", headers=headers) as response:
            return float(re.search(rf"^(?:\w+:)?{re.escape(name)} (\S+)$", response.read().decode(), re.M)[1])

    def await_idle(self):
        names = ("requests_processing", "requests_deferred", "pre_encodings_pending")
        eventually(lambda: not any(self.metric(name) for name in names))


def bearing(key):
    return {"Authorization": f"Bearer {key}"}


def words(count, seed):
    """Seeded random text of `count` bytes, each of which is one token in the tiny vocabularies."""
    return "".join(random.Random(seed).choices("abcdefg   ", k=count - 1)) + "."


def cached(reply):
    return reply["usage"]["prompt_tokens_details"]["cached_tokens"]


def computed(reply):
    return reply["usage"]["prompt_tokens"] - cached(reply)
