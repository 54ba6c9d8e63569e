"""Plays a day of edits, and reports how many prompt tokens the prefix cache served."""

import argparse
from collections.abc import Sequence
from itertools import pairwise

from agent_bench.client import Client, ClientError
from agent_bench.project import LATE_TURN
from agent_bench.proxy import Kind, Request
from agent_bench.session import open_session

MOST_TURNS = 300
TURNS_AFTER_COMPACTION = 5


def share(requests: Sequence[Request]) -> str:
    reused, tokens = sum(request.reused for request in requests), sum(request.tokens for request in requests)
    return f"{reused / tokens:.1%} ({reused:,} of {tokens:,} tokens)" if tokens else "none"


def work_a_day(client: Client, arguments: argparse.Namespace) -> str:
    """The day has at least `--turns` turns, and goes on for some turns after the first compaction."""
    most_turns = max(MOST_TURNS, arguments.turns)
    turns: list[list[Request]] = []
    with open_session(client, arguments, most_turns) as session:
        requests, turns_since_compaction = session.proxy.requests, 0
        while len(turns) < max(arguments.turns, LATE_TURN + 1) or turns_since_compaction <= TURNS_AFTER_COMPACTION:
            if len(turns) == most_turns:
                raise ClientError(f"it did not compact within {most_turns} turns")
            turns.append(session.play(len(turns)))
            turns_since_compaction += any(request.kind is Kind.COMPACTION for request in requests)
    if refused := [request for request in requests if request.status != 200 or request.tokens == 0]:
        raise ClientError(f"{len(refused)} requests got no whole reply")

    if all(earlier[-1].tokens < 1.5 * later[-1].tokens for earlier, later in pairwise(turns)):
        raise ClientError("its compaction did not shorten the history")

    compactions = [request for request in requests if request.kind is Kind.COMPACTION]
    others = [request for request in requests if request.kind is not Kind.COMPACTION]
    # The first reply of the late turn loads the tool. A file is there from the turn's first request.
    after_loading = turns[LATE_TURN][1 if client.late_load() else 0]
    return "\n  ".join(
        [
            f"{len(turns)} turns, each with an edit that was checked on disk; {len(requests)} requests",
            f"Reused outside compactions: {share(others)}",
            f"Reused after the late load: {share([after_loading])}",
            f"Reused by {len(compactions)} compaction(s): {share(compactions)}",
        ]
    )
