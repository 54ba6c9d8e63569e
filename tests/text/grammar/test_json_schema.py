"""Schemas as grammars, compared with jsonschema."""

import json
from datetime import datetime
from decimal import Decimal
from fractions import Fraction
from typing import Annotated, Literal

import pydantic
import pytest
from jsonschema import Draft7Validator, Draft202012Validator, FormatChecker, SchemaError, validators
from openai.lib._pydantic import to_strict_json_schema

FORMATS = FormatChecker()
FORMATS.checks("date-time", ValueError)(
    lambda text: not isinstance(text, str) or datetime.fromisoformat(text.upper()).tzinfo
)
STRING, INTEGER, NUMBER, NULL = ({"type": name} for name in ["string", "integer", "number", "null"])


def record(optional=(), **members):
    return {"type": "object", "properties": members, "required": [name for name in members if name not in optional]}


def ref(name):
    return {"$ref": f"#/$defs/{name}"}


PETS = {"Cat": record(kind={"const": "cat"}, lives=INTEGER), "Dog": record(kind={"const": "dog"})}
TREE = record(["children"], value=INTEGER, children={"type": "array", "items": ref("Tree"), "maxItems": 2})
DRAFT_7 = {"$schema": Draft7Validator.META_SCHEMA["$id"]}

DECIMAL = r"^(?!^[-+.]*$)[+-]?0*(?:\d{0,3}|(?=[\d.]{1,6}0*$)\d{0,3}\.\d{0,2}0*$)"

