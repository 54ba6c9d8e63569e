"""Seeded requests of each kind that stresses the server, and a client that digests a reply's deterministic parts."""

import hashlib
import http.client
import json
import random
import time
from collections import defaultdict
from dataclasses import dataclass

import jsonschema
from support.serving import CHAT, bearing, events_of, say, words

CONTEXT = 1024
TENANTS = ["ann", "bob", "eve", "joe"]
COMPLETIONS = "/v1/completions"
SCHEMAS = [
    {"type": "integer", "minimum": 10**18},
    {"type": "number", "exclusiveMinimum": 0, "maximum": 1e-7},
    {"type": "array", "items": {"type": "string", "format": "date"}, "maxItems": 2},
    {"type": "object", "properties": {"a": {"type": "boolean"}}, "required": ["a"]},
    {"type": "string", "pattern": r"^(\S+\s*){30,100}$"},  # ambiguous, so its masks are costly
]
# Reply fields that depend on the clock, on chance or on what was cached.
VARYING = {"id", "id_slot", "created", "created_at", "completed_at", "timings", "usage", "tokens_cached"}


def secret_of(tenant):
    return f"PIN-of-{tenant}"


@dataclass(frozen=True)
class Request:
    kind: str
    tenant: str
    path: str
    body: dict


class Refused(Exception):
    """A status of 500 or more, at the start of a reply or within its stream."""

    def __init__(self, status, error):
        super().__init__(f"{status}: {error}")
        self.status = status


def chat(text, **fields):
    return CHAT, {"messages": [say("user", text)]} | fields


def kinds_of_request(text, choose):
    """Maps each kind of request to its relative frequency, its route and its fields."""
    streams = {"stream": choose.random() < 0.5}
    many = {"ignore_eos": True, "max_tokens": 200}
    to_the_brim = text.ljust(CONTEXT - 8, "a")
    return {
        "chat": (10, *chat(text, n=choose.choice([1, 2, 4]), logprobs=True, **streams)),
        "messages": (3, "/v1/messages", {"messages": [say("user", text)]}),
        "responses": (3, "/v1/responses", {"input": text}),
        "salted": (3, "/completion", {"prompt": text, "cache_salt": str(choose.randrange(3)), "n_probs": 2}),
        "schema": (5, *chat(text, json_schema=choose.choice(SCHEMAS), n=2, max_tokens=60)),
        "echo": (2, COMPLETIONS, {"prompt": text, "n": 4, "echo": True, "logprobs": 1}),
        "shift": (2, COMPLETIONS, {"prompt": to_the_brim, "logprobs": 1} | many | streams),
        "all places": (1, COMPLETIONS, {"prompt": text, "n": 16, "ignore_eos": True}),
        "many logprobs": (1, *chat(text, n=4, logprobs=True, top_logprobs=100, **many, **streams)),
        "large text": (1, "/tokenize", {"content": text * (2**18 // len(text)), "with_pieces": True}),
        "too long": (1, COMPLETIONS, {"prompt": text * (2**21 // len(text))}),
    }


def make_requests(count, models):
    """The first requests cover every kind once, so that even a short run has them all. Most go to the first model."""
    requests = []
    for seed in range(count):
        choose = random.Random(seed)
        tenant = choose.choice(TENANTS)
        shared_start = words(choose.randrange(1, 300), choose.randrange(4))
        kinds = kinds_of_request(f"{secret_of(tenant)} {shared_start} {words(choose.randrange(1, 300), seed)}", choose)
        [kind] = choose.choices(list(kinds), [weight for weight, _, _ in kinds.values()])
        if seed < len(kinds):
            kind = list(kinds)[seed]
        _, path, fields = kinds[kind]
        model = models[-1] if seed % 12 == 1 else models[0]
        usual = {"model": model, "seed": seed, "temperature": 1, "max_tokens": choose.randrange(1, 40)}
        requests.append(Request(kind, tenant, path, usual | fields))
    return requests


def without_varying(value):
    if isinstance(value, dict):
        return {key: without_varying(member) for key, member in value.items() if key not in VARYING}
    return [without_varying(item) for item in value] if isinstance(value, list) else value


def read_stream(response):
    """Returns the deltas grouped by choice, since different choices may interleave in any order."""
    deltas = defaultdict(list)
    lines = list(response)  # iteration ends without an error if the connection is cut
    for event in events_of(line for line in lines if line.endswith(b"\n")):
        if error := event.get("error"):
            raise Refused(error["code"], error)
        for choice in event["choices"]:
            deltas[choice["index"]].append(choice)
    if lines[-2:] != [b"data: [DONE]\n", b"\n"]:
        raise ConnectionError("The stream was cut.")
    return {"choices": [deltas[index] for index in sorted(deltas)]}


def check_schema(request, reply):
    for choice in reply["choices"]:
        if choice["finish_reason"] == "stop":
            jsonschema.validate(json.loads(choice["message"]["content"]), request.body["json_schema"])


def digest_of_reply(server, request, pause=0):
    """Sends the request and digests its reply. Once the reply has begun, reads nothing for `pause` seconds."""
    with server.open(request.path, request.body, bearing(request.tenant)) as response:
        if response.status >= 500:
            raise Refused(response.status, response.read())
        time.sleep(pause)
        is_stream = response.status == 200 and request.body.get("stream")
        reply = read_stream(response) if is_stream else json.loads(response.read())
    assert response.status == (400 if request.kind == "too long" else 200), (request.kind, reply)
    if request.kind == "schema":
        check_schema(request, reply)
    return hashlib.sha256(json.dumps(reply.get("choices") or without_varying(reply)).encode()).hexdigest()


def leave_midway(server, request):
    connection = http.client.HTTPConnection("127.0.0.1", server.port)
    connection.request("POST", request.path, json.dumps(request.body), bearing(request.tenant))
    time.sleep(0.02)
    connection.close()


def check_views(server, tenant):
    for path in ["/cache?model=main", "/slots?model=main", "/metrics", "/props", "/v1/models"]:
        with server.open(path, headers=bearing(tenant)) as response:
            shown = response.read().decode()
        assert not any(secret_of(other) in shown for other in TENANTS if other != tenant), path
