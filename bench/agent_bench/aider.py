"""Drives aider by typing at its prompt."""

import re

from agent_bench.client import Client, ClientError
from agent_bench.model import Json, Reply
from agent_bench.project import FIRST_MODULE, LATE_MODULE, Task
from agent_bench.proxy import Kind


class Aider(Client):
    """aider has no tools, so its late load is a file that the user adds to the chat."""

    name = "aider"
    late_output = ""

    def start(self, url: str) -> None:
        driven = ["--no-pretty", "--no-fancy-input", "--yes-always"]
        offline = ["--no-check-update", "--no-show-release-notes", "--no-analytics"]
        self.launch(url, [*driven, *offline, FIRST_MODULE])
        self.read_to_prompt()

    def read_to_prompt(self) -> str:
        output = ""
        while not re.search(r"\n\w*> $", output[-20:]):
            if not self.process.stdout or not (character := self.process.stdout.read(1)):
                raise ClientError(f"it exited: {output[-1000:]}")
            output += character
        with (self.folder / "client.log").open("a") as log:
            log.write(output)
        return output

    def type(self, line: str) -> str:
        self.write(line)
        return self.read_to_prompt()

    def ask(self, prompt: str) -> None:
        self.type(f"{{\n{prompt}\n}}")  # Braces enclose a message of several lines.

    def kind_of(self, body: Json) -> Kind:
        instructions = body["messages"][0]["content"]
        if "summarize this partial conversation" in instructions:
            return Kind.COMPACTION
        return Kind.SIDE if "Git commit messages" in instructions else Kind.TURN

    def edit(self, task: Task) -> list[Reply]:
        block = f"```python\n<<<<<<< SEARCH\n{task.old}\n=======\n{task.new}\n>>>>>>> REPLACE\n```"
        return [Reply(task.finding, f"{task.answer}\n\n{task.module}\n{block}")]

    def late_load(self) -> list[Reply]:
        return []

    def begin_late_turn(self) -> None:
        self.type(f"/drop {FIRST_MODULE}")
        self.late_output = self.type(f"/add {LATE_MODULE}")

    def end_turn(self, prompt_tokens: int) -> None:
        """aider discards the summaries that it makes by itself after an edit. A change of mode makes it keep one."""
        if prompt_tokens > self.context * 3 // 4:
            self.type("/chat-mode ask")
            self.type("/chat-mode diff")

    def has_loaded_late(self) -> bool:
        return f"Added {LATE_MODULE}" in self.late_output
