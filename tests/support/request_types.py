"""Walks the TypedDicts in which an SDK describes its requests, and makes a small value for each field at any depth."""

import collections.abc
import functools
import types
import typing

import typing_extensions as te

PLAIN = {str: "f", int: 1, float: 0.5, bool: True}
MOST_LITERALS = 8  # a longer Literal only lists models or voices


def bare(kind):
    while te.get_origin(kind) in (te.Required, te.NotRequired, te.Annotated):
        kind = te.get_args(kind)[0]
    return kind


@functools.cache
def fields_of(typed_dict):
    return te.get_type_hints(typed_dict, include_extras=True)


@functools.cache
def smallest(kind):
    return next(samples(kind))[1]


def samples(kind, holder=None, walked=None):
    """Yields the keys that lead to a field, a value in which that field is set, and the field's own value.

    The first sample has only the required fields. A type's fields are walked once for each type that holds it.
    """
    kind, walked = bare(kind), set() if walked is None else walked
    origin, arguments = te.get_origin(kind), te.get_args(kind)
    if origin in (typing.Union, types.UnionType):
        for branch in arguments:
            yield from samples(branch, holder, walked)
    elif origin in (typing.Literal, te.Literal):
        yield from (((), value, None) for value in arguments[:MOST_LITERALS])
    elif te.is_typeddict(kind):
        fields = fields_of(kind)
        needed = [key for key, field in fields.items() if te.get_origin(field) is te.Required or key == "type"]
        base = {key: smallest(fields[key]) for key in needed}
        if (holder, kind) in walked:
            return
        walked.add((holder, kind))
        yield (), base, None
        for key, field in fields.items():
            yield from (((key, *keys), base | {key: value}, leaf) for keys, value, leaf in samples(field, kind, walked))
    elif origin in (dict, collections.abc.Mapping) or kind is object:
        yield (), {}, None
    elif origin is not None and issubclass(origin, collections.abc.Iterable):
        yield from ((keys, [value], leaf) for keys, value, leaf in samples(arguments[0], holder, walked))
    elif kind in PLAIN:
        yield (), PLAIN[kind], PLAIN[kind]


def with_leaf(value, keys, leaf):
    """A copy of a sample, with `leaf` as the value of the field that `keys` lead to."""
    if isinstance(value, list):
        return [with_leaf(value[0], keys, leaf)]
    return value | {keys[0]: with_leaf(value[keys[0]], keys[1:], leaf)} if keys else leaf
