"""The string ops that surround a text model."""

from __future__ import annotations

from typing import Any

import numpy as np

from ....base.dtypes import INT32
from ....graph.ir import Value
from ....graph.types import STRING
from ...table import OpTable
from ...unsupported import Unsupported
from ..call import Call
from .ragged import ragged_places

op = OpTable()


def _map(c: Call, function: str, *operands: Any, dtype: np.dtype = STRING) -> Value:
    return c("map_strings", *operands, function=function, dtype=dtype)


def _separator(c: Call) -> bytes:
    return c.node.raw("separator").s


op("StringStrip")(lambda c, x: _map(c, "strip", x))
op("StringJoin")(lambda c, xs: _map(c, "join", c.b.constant(_separator(c), STRING), *xs))


@op("StringLower StringUpper")
def _change_case(c: Call, x: Value) -> Value:
    c.choice("encoding", {"": None})
    return _map(c, c.node.op.removeprefix("String").lower(), x)


@op("StringLength")
def _length(c: Call, x: Value) -> Value:
    return _map(c, c.choice("unit", {"BYTE": "length", "UTF8_CHAR": "characters"}), x, dtype=INT32)


@op("Substr")
def _substring(c: Call, x: Value, start: Value, length: Value) -> Value:
    return _map(c, c.choice("unit", {"BYTE": "substring"}), x, start, length)


@op("StringToNumber")
def _to_number(c: Call, x: Value) -> Value:
    return _map(c, "float" if c["out_type"].kind == "f" else "integer", x, dtype=c["out_type"])


@op("AsString")
def _as_string(c: Call, x: Value) -> Value:
    if x.dtype.kind not in "iu" or c["width"] > 0:
        raise Unsupported("anything but plain integers")
    digits = _map(c, "decimal", x)
    if c["fill"] not in ("+", " ") or x.dtype.kind == "u":
        return digits
    signed = _map(c, "join", c.like(digits, ""), c.b.constant(c["fill"].encode(), STRING), digits)
    return c("where", c("less", x, 0), digits, signed)


@op("ReduceJoin")
def _reduce_join(c: Call, x: Value, axes: Value) -> Value:
    is_empty = c("equal", c.reduce("prod", c("shape", x), 0), 0)
    for axis in (order := [c.axis(x, axis) for axis in c.integers(axes)]):
        x = c.expand(c("join_strings", x, axis=axis, separator=_separator(c)), axis)
    if len(order) > 1:  # Joining one axis at a time would put separators between no strings.
        x = c("where", is_empty, c.like(x, ""), x)
    return x if c["keep_dims"] else c("squeeze", x, axes=tuple(order))


@op("StringSplitV2")
def _split(c: Call, x: Value, separator: Value) -> list[Value]:
    pieces, lengths = c("split_strings", x, separator, limit=c["maxsplit"])
    shape = c.vector(c.b.dim(lengths, 0), c("maximum", c.reduce("max", lengths, 0), 0))
    return [c("stack", *ragged_places(c, lengths), axis=1), pieces, shape]
