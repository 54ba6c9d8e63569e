#!/usr/bin/env python3
"""Measures what constrained decoding costs a running server: the time per token with a grammar, and without one.

The formats alternate for several rounds, and each one's best figure counts. Every request compiles its grammar anew.
"""

import argparse
import json
import urllib.request

RECORD = {
    "type": "object",
    "properties": {
        "name": {"type": "string", "maxLength": 40},
        "age": {"type": "integer", "minimum": 0, "maximum": 120},
        "born": {"type": "string", "format": "date"},
        "tags": {"type": "array", "items": {"enum": ["red", "green", "blue"]}, "maxItems": 3},
    },
    "required": ["name", "age", "born", "tags"],
}
FORMATS: dict[str, dict[str, object]] = {
    "None": {"ignore_eos": True},
    "Records": {"json_schema": {"type": "array", "items": RECORD, "minItems": 100}},
    "Short strings": {"json_schema": {"type": "array", "items": {"type": "string", "maxLength": 200}, "minItems": 100}},
    "A long string": {"json_schema": {"type": "string", "minLength": 5000, "maxLength": 65536}},
    "A pattern": {"regex": r"([A-Za-z0-9 ]{1,30}[,.]){500}"},
    "GBNF": {"grammar": 'root ::= line{500}\nline ::= "- " [^\\n]+ "\\n"'},
}


def milliseconds_per_token(url: str, fields: dict[str, object], tokens: int) -> float:
    body = {"prompt": "A list:", "n_predict": tokens, "seed": 1} | fields
    with urllib.request.urlopen(f"{url}/completion", json.dumps(body).encode()) as response:
        return float(json.load(response)["timings"]["predicted_per_token_ms"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("url", help="as in http://127.0.0.1:8080")
    parser.add_argument("-n", "--tokens", type=int, default=128)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    best = dict.fromkeys(FORMATS, float("inf"))
    for _ in range(arguments.rounds):
        for name, fields in FORMATS.items():
            best[name] = min(best[name], milliseconds_per_token(arguments.url, fields, arguments.tokens))
    for name, time in best.items():
        print(f"{name}: {time:.2f} ms a token, {1 - best['None'] / time:+.1%} of the speed lost")


if __name__ == "__main__":
    main()
