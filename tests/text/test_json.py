"""parse_json, the way in for a client's JSON."""

import json
import random

import pytest


@pytest.mark.parametrize(
    ("text", "value"),
    [
        (r'"cut \ud83d"', "cut \ufffd"),
        (r'"\ude00\ud83d\ud83d\ude00\uD83Dx"', "\ufffd\ufffd😀\ufffdx"),
        (r'{"\udc00": "\\ud83d"}', {"\ufffd": r"\ud83d"}),
        ('\ufeff{"z": 1,\r\n"a": 2}', {"z": 1, "a": 2}),
        ("[" * 100 + "]" * 100, json.loads("[" * 100 + "]" * 100)),
        ('"\\"' + "[" * 200 + '"', '"' + "[" * 200),
    ],
    ids=range(6),
)
def test_text_is_mended_and_keys_keep_their_order(reply_driver, text, value):
    assert json.dumps(reply_driver(json=text)["json"]) == json.dumps(value)


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ("[" * 101 + "]" * 101, "nests more than 100 deep"),
        (json.dumps(dict.fromkeys(range(11_000))), "too many keys"),
        ('{"secret": }', "not valid JSON, at byte 12"),
        ("{}\0secret", "not valid JSON, at byte 3"),
        ("1e999", "too large"),
        *((cut, "not valid JSON") for cut in ["", '"\\', '"\\ud83d', '"\\ud83d\\ude0', "]]"]),
    ],
    ids=range(10),
)
def test_errors_name_the_cause_and_do_not_quote_the_text(reply_driver, text, error):
    message = reply_driver(json=text)["error"]
    assert error in message and "secret" not in message


def test_members_after_a_large_one_do_not_copy_it(reply_driver):
    def allocations(tail):
        text = '{"a":' * 90 + json.dumps([[]] * 10_000) + tail * 90
        answer = reply_driver(json=text)
        assert answer["json"] == json.loads(text)
        return answer["allocations"]

    assert 10_000 < allocations(',"b":1.5,"c":-1,"b":true,"d":null,"e":"a"}') < allocations("}") + 10_000


def test_integers_of_any_length_keep_their_digits(reply_driver):
    value = {"a": [2**64 - 1, 2**64, -(2**63) - 1, 10**300 + 1, 1e30, 0.5, {}, []], "é\n": {"b": None}}
    assert json.dumps(reply_driver(json=json.dumps(value))["json"]) == json.dumps(value)


@pytest.mark.parametrize("names", [63, 65, 500])
def test_a_repeated_key_keeps_its_first_place_and_its_last_value(reply_driver, names):
    chance = random.Random(names)
    text = "{" + ",".join(f'"{chance.randrange(names)}": {{"a": [{value}]}}' for value in range(1000)) + "}"
    assert json.dumps(reply_driver(json=text)["json"]) == json.dumps(json.loads(text))
