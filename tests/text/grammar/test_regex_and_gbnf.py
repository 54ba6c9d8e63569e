"""Regular expressions and GBNF, compared with Python's re, and the token masks that come from them."""

import itertools
import json
import random
import re
from itertools import product

import pytest

SHORT_TEXTS = ["".join(letters) for length in range(5) for letters in product("abé", repeat=length)]


def random_pattern(rng, depth=0):
    def atom():
        if depth < 2 and rng.random() < 0.4:
            return rng.choice(["(", "(?:"]) + random_pattern(rng, depth + 1) + ")"
        return rng.choice(["a", "b", "é", ".", "[^a]", "[a-b]", r"\w", r"\W", r"[\x61\u00e9]"])

    def sequence():
        counts = ["", "", "", "*", "+", "?", "*?", "{2}", "{0}", "{1,2}", "{2,}"]
        return "".join(atom() + rng.choice(counts) for _ in range(rng.randrange(3)))

    return "|".join(sequence() for _ in range(rng.randint(1, 2)))


def matches(pattern, texts, how=re.fullmatch):
    return [bool(how(pattern, text, re.ASCII)) for text in texts]


def test_random_patterns_agree_with_python(reply_driver):
    rng = random.Random(1)
    for _ in range(40):
        pattern = random_pattern(rng)
        assert reply_driver(regex=pattern, texts=SHORT_TEXTS)["accepted"] == matches(pattern, SHORT_TEXTS), pattern


@pytest.mark.parametrize("pattern", ["ab", "^a|b$", "(^a|b)é", "^$", "^", "$", "^(a|b+)$", "a*$"])
def test_a_pattern_in_a_schema_matches_anywhere(reply_driver, pattern):
    texts = [json.dumps(text, ensure_ascii=False) for text in SHORT_TEXTS]
    assert reply_driver(schema={"pattern": pattern}, texts=texts)["accepted"] == matches(
        pattern, SHORT_TEXTS, re.search
    )


@pytest.mark.parametrize("pattern", [r"[\u007e-\u0801]", "[^\u07ff-\U0001003f]", r"[\d\-.\]]", r"[^\S\n]|\t|\{|{"])
def test_classes_hold_across_the_lengths_of_utf8(reply_driver, pattern):
    edges = [0x7F, 0x7FF, 0x83F, 0xD7FE, 0xE001, 0xFFFF, 0x1003F, 0x10FFFE]
    texts = [chr(edge + step) for edge in edges for step in (-1, 0, 1)] + list("0-.]\n\t {a")
    assert reply_driver(regex=pattern, texts=texts)["accepted"] == matches(pattern, texts)


def test_javascript_escapes_name_characters_beyond_16_bits(reply_driver):
    assert reply_driver(regex=r"\ud83d\ude00\u{1F600}", texts=["😀😀"])["accepted"] == [True]


@pytest.mark.parametrize(
    ("grammar", "pattern"),
    [
        ('root ::= root "a" | "b"', "ba*"),
        ('root ::= "a" root | ""', "a*"),
        ('root ::= root root | "a" | "é" |', "[aé]*"),
        ('root ::= x "a" | "é"\nx ::= y root "b"\ny ::= y y | ""', "é(ba)*"),
        ('root ::= ("a"?){2,3} ("b"*)+', "a{0,3}b*"),
        ('root ::= "a" | "b" never\nnever ::= "a" never', "a"),
        ('root ::= "a" root "b" | ""', "|ab|aabb"),
        (
            '\ufeff# note\r\nroot ::= (\r\n  [^a] | # why\r\n  "\\x61" .\r\n) my-end\r\nmy-end ::= "\\u00e9"?\r\n',
            "([^a]|a.)é?",
        ),
        ("root ::= [ab]{2,999999999}", "[ab]{2,}"),
    ],
)
def test_gbnf_of_any_shape_agrees_with_an_equal_pattern(reply_driver, grammar, pattern):
    assert reply_driver(gbnf=grammar, texts=SHORT_TEXTS)["accepted"] == matches(pattern, SHORT_TEXTS)


