"""What the benchmark needs from a coding agent."""

import json
import subprocess
import sys
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from pathlib import Path

from agent_bench.model import Json, Reply
from agent_bench.project import Task
from agent_bench.proxy import Kind
from agent_bench.settings import documented_settings


class ClientError(Exception):
    pass


class Client(ABC):
    """One process for the whole run. It inherits no environment variable, and its home and project are in `folder`.

    In one turn it loads a tool or a file in mid-conversation. This "late load" may change the prompt's prefix.
    """

    name: str  # its heading in the manual
    process: subprocess.Popen[str]

    def __init__(self, program: Path, folder: Path, context: int, flags: Sequence[str]) -> None:
        self.program, self.folder, self.context, self.flags = program, folder, context, flags
        self.home, self.project, self.stock_note = folder / "home", folder / "shop", folder / "stock-note"
        self.environment = {"PATH": "/usr/local/bin:/usr/bin:/bin", "HOME": str(self.home), "LANG": "C.UTF-8"}
        self.stock_server = [sys.executable, str(Path(__file__).with_name("stock_server.py")), str(self.stock_note)]
        self.home.mkdir(parents=True)

    @abstractmethod
    def start(self, url: str) -> None:
        """Launches the client with its documented settings, plus the MCP stock server and flags for scripted input."""

    @abstractmethod
    def ask(self, prompt: str) -> None:
        """Returns when the turn is over."""

    @abstractmethod
    def kind_of(self, body: Json) -> Kind: ...

    @abstractmethod
    def edit(self, task: Task) -> list[Reply]:
        """The model's replies in a turn that does the task."""

    @abstractmethod
    def late_load(self) -> list[Reply]:
        """The replies that load a tool and call it."""

    def begin_late_turn(self) -> None:  # noqa: B027
        """What the user does before the turn in which something is loaded."""

    def end_turn(self, prompt_tokens: int) -> None:  # noqa: B027
        """What the user does after a turn whose last prompt had `prompt_tokens` tokens."""

    def has_loaded_late(self) -> bool:
        return self.stock_note.exists()

    def version(self) -> str:
        return subprocess.check_output([self.program, "--version"], env=self.environment, text=True).strip()

    def launch(self, url: str, words: Sequence[str]) -> None:
        settings = documented_settings(self.name, url, self.context)
        for name, text in settings.files.items():
            (self.home / name).parent.mkdir(exist_ok=True)
            (self.home / name).write_text(text)
        with (self.folder / "client.log").open("w") as log:
            self.process = subprocess.Popen(
                [self.program, *settings.flags, *words, *self.flags],
                cwd=self.project,
                env=self.environment | settings.variables,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
            )

    def stop(self) -> None:
        try:
            self.process.communicate(timeout=20)
        except subprocess.TimeoutExpired:
            self.process.kill()
            self.process.wait()

    def write(self, line: str) -> None:
        print(line, file=self.process.stdin, flush=True)

    def messages(self) -> Iterator[Json]:
        """For the clients that print a JSON object on each line."""
        yield from map(json.loads, iter(self.process.stdout.readline, "") if self.process.stdout else [])
        raise ClientError(f"it exited: {(self.folder / 'client.log').read_text()[-1000:]}")
