"""A schema never changes a valid value: seeded numbers and strings, in many written forms, compared with jsonschema."""

import ipaddress
import json
import math
import random
import re
import struct
import sys
import uuid
from datetime import date, datetime, timedelta
from decimal import Decimal
from fractions import Fraction

import pydantic
import pytest
from jsonschema import Draft202012Validator, FormatChecker, ValidationError, validators
from support.call_syntaxes import FAMILIES

BOUNDS = ["minimum", "exclusiveMinimum", "maximum", "exclusiveMaximum"]
EDGES = [0, 1, 10, 255, 0.1, 0.3, 2.5e-8, 6.022e23, 1e23, 5e-324, sys.float_info.max, 2**53, 2**63 - 1, 10**30 + 1]
STEPS = [1, 2, 7, 360, 997, 100_003, 2**40, 0.5, 0.01, 0.003, 12.5, 1e-12, 1e20]
CHARACTERS = 'ab_Z09 .-/<>&]"\\\n\r\t\x00\x1c\x7f\x85\xa0é½٣日\u2028\ufeff\uffff😀𝟗\U0010ffff'
REQUIRED = 2  # a tool choice


def exact_multiple(_validator, step, number, _schema):
    """jsonschema divides floats, and so finds that 0.07 is no multiple of 0.01."""
    if Fraction(repr(number)) % Fraction(repr(step)):
        yield ValidationError("no multiple")


Validator = validators.extend(Draft202012Validator, {"multipleOf": exact_multiple})


def agree(reply_driver, schema, texts, walks=0):
    """Checks that the grammar and jsonschema accept the same texts. Returns the texts of the random walks."""
    validator = Validator(schema, format_checker=FormatChecker())
    answer = reply_driver(schema=schema, texts=texts, walks=walks, strict=True)
    valid = [validator.is_valid(json.loads(text)) for text in texts]
    if "No text at all" in answer.get("error", ""):
        answer = {"accepted": [False] * len(texts), "walked": []}
    assert "error" not in answer, schema
    assert [text for text, *both in zip(texts, valid, answer["accepted"], strict=True) if len(set(both)) > 1] == [], (
        schema
    )
    return answer["walked"]


def random_number(rng):
    any_double = struct.unpack("d", struct.pack("Q", rng.randrange(0x7FF << 52)))[0]
    short = round(rng.uniform(0, 10 ** rng.randrange(4)), rng.randrange(4))
    whole = rng.randrange(10 ** rng.randint(1, 40))
    return rng.choice([1, 1, -1]) * rng.choice([rng.choice(EDGES), any_double, short, whole])


def neighbours(number):
    near = [number, -number, number * 10, number / 10, int(number) - 1, int(number), int(number) + 1]
    near += [math.nextafter(number, side) for side in (-math.inf, math.inf)]
    return [one for one in near if abs(one) <= sys.float_info.max]


def written_forms(number):
    """What printers write: plain and scientific notation, with and without further zeros."""
    exact = Decimal(repr(float(number)))
    mantissa, exponent = f"{exact.normalize():e}".split("e")
    plain = f"{exact:f}" if "." in f"{exact:f}" else f"{exact:f}.0"
    padded = mantissa + ("00" if "." in mantissa else ".00")
    return [repr(number), plain, plain + "0", f"{mantissa}e{int(exponent)}", f"{padded}E{int(exponent):+04}"]


def shifted_written_forms(number):
    """Such as 25e-9 and 0.025e-6."""
    exact = Decimal(repr(float(number)))
    exponents = [exact.adjusted() + shift for shift in (-3, -1, 1, 3)]
    return [f"{exact.scaleb(-exponent):f}e{exponent}" for exponent in exponents]


@pytest.mark.parametrize("kind", ["number", "integer"])
def test_every_number_within_bounds_is_accepted_and_no_other(reply_driver, kind):
    rng = random.Random(kind)
    for _ in range(60):
        ends = sorted(random_number(rng) for _ in range(2))
        bounds = {rng.choice(BOUNDS[2 * side :][:2]): ends[side] for side in range(2) if rng.random() < 0.7}
        schema = {"type": kind} | bounds
        numbers = [*neighbours(ends[0]), *neighbours(ends[1]), 0, -0.0, *(random_number(rng) for _ in range(4))]
        texts = [text for number in numbers for text in written_forms(number)]
        if kind == "number":
            texts += [text for number in numbers for text in shifted_written_forms(number)]
        for text in agree(reply_driver, schema, texts, walks=4):
            Validator(schema).validate(json.loads(text))