@pytest.mark.parametrize(
    ("kind", "source", "error"),
    [
        ("gbnf", 'root ::= "a"\r\nx ::= "\\q"', "unknown escape, at line 2, column 9"),
        ("gbnf", 'root ::= "é" ("a"', "needs ')', at line 1, column 18"),
        ("gbnf", 'root ::= "a")', "needs a rule, as in 'name ::= ...', at line 1, column 13"),
        ("gbnf", 'root ::= "a', "ends too early"),
        ("gbnf", "root ::= x", "does not define the rule 'x'"),
        ("gbnf", "", "does not define the rule 'root'"),
        ("gbnf", "root ::= root", "No text at all"),
        ("gbnf", "root ::= <think>", "names a token"),
        ("gbnf", "root ::= " + "(" * 1000, "nests too deep"),
        ("regex", "(" * 1000, "nests too deep"),
        ("regex", "(?<=a)b", "look-behind"),
        ("regex", r"(a)\1", "escape that is not supported"),
        ("regex", "a{3,2}", "wrong way round"),
        ("regex", "[b-a]", "runs backwards"),
        ("regex", "(?=.*a.{40}$).*", "too many combinations"),
    ],
    ids=range(15),
)
def test_errors_say_what_and_where(reply_driver, kind, source, error):
    assert error in reply_driver(**{kind: source})["error"]


@pytest.mark.parametrize(
    "grammar",
    [
        {"schema": {"type": "array", "items": {"type": "string", "maxLength": 3}, "maxItems": 2}},
        {"gbnf": 'root ::= root root | "[" root "]" | "ab" | "😀" | "<|end|>" | "<|return|>"'},
        {"syntax": ["gpt-oss", "<|channel|>analysis<|message|>"], "reasoning": 2, "regex": "a+é"},
        {"gbnf": 'root ::= ([a-z ]{30,70} "."){2}'},
        {"gbnf": 'root ::= [a-z ]{0,60} "!" [^!]{90}'},
        {"schema": {"type": "string", "pattern": "^([a-z]+ )+[0-9]{9}$", "maxLength": 60}},
        {"schema": {"type": "array", "items": {"type": "number", "maximum": 2.5, "multipleOf": 0.07}, "maxItems": 2}},
    ],
    ids=[
        "schema",
        "ambiguous",
        "reasoning",
        "counts within counts",
        "counts far from their bounds",
        "automaton",
        "numbers",
    ],
)
def test_a_mask_equals_trying_each_token_on_an_uncached_recognizer(reply_driver, grammar):
    assert reply_driver(**grammar, walks=2, audit=True)["walked"]


@pytest.mark.parametrize("pattern", ["a", r"\S+", r"^(\w+ ?)*$"])
def test_an_ambiguous_pattern_costs_no_more_as_the_text_grows(reply_driver, pattern):
    assert reply_driver(schema={"pattern": pattern}, texts=[f'"{"ab" * 20_000}"'])["accepted"] == [True]


def pattern_with_look_ahead(rng, depth):
    if depth == 0:
        return rng.choice(["a", "b", "[ab]", ".", "^", "$", "c"])
    left, right = pattern_with_look_ahead(rng, depth - 1), pattern_with_look_ahead(rng, depth - 1)
    return rng.choice(["{}{}", "(?:{}|{})", "(?={}){}", "(?!{}){}", "(?:{})*{}", "{}(?:{}){{0,2}}"]).format(left, right)


def test_look_ahead_and_anchors_match_as_in_python(reply_driver):
    rng = random.Random(0)
    texts = ["".join(letters) for size in range(4) for letters in itertools.product("abc", repeat=size)]
    for _ in range(100):
        pattern = pattern_with_look_ahead(rng, 3)
        whole = reply_driver(regex=f"{pattern}|z", texts=texts)
        assert whole["accepted"] == [bool(re.fullmatch(pattern, text)) for text in texts], pattern
        within = reply_driver(schema={"pattern": f"{pattern}|z"}, texts=[f'"{text}"' for text in texts])
        assert within["accepted"] == [bool(re.search(pattern, text)) for text in texts], pattern


def test_an_ambiguous_count_that_is_too_large_for_a_dfa_still_matches(reply_driver):
    texts = ["a" * 89, "a" * 90, "ab " * 92, "ab " * 93, "ab " * 44, "ab " * 45]
    answer = reply_driver(regex=r"(\S+\s*){90,92}", texts=texts)
    assert answer["accepted"] == [False, True, True, False, False, True]