# A schema, and ordinary documents: valid ones and others.
ENFORCED = {
    "anything": ({}, [None, -1.5e-07, 'é\n"\\\x01', [[], {}], {"": [True]}]),
    "optional members": (record("ac", a=INTEGER, b=STRING, c=NULL), [{"b": ""}, {"a": 1, "b": "", "c": None}, {}]),
    "odd names": (record(**{'a"b': NULL, "é\n": NULL, "": NULL}), [{'a"b': None, "é\n": None, "": None}]),
    "pydantic optional": (record("a", a={"anyOf": [STRING, NULL], "default": None, "title": "A"}), [{}, {"a": None}]),
    "pydantic union": ({"$defs": PETS, "oneOf": [ref("Cat"), ref("Dog")]}, [{"kind": "dog"}, {"kind": "cat"}]),
    "cycle": ({"$defs": {"Tree": TREE}, **ref("Tree")}, [{"value": 1, "children": [{"value": 2}]}, {"children": []}]),
    "cycle to the root": ({"anyOf": [NULL, record(next={"$ref": "#"})]}, [{"next": {"next": None}}, {"next": 1}]),
    "escaped reference": ({"$defs": {"a/b c": INTEGER}, **ref("a~1b%20c")}, [1, "a"]),
    "allOf": ({"allOf": [record(a={"minimum": 1}), record(a={"maximum": 3}, b=NULL)]}, [{"a": 2, "b": None}, {"a": 2}]),
    "closed allOf": ({"allOf": [record(a=NULL) | {"additionalProperties": False}, record("b", b=NULL)]}, [{"a": None}]),
    "one of two members": (record("ab", a=NULL, b=NULL) | {"anyOf": [{"required": ["a"]}, {"required": ["b"]}]}, [{}]),
    "oneOf by type": ({"oneOf": [{"const": "auto"}, INTEGER]}, ["auto", 3, "3"]),
    "types": ({"type": ["string", "null", "integer"], "maxLength": 2, "minimum": 0}, ["ab", "abc", None, 0, -1]),
    "enum": ({"enum": ["a", "long", 1, 9, None, {"b": [1, 2]}], "maxLength": 2, "maximum": 5}, ["a", "long", 1, 9]),
    "lengths": (STRING | {"minLength": 2, "maxLength": 3}, ["😀", "😀😀😀", "\n\n", "abcd"]),
    "long string": (STRING | {"maxLength": 65536}, ["a" * 100]),
    "pattern": (STRING | {"pattern": r'^[A-Z]\d{2}("|\\|\n)?$'}, ["A12", 'A12"', "A12\\", "a12"]),
    "unanchored pattern": (STRING | {"pattern": "@"}, ["@", "x@y", "a"]),
    "pattern and lengths": (STRING | {"pattern": "^#[a-f]+$", "minLength": 3, "maxLength": 4}, ["#a", "#abc", "#abcd"]),
    "date": (STRING | {"format": "date"}, ["2024-02-29", "2023-02-29", "1900-02-29", "2000-02-29", "2024-04-31"]),
    "date-time": (STRING | {"format": "date-time"}, ["2024-01-31T23:59:59.5+01:00", "2024-01-31T24:00:00Z"]),
    "uuid": (STRING | {"format": "uuid"}, ["123e4567-e89b-12d3-a456-426614174000", "123"]),
    "email": (STRING | {"format": "email"}, ["a.b+c@example.org", "a"]),
    "addresses": (record(a={"format": "ipv4", **STRING}, b={"format": "ipv6", **STRING}), []),
    "array": ({"type": "array", "items": INTEGER, "minItems": 2, "maxItems": 3}, [[1], [1, 2], [1, 2, 3, 4]]),
    "tuple": ({"prefixItems": [STRING, NULL], "items": False, "minItems": 1}, [[], [""], ["", None], ["", None, 1]]),
    "zod tuple": (DRAFT_7 | {"items": [NULL], "additionalItems": INTEGER, "minItems": 2}, [[None, 1, 2], [None]]),
    "map": ({"additionalProperties": INTEGER, "minProperties": 1}, [{"a": 1, "b": 2}, {"a": ""}, {}]),
    "other members": (record("a", a=NULL) | {"additionalProperties": INTEGER}, [{"a": None, "ab": 1}, {"a": 1}]),
    "zod record": ({"type": "object", "propertyNames": {"enum": ["a", 1]}}, [{"a": 1}, {"b": 1}]),
    "names in branches": ({"type": "object", "propertyNames": {"anyOf": [{"maxLength": 1}]}}, [{"a": 1}, {"ab": 1}]),
    "small map": ({"additionalProperties": NULL, "maxProperties": 1}, [{}, {"a": None}, {"a": None, "b": None}]),
    "look-ahead": (STRING | {"pattern": r"^(?=.*\d)(?!.*x).{3,5}$"}, ["ab1", "abc", "ax1", "a1"]),
    "pydantic 2.12 decimal": (STRING | {"pattern": DECIMAL}, ["123.45", "-0.5", "+.", ""]),
    "slug": (STRING | {"pattern": "^[a-z]+(-[a-z]+)*$", "maxLength": 5}, ["ab-cd", "ab-cde", "ab-"]),
    "two patterns": ({"allOf": [{"pattern": "^a"}, {"pattern": "b$"}]}, ["ab", "a", "b"]),
    "short email": (STRING | {"format": "email", "maxLength": 12}, ["a@b.org", "a@example.org"]),
    "long email": (STRING | {"format": "email", "maxLength": 254}, ["a" * 250 + "@b.c", "a" * 251 + "@b.c"]),
    "filtered enum": (
        {"enum": [0, 1.5, 2, -3, "a", "b"], "multipleOf": 1.5, "pattern": "a"},
        [0, 1.5, 2, -3, "a", "b"],
    ),
    "set": (
        {"items": {"enum": ["a", "b", 1, 1.0]}, "uniqueItems": True, "minItems": 1, "maxItems": 2},
        [[], ["b", "a"], ["a", "a"], [1, "a", "b"], [1, 1.0]],
    ),
    "names by pattern": (
        record(xa={"maximum": 5}) | {"patternProperties": {"^x": INTEGER, "y$": NULL}, "additionalProperties": STRING},
        [
            {"xa": 1, "xb": 9, "y": None, "z": ""},
            {"xa": 0.5},
            {"xa": 1, "xb": ""},
            {"xa": 1, "xy": 1},
            {"xa": 1, "z": 1},
        ],
    ),
    "nested union": (
        {"$defs": PETS, "oneOf": [{"oneOf": [ref("Cat"), ref("Dog")]}, record(kind={"const": "eel"})]},
        [{"kind": "dog"}, {"kind": "eel"}, {"kind": "ant"}],
    ),
    "no names": ({"type": "object", "propertyNames": False}, [{}, {"a": 1}]),
}

RANGES = [
    INTEGER | {"minimum": -12, "maximum": 105},
    INTEGER | {"exclusiveMinimum": 0.5, "exclusiveMaximum": 100},
    INTEGER | {"minimum": -9007199254740991, "maximum": 9007199254740991},
    NUMBER | {"minimum": 0.1, "exclusiveMaximum": 0.3},
    NUMBER | {"exclusiveMinimum": 0},
    NUMBER | {"minimum": -10.05, "maximum": -0.01},
    NUMBER | {"multipleOf": 1, "maximum": 10},
]