@pytest.mark.parametrize("kind", ["number", "integer"])
def test_every_multiple_is_accepted_and_no_other(reply_driver, kind):
    rng = random.Random(kind)
    for step in STEPS * 3:
        exact = Decimal(repr(step))
        ends = sorted(rng.randint(-50, 10 ** rng.randint(1, 6)) for _ in range(2))
        bounds = {
            rng.choice(BOUNDS[2 * side :][:2]): float(exact * ends[side] + rng.choice([0, exact / 2]))
            for side in range(2)
            if rng.random() < 0.7
        }
        schema = {"type": kind, "multipleOf": step} | bounds
        counts = [end + off for end in [*ends, 0, rng.randint(*ends)] for off in (-1, 0, Decimal("0.1"), 1)]
        numbers = [int(one) if one == int(one) else float(one) for one in (exact * count for count in counts)]
        for text in agree(reply_driver, schema, [text for one in numbers for text in written_forms(one)], walks=4):
            assert Fraction(text) % Fraction(exact) == 0, schema
            Validator({"type": kind} | bounds).validate(json.loads(text))


def test_a_listed_number_is_accepted_in_each_form(reply_driver):
    rng = random.Random(0)
    for _ in range(25):
        listed = [random_number(rng) for _ in range(3)]
        texts = [text for one in listed for number in neighbours(one) for text in written_forms(number)]
        for schema in [{"enum": listed}, {"allOf": [{"enum": [*listed, None]}, {"enum": [*map(float, listed), None]}]}]:
            assert all(json.loads(text) in [*listed, None] for text in agree(reply_driver, schema, texts, walks=2))


def test_only_an_integer_may_lie_beyond_the_doubles(reply_driver):
    texts = ["9" * 1000, "1.7976931348623157e308", "1.8e308", "1e-400", "01", "1.", ".5", "+1", "1e", "-"]
    assert reply_driver(schema={"type": "number"}, texts=texts)["accepted"] == [True, True, False, True] + [False] * 6


def test_a_number_does_not_run_on(reply_driver):
    """Each of these is valid, but its first digits are those of a model that wants an invalid number, or is stuck."""
    for schema, text in [
        ({"type": "integer", "maximum": 100}, "150e-1"),
        ({"type": "integer"}, "19.99e2"),
        ({"type": "integer"}, "7." + "0" * 25),
        ({"type": "number", "maximum": 1}, "5" * 25 + "e-25"),
        ({"type": "number", "minimum": 1}, "0." + "0" * 25 + "1e26"),
    ]:
        assert reply_driver(schema=schema, texts=[text])["accepted"] == [False]


def random_text(rng):
    return "".join(rng.choices(CHARACTERS, k=rng.randrange(5)))


def string_written_forms(text):
    escaped = "".join(f"\\u{unit:04X}" for (unit,) in struct.iter_unpack(">H", text.encode("utf-16-be")))
    return [json.dumps(text), json.dumps(text, ensure_ascii=False).replace("/", "\\/"), f'"{escaped}"']


PATTERNS = [r"^\w+$", r"^\W*$", r"\d", r"^\D+$", r"^\S*$", r"\s", "^.{2,3}$", "^[^]a]+$", "[é-😀]", r"^(?!.*\d)[^\x00]"]
STRING_RULES = [{}, {"minLength": 2, "maxLength": 3}, *({"pattern": pattern} for pattern in PATTERNS)]
STRING_RULES += [{"pattern": pattern, "minLength": 2, "maxLength": 3} for pattern in PATTERNS]


@pytest.mark.parametrize("rule", STRING_RULES, ids=str)
def test_every_string_is_accepted_with_any_escapes_and_no_other(reply_driver, rule):
    rng = random.Random(str(rule))
    texts = [*CHARACTERS, *(random_text(rng) for _ in range(100))]
    if rule.get("pattern", "").endswith("$"):  # Python alone lets $ match before a last line end
        texts = [text for text in texts if not text.endswith("\n")]
    agree(reply_driver, {"type": "string"} | rule, [one for text in texts for one in string_written_forms(text)])


