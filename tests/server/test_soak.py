"""Many clients at once on a small KV cache, with every API dialect, and a tenth of the requests dropped midway.

`scripts/soak` runs 10,000 requests, and then some under ThreadSanitizer.
"""

import json
import os
import random
import re
from concurrent.futures import ThreadPoolExecutor

import jsonschema
from support.serving import CHAT, eventually, say

REQUESTS = int(os.environ.get("SAMOVAR_SOAK_REQUESTS", "1000"))
SCHEMA = {"type": "object", "properties": {"a": {"type": "boolean"}}, "required": ["a"]}


def send_one(server, seed):
    choose = random.Random(seed)
    text = choose.choice("abcd") * choose.randrange(150) + str(choose.randrange(100)) * choose.randrange(1, 30)
    path, body = choose.choice(
        [
            (CHAT, {"messages": [say("user", text)], "n": choose.choice([1, 1, 2]), "logprobs": True}),
            (CHAT, {"messages": [say("user", text)], "json_schema": SCHEMA}),
            ("/v1/messages", {"messages": [say("user", text)]}),
            ("/v1/responses", {"input": text}),
            ("/v1/completions", {"prompt": text}),
            ("/completion", {"prompt": text, "cache_salt": str(seed)}),
        ]
    )
    body |= {"max_tokens": choose.randrange(24), "stream": choose.random() < 0.7}
    if seed % 10 != 0:
        with server.open(path, body) as response:
            assert response.status == 200 and b'"error":{' not in response.read()
        return
    body |= {"max_tokens": 200, "ignore_eos": True}
    if body["stream"] and (reads := choose.randrange(4)):
        with server.open(path, body) as response:
            for _ in range(reads - 1):
                response.read1(4096)
    else:
        server.send_and_hold(path, body).close()
    server.ask(choose.choice(["/slots", "/health", "/props"]))


def send_all(server, seeds):
    with ThreadPoolExecutor(64) as clients:
        list(clients.map(lambda seed: send_one(server, seed), seeds))
    # The server may not have read a dropped request yet. Every request gets a log line when it ends, so wait for all.
    eventually(lambda: len(re.findall("prompt tokens|refused with", server.log)) == seeds.stop)
    server.await_idle()
    eventually(lambda: server.metric("cache_pages_busy") == 0)


def test_a_crowd_leaves_no_error_no_page_and_no_memory(serve, tiny):
    server = serve("-m", tiny, "-t", 2, "--cache-ram", 1)
    memory = []
    for fifth in range(5):
        send_all(server, range(fifth * REQUESTS // 5, (fifth + 1) * REQUESTS // 5))
        memory.append(server.metric("process_resident_memory_bytes") / 2**20)
    print(f"{REQUESTS} requests, {server.metric('preemptions_total'):.0f} preemptions; MiB after each fifth: {memory}")
    assert "refused with" not in server.log and "ended with error" not in server.log
    assert memory[-1] < 1.1 * memory[1] or os.environ.get("TSAN_OPTIONS"), "the sanitizer keeps its own history"


def test_a_random_models_constrained_output_validates(serve, tiny):
    """tests/text/grammar covers many more schemas, with random walks."""
    server = serve("-m", tiny, "-c", 4096)
    word = {"type": "string", "maxLength": 6}
    node = {
        "type": "object",
        "properties": {"next": {"anyOf": [{"$ref": "#"}, {"type": "null"}]}},
        "required": ["next"],
    }
    schemas = [
        word | {"minLength": 2},
        node,
        {"type": "string", "pattern": r"^[A-Z]{2}\d{1,4}(-é|\\)?$"},
        {"type": "string", "format": "date-time"},
        {"type": "string", "format": "uuid"},
        {"type": "integer", "minimum": -17, "exclusiveMaximum": 1203},
        {"type": "number", "exclusiveMinimum": 0.25, "maximum": 1.5},
        {"type": ["number", "boolean", "null"]},
        {"enum": ["a\n", 1.5, None, {"k": [1]}]},
        {"type": "array", "items": word, "minItems": 2, "maxItems": 3},
        {"type": "array", "prefixItems": [{"type": "integer"}, word], "items": False, "minItems": 2},
        {
            "type": "object",
            "properties": {"a": word, "b": {"const": 1}, 'c"': word},
            "required": ["b"],
            "additionalProperties": False,
        },
        {"type": "object", "propertyNames": word, "additionalProperties": {"type": "boolean"}},
        {"allOf": [{"$ref": "#/$defs/n"}, {"maximum": 9}], "$defs": {"n": {"type": "integer", "minimum": 3}}},
        {"oneOf": [SCHEMA | {"properties": {"a": {"const": kind}, "b": word}} for kind in "xy"]},
    ]
    for schema in schemas:
        form = {"type": "json_schema", "json_schema": {"strict": True, "schema": schema}}
        reply = server.chat(
            response_format=form, n=12, max_tokens=3000, temperature=1.5, top_k=0, top_p=1, min_p=0, seed=1
        )
        for choice in reply["choices"]:
            assert choice["finish_reason"] == "stop"
            checker = jsonschema.Draft202012Validator.FORMAT_CHECKER
            jsonschema.validate(json.loads(choice["message"]["content"]), schema, format_checker=checker)