# A schema, the keyword that is loosened, and a valid document.
LOOSENED = [
    ({"not": NULL}, "not", 1),
    ({"if": NULL, "then": False}, "if", 1),
    ({"allOf": [{"multipleOf": 2**61 - 1}, {"multipleOf": 997}]}, "multipleOf", 997 * (2**61 - 1)),
    ({"type": "array", "uniqueItems": True}, "uniqueItems", [1, 2]),
    ({"type": "array", "contains": NULL}, "contains", [None]),
    ({"enum": [[1, 1], [1]], "uniqueItems": True}, "uniqueItems", [1]),
    ({"enum": [{}, {"a": 1}], "minProperties": 1}, "minProperties", {"a": 1}),
    ({"oneOf": [INTEGER, NUMBER]}, "oneOf", 0.5),
    (STRING | {"pattern": "(?<!a)b"}, "pattern", "b"),
    (STRING | {"pattern": "b.{30}c", "maxLength": 99}, "maxLength", "b" * 31 + "c"),
    ({"patternProperties": {r"\bx": NULL}, "additionalProperties": False}, "patternProperties", {"x": None}),
    ({"type": "object", "propertyNames": {"not": {"const": "a"}}}, "not", {"b": 1}),
    (record("ab", a=INTEGER, b=NULL) | {"maxProperties": 1}, "maxProperties", {"a": 1}),
    (record(a=NULL) | {"dependentRequired": {"a": ["b"]}}, "dependentRequired", {"a": None}),
    ({"$ref": "other.json"}, "$ref", 1),
]


def check(reply_driver, schema, documents):
    validator = validators.validator_for(schema, Draft202012Validator)(schema, format_checker=FORMATS)
    styles = [
        {"ensure_ascii": False},
        {"ensure_ascii": False, "indent": 2},
        {"separators": ",:", "ensure_ascii": False},
    ]
    texts = [json.dumps(document, **style) for document in documents for style in styles]
    answer = reply_driver(schema=schema, texts=texts, walks=6)
    assert answer["loosened"] == []
    assert {text: validator.is_valid(json.loads(text)) for text in texts} == dict(
        zip(texts, answer["accepted"], strict=True)
    )
    assert answer["walked"]
    for text in answer["walked"]:
        validator.validate(json.loads(text))


@pytest.mark.parametrize("name", ENFORCED)
def test_a_grammar_allows_only_valid_documents_and_all_ordinary_ones(reply_driver, name):
    check(reply_driver, *ENFORCED[name])


@pytest.mark.parametrize("schema", RANGES, ids=str)
def test_numbers_keep_to_their_bounds(reply_driver, schema):
    bounds = [value for key, value in schema.items() if key != "type"]
    near = [round(bound + step, 3) for bound in bounds for step in (-1, -0.001, 0, 0.001, 1)]
    check(reply_driver, schema, [int(number) if number == int(number) else number for number in [*near, 0, 9, 99]])


@pytest.mark.parametrize(("schema", "keyword", "document"), LOOSENED, ids=[row[1] for row in LOOSENED])
def test_what_cannot_be_enforced_is_reported_or_refused(reply_driver, schema, keyword, document):
    answer = reply_driver(schema=schema, texts=[json.dumps(document)])
    assert (answer["loosened"], answer["accepted"]) == ([keyword], [True])
    assert f"use of {keyword} cannot be enforced" in reply_driver(schema=schema, strict=True)["error"]


@pytest.mark.parametrize(
    ("schema", "error"),
    [
        (False, "No text at all"),
        (INTEGER | {"minimum": 0.1, "maximum": 0.9}, "No text at all"),
        (record(next={"$ref": "#"}), "No text at all"),
        ({"allOf": [{}] * 300}, "more than 200 subschemas"),
        ({"dependencies": dict.fromkeys(range(3000), True), "anyOf": [{}] * 2000}, "too many combinations"),
    ],
    ids=range(5),
)
def test_an_impossible_or_explosive_schema_is_refused(reply_driver, schema, error):
    assert error in reply_driver(schema=schema)["error"]


@pytest.mark.parametrize("step", ["1", "5", "7", "360", "1024", "86400", "0.5", "0.01", "0.25", "0.003", "12.5"])
@pytest.mark.parametrize("bounds", [{}, {"minimum": -30, "exclusiveMaximum": 1000.5}], ids=["open", "bounded"])
@pytest.mark.parametrize("kind", ["integer", "number"])
def test_multiples_are_exact(reply_driver, step, bounds, kind):
    """Compared in fractions: jsonschema divides floats, and so finds that 0.07 is no multiple of 0.01."""

    def is_valid(text):
        number = Fraction(text)
        fits = bounds.get("minimum", number) <= number < bounds.get("exclusiveMaximum", number + 1)
        return fits and number % Fraction(step) == 0 and (kind == "number" or number.denominator == 1)

    near = [
        Decimal(step) * times + off for times in (-61, -3, 0, 1, 2, 7, 1000, 123456) for off in (0, 1, Decimal("0.1"))
    ]
    texts = [f"{number.normalize():f}" for number in near]
    answer = reply_driver(schema={"type": kind, "multipleOf": float(step)} | bounds, texts=texts, walks=3, strict=True)
    assert dict(zip(texts, answer["accepted"], strict=True)) == {text: is_valid(text) for text in texts}
    assert answer["walked"] and all(map(is_valid, answer["walked"]))