def test_half_a_surrogate_pair_is_no_character(reply_driver):
    texts = [r'"\ud83d"', r'"\ude00"', r'"\ud83d\u0041"', r'"\ude00\ud83d"']
    assert not any(reply_driver(schema={"type": "string"}, texts=texts)["accepted"])


def test_listed_strings_and_names_are_accepted_with_any_escapes(reply_driver):
    rng = random.Random(0)
    for _ in range(10):
        listed = [random_text(rng) + "é" for _ in range(3)]
        near = [text for one in [*listed, listed[0][:-1], listed[1] + "a", ""] for text in string_written_forms(one)]
        agree(reply_driver, {"enum": listed}, near)
        members = {"properties": {listed[0]: {"type": "null"}}, "additionalProperties": {"type": "boolean"}}
        agree(reply_driver, members, [f"{{{name}: {value}}}" for name in near for value in ["null", "true"]])


def test_a_listed_structure_is_accepted_in_each_form(reply_driver):
    schema = {"enum": [{"b": -0.0, "é": [1, "😀"]}, [2], 3], "allOf": [{"enum": [{"é": [1.0, "😀"], "b": 0}, 3]}]}
    texts = [r'{"\u00e9":[1.0,"\ud83d\ude00"],"b":0}', '{ "é": [1e0, "😀"], "b": -0.0 }', '{"é":[2,"😀"],"b":0}', "[2]"]
    agree(reply_driver, schema, texts)


@pytest.mark.parametrize("rule", [{"minimum": 1}, {"maxLength": 1}], ids=str)
def test_a_keyword_for_numbers_or_strings_leaves_other_types_alone(reply_driver, rule):
    agree(reply_driver, rule, ["0", "12", '""', '"ab"', "null"])


def random_address(rng):
    groups = [rng.choice([0, 0, rng.randrange(1 << 16)]) for _ in range(8)]
    address = ipaddress.IPv6Address(struct.pack(">8H", *groups))
    mixed = f"{address.compressed.rsplit(':', 2)[0]}:{ipaddress.IPv4Address(rng.getrandbits(32))}"
    return rng.choice([address.compressed, address.exploded.upper(), mixed])


@pytest.mark.parametrize(
    ("name", "make"),
    [
        ("date", lambda rng: date.fromordinal(rng.randint(1, 10 ** rng.randint(4, 6) * 3)).isoformat()),
        ("date", lambda rng: f"{rng.randrange(100) * rng.choice([1, 4, 100]):04}-02-29"),
        ("ipv4", lambda rng: str(ipaddress.IPv4Address(rng.getrandbits(32)))),
        ("ipv6", random_address),
        ("uuid", lambda rng: str(uuid.UUID(int=rng.getrandbits(128)))),
        ("email", lambda rng: f"{random_text(rng)}@{random_text(rng)}"),
    ],
    ids=["date", "leap day", "ipv4", "ipv6", "uuid", "email"],
)
def test_a_format_agrees_with_the_checker_of_jsonschema(reply_driver, name, make):
    rng = random.Random(name)
    texts = [make(rng) for _ in range(100)]
    for text in list(texts):
        at = rng.randrange(len(text))
        texts.append(text[:at] + rng.choice(["", "0", "3", "9", "F", ":", "."]) + text[at + 1 :])
    for text in agree(reply_driver, {"type": "string", "format": name}, list(map(json.dumps, texts)), walks=5):
        FormatChecker().check(json.loads(text), name)


def test_times_and_durations_are_accepted_as_libraries_write_them(reply_driver):
    rng = random.Random(0)
    spans = [timedelta(seconds=rng.uniform(-1, 1) * 10 ** rng.randrange(10)) for _ in range(50)]
    moments = [(datetime(900, 1, 1) + span).isoformat() + rng.choice(["Z", "z", "-03:30"]) for span in spans]
    for name, texts in {
        "duration": [pydantic.TypeAdapter(timedelta).dump_python(span, mode="json") for span in spans],
        "date-time": moments + [moment.lower() for moment in moments],
        "time": [moment[11:] for moment in moments],
    }.items():
        answer = reply_driver(schema={"type": "string", "format": name}, texts=list(map(json.dumps, texts)))
        assert all(answer["accepted"]), name


