"""What the tests of the disk cache share."""

import json

from support.serving import eventually, say, words

FAMILIES = ["dense", "gemma4 e2b", "qwen35"]  # full attention, sliding windows, and recurrent states
SCORED = {"max_tokens": 6, "logprobs": True, "top_logprobs": 20, "ignore_eos": True, "pre_encode": False}


def ask(server, seed, length=400, headers=None, **fields):
    """Sends a seeded prompt. The reply includes logprobs, so that a change in the logits shows."""
    return server.chat([say("user", words(length, seed))], headers, **SCORED | fields)


def from_disk(reply):
    return reply["timings"]["cache_disk_n"]


def is_warm(reply):
    return reply["timings"]["prompt_n"] <= 32 and from_disk(reply) > 0


def entries_in(folder):
    return sorted(path for path in folder.glob("*/*/??/*") if not path.name.startswith("."))


def size_of(folder):
    return sum(path.stat().st_size for path in entries_in(folder))


def contents_of(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def await_disk(server, headers=None):
    names = ("pre_encodings_pending", "disk_backlog", "disk_queue_bytes")
    eventually(lambda: not any(server.metric(name, headers) for name in names))


def audit_events(path, kind=None):
    events = [json.loads(line) for line in path.read_text().splitlines()]
    return [event for event in events if kind in (None, event["event"])]