def test_what_the_sdk_makes_of_a_pydantic_model_is_enforced(reply_driver):
    cat = pydantic.create_model("Cat", kind=Literal["cat"])
    dog = pydantic.create_model("Dog", kind=Literal["dog"])
    model = pydantic.create_model(
        "Order",
        count=pydantic.conint(multiple_of=5, ge=0, le=500),
        price=pydantic.confloat(multiple_of=0.25, gt=0, lt=100),
        sizes=set[Literal["S", "M", "L"]],
        pet=Annotated[cat | dog, pydantic.Field(discriminator="kind")],
        stock=pydantic.conlist(tuple[bool, Literal["a"]], max_length=2),
        by_code=Annotated[dict[pydantic.constr(pattern="^[A-Z]{2}$"), bool], pydantic.Field(max_length=2)],
        slug=pydantic.constr(pattern="^[a-z]+(-[a-z]+)*$", max_length=8),
    )
    walked = reply_driver(schema=to_strict_json_schema(model), strict=True, walks=12)["walked"]
    assert walked
    for text in walked:
        model.model_validate_json(text)


@pytest.mark.parametrize(
    ("schema", "place"),
    [
        ({"type": "hiccup"}, "/type"),
        (record(a={"type": ["string", 1]}), "/properties/a/type"),
        ({"anyOf": [NULL, "string"]}, "/anyOf/1"),
        ({"$defs": {"a/b": {"items": {"minLength": -1}}}}, "/$defs/a~1b/items/minLength"),
        ({"properties": ["a"]}, "/properties"),
        ({"required": "a"}, "/required"),
        ({"multipleOf": 0}, "/multipleOf"),
        ({"enum": "a"}, "/enum"),
        ("object", ""),
    ],
    ids=range(9),
)
def test_a_malformed_schema_fails_a_strict_format_but_not_a_tool(reply_driver, schema, place):
    with pytest.raises(SchemaError):
        Draft202012Validator.check_schema(schema)
    assert f'malformed: "#{place}" must be' in reply_driver(schema=schema, strict=True)["error"]
    assert ("error" in reply_driver(schema=schema)) == (place == "" or place.endswith("/type"))
    assert "error" not in reply_driver(syntax=["Qwen JSON", "<think>"], tools={"f": schema}, strict=True)


def test_draft_3_forms_are_loosened(reply_driver):
    answer = reply_driver(schema=record(a={"type": "any"}, b=record() | {"required": True}), texts=['{"a":1,"b":{}}'])
    assert (answer["loosened"], answer["accepted"]) == (["required", "type"], [True])


@pytest.mark.parametrize(("pattern", "text"), [(r"\S", " "), ("^(?!b)", "b")])
@pytest.mark.parametrize(("longest", "loosened"), [(65536, []), (1_000_000, ["maxLength"])])
def test_a_generous_length_beside_a_pattern_never_shortens_a_string(reply_driver, pattern, text, longest, loosened):
    schema = STRING | {"pattern": pattern, "maxLength": longest}
    answer = reply_driver(schema=schema, texts=[json.dumps("a" * 2000), json.dumps(text)])
    assert (answer["loosened"], answer["accepted"]) == (loosened, [True, False])


def test_costly_keywords_are_loosened_before_they_fill_a_grammar(reply_driver):
    letters = {"type": "array", "uniqueItems": True, "items": {"enum": list("abcdefghij")}}
    tools = {f"f{i}": record(a=INTEGER | {"multipleOf": 389}, b=letters) for i in range(60)}
    answer = reply_driver(syntax=["Qwen JSON", "<think>"], tools=tools, strict=True)
    assert answer["loosened"] == ["uniqueItems"]


def test_a_grammar_names_what_it_loosens_in_tools(reply_driver):
    tools = {"f": record(a={"not": NULL}), "g": False}
    assert reply_driver(syntax=["Qwen JSON", "<think>"], tools=tools, strict=True)["loosened"] == ["*", "not"]