@pytest.mark.parametrize(
    ("name", "valid", "invalid"),
    [
        ("time", ["23:59:59.123456789Z"], ["12:00:00", "24:00:00Z"]),
        ("duration", ["P1Y2D", "PT1H5S", "P2W", "PT0,5S", "PT-0.5S"], ["P", "PT", "P1D2Y", "P1S"]),
        (
            "hostname",
            ["a" * 63 + ".org.", "localhost", "a." * 126 + "b"],
            ["a." * 126 + "bc", "a" * 64, "-a", "a-.b", "a..b", ""],
        ),
    ],
    ids=["time", "duration", "hostname"],
)
def test_a_format_has_the_rare_forms_of_its_standard(reply_driver, name, valid, invalid):
    answer = reply_driver(schema={"type": "string", "format": name}, texts=list(map(json.dumps, valid + invalid)))
    assert answer["accepted"] == [True] * len(valid) + [False] * len(invalid)


@pytest.mark.parametrize("name", FAMILIES)
def test_a_strict_tool_gets_each_valid_value_in_each_syntax(reply_driver, name):
    rules = {
        "id": {"type": "integer"},
        "share": {"type": "number", "minimum": 0, "maximum": 1},
        "code": {"type": "string", "pattern": "^.{1,2000};$", "maxLength": 20},
        "headers": {"type": "object", "additionalProperties": {"type": "integer"}},
    }
    schema = {"type": "object", "properties": rules, "additionalProperties": {"type": "integer"}}
    arguments = [{"id": value} for value in [1234567890123456789, -(10**30), 1.0, 6.022e23, 0.5]]
    arguments += [{"share": value} for value in [2.5e-8, 0.1 + 0.2, 1.5]]
    arguments += [{"code": value} for value in ["a<b && c[d[0]];", "<p>é</p>;", "a<b", "a" * 20 + ";"]]
    arguments += [{"headers": {"Content-Length": 1, "größe": 2, "a b": 3}}, {"x-id": 1}, {"id 2": 1}, {"x-id": 0.5}]
    family = FAMILIES[name]
    options = {"syntax": [name, family.thinking[0]], "tools": {"f": schema}, "strict": True}
    replies = [family.calls(("f", one)) for one in arguments]
    answer = reply_driver(**options, choice=REQUIRED, texts=replies)
    assert (answer["loosened"], answer["accepted"]) == ([], [Validator(schema).is_valid(one) for one in arguments])
    for one, (_, _, calls) in zip(arguments, reply_driver(**options, read=replies, step=5)["read"], strict=True):
        assert [json.loads(text) for _, text in calls] == [one]


def test_a_pattern_that_cannot_keep_out_a_closing_tag_is_loosened(reply_driver):
    family = FAMILIES["Qwen XML"]
    tools = {"f": {"properties": {"a": {"type": "string", "pattern": "^.{2,}=.{2,5000}$"}}}}
    replies = [family.calls(("f", {"a": text})) for text in ["a<b=cd", "a"]]
    answer = reply_driver(syntax=["Qwen XML", "<think>"], tools=tools, choice=REQUIRED, texts=replies)
    assert (answer["loosened"], answer["accepted"]) == (["pattern"], [True, False])


def test_ambiguous_counts_match_as_in_python(reply_driver):
    rng = random.Random(0)
    parts = ["a+b*", "a|aa|b", "(a|ab){1,3}", "a?b?", "[ab]{2,3}", "(a+b?){2,}"]
    for _ in range(60):
        lowest = rng.randrange(5)
        count = f"{{{lowest},{rng.choice(['', lowest, lowest + 1, lowest + 3])}}}"
        pattern = f"{rng.choice(['', 'a*'])}({rng.choice(parts)}){count}{rng.choice(['', 'b'])}"
        texts = ["".join(rng.choices("aab", k=rng.randrange(11))) for _ in range(60)]
        accepted = reply_driver(regex=pattern, texts=texts)["accepted"]
        assert accepted == [bool(re.fullmatch(pattern, text)) for text in texts], pattern
