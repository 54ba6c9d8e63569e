"""A request's content reaches the prompt unchanged, or the reply says what was changed or left out."""

import json

import pytest
import tokenizers
from support.serving import HELLO, say

LONG_INTEGERS = [2**64, -(2**63) - 1, 123456789012345678901234567890]


@pytest.mark.parametrize("template", ["Qwen-Qwen3-0.6B", "Qwen3.5-4B", "google-gemma-4-31B-it"])
def test_long_integers_in_calls_and_tools_keep_their_digits(template, serve_template):
    server = serve_template(template)
    for number in LONG_INTEGERS:
        for arguments in ({"n": number}, json.dumps({"n": [number]})):
            call = {"id": "a", "type": "function", "function": {"name": "f", "arguments": arguments}}
            history = [*HELLO, say("assistant", "", tool_calls=[call]), say("tool", "Done", tool_call_id="a")]
            assert str(number) in server.prompt(history)
        parameters = {"type": "object", "properties": {"n": {"type": "string", "enum": [number]}}}
        tool = {"type": "function", "function": {"name": "f", "parameters": parameters}}
        assert str(number) in server.prompt(HELLO, tools=[tool])


def test_a_long_integer_is_still_a_number_in_a_setting(server):
    assert server.chat(seed=2**64, top_k=10**30, presence_penalty=10**20)["choices"]


def test_a_reply_names_the_bytes_that_the_vocabulary_lacks(serve, smollm2):
    publishers = tokenizers.Tokenizer.from_file(str(smollm2 / "tokenizer.json"))
    lacking = [code for code in range(128) if not publishers.encode(chr(code)).ids]
    server = serve("-m", smollm2, "-t", 1, "-c", 512)

    def left_out(text):
        return server.exchange("/v1/completions", {"prompt": text, "max_tokens": 0})[2]["Samovar-Left-Out"]

    assert lacking and left_out("".join(map(chr, range(128)))) == ", ".join(f"byte=0x{code:02X}" for code in lacking)
    assert left_out("Größe\t😀\r\n") is None
