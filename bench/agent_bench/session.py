"""A client, its project, and a samovar server of its own."""

import argparse
import re
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from agent_bench.client import Client, ClientError
from agent_bench.model import Reply, write_model
from agent_bench.project import LATE_TURN, Project
from agent_bench.proxy import FIXED_REPLIES, Kind, Proxy, Request
from agent_bench.settings import MODEL


@dataclass
class Session:
    client: Client
    project: Project
    proxy: Proxy
    server: subprocess.Popen[bytes]

    def play(self, turn: int) -> list[Request]:
        """Plays one turn, checks that each reply had its effect, and returns the turn's requests."""
        task, script = self.project.tasks[turn], script_of(self.client, self.project, turn)
        first = len(self.proxy.requests)
        if turn == LATE_TURN:
            self.client.begin_late_turn()
        self.proxy.script.extend(script)
        self.client.ask(task.request)
        requests = [request for request in self.proxy.requests[first:] if request.kind is Kind.TURN]
        if len(requests) != len(script):
            raise ClientError(f"turn {turn + 1} took {len(requests)} requests, and not {len(script)}")
        if not self.project.is_done(task):
            raise ClientError(f"after turn {turn + 1}, {task.module} is not as it should be")
        if turn == LATE_TURN and not self.client.has_loaded_late():
            raise ClientError(f"turn {turn + 1} did not use what it was to load")
        self.client.end_turn(requests[-1].tokens)
        return requests


def script_of(client: Client, project: Project, turn: int) -> list[Reply]:
    return (client.late_load() if turn == LATE_TURN else []) + client.edit(project.tasks[turn])


def port_of(server: subprocess.Popen[bytes], log: Path) -> int:
    while not (found := re.search(r"Serving .* at http://\S+:(\d+)", log.read_text())):
        if server.poll() is not None:
            raise SystemExit(f"samovar did not start:\n{log.read_text()}")
        time.sleep(0.1)
    return int(found[1])


@contextmanager
def open_session(client: Client, arguments: argparse.Namespace, turns: int) -> Iterator[Session]:
    project = Project(client.project, arguments.functions, turns)
    project.create(client.environment)
    replies = [*FIXED_REPLIES.values(), *(reply for turn in range(turns) for reply in script_of(client, project, turn))]
    model, log = client.folder / "model.gguf", client.folder / "server.log"
    biases = write_model(model, arguments.tokenizer, arguments.template.read_text("utf-8"), replies)
    words = [arguments.samovar, "serve", "-m", model, "-c", client.context, "--alias", MODEL, "--port", 0, "-t", 1]
    with ExitStack() as stack:
        sink = stack.enter_context(log.open("w"))
        server = stack.enter_context(subprocess.Popen([*map(str, words), *arguments.server_flags], env={}, stderr=sink))
        stack.callback(server.terminate)
        proxy = stack.enter_context(Proxy(port_of(server, log), biases, client.kind_of, client.folder / "requests"))
        stack.callback(proxy.shutdown)
        client.start(proxy.url)
        stack.callback(client.stop)
        yield Session(client, project, proxy, server)
