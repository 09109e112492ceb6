"""Primitives that combine or order the elements along an axis."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial

import numpy as np

from ....base.dtypes import BOOL, INT32
from ....graph.ir import Value
from ... import formulas
from ...table import OpTable
from ...unsupported import Unsupported
from ..call import Call
from .control import scan

op = OpTable()

_KINDS = {"sum": "sum", "prod": "prod", "max": "max", "min": "min", "and": "all", "or": "any"}


@op("reduce_sum reduce_prod reduce_max reduce_min reduce_and reduce_or")
def _reduce(c: Call, x: Value) -> Value:
    kind = _KINDS[c.equation.primitive.name.removeprefix("reduce_")]
    if kind in ("all", "any") and x.dtype != BOOL:
        raise Unsupported("the bits of integers")
    return c.reduce(kind, x, *c.axes("axes"))


def _ordered(c: Call, x: Value) -> Value:
    """Return `x` in a dtype whose order the graph's ops know."""
    if x.dtype.kind == "c":
        raise Unsupported("complex numbers")
    return c.cast(x, INT32) if x.dtype == BOOL else c.full_precision(x)


@op("argmax argmin")
def _position(c: Call, x: Value) -> Value:
    return c.cast(c(c.equation.primitive.name, _ordered(c, x), axis=c.axes("axes")[0]), c.dtype)


@op("cumsum cumprod")
def _running(c: Call, x: Value) -> Value:
    name = c.equation.primitive.name
    return c(name, x, axis=int(c["axis"]), exclusive=False, reverse=bool(c["reverse"]))


@op("cummax cummin cumlogsumexp")
def _running_by_steps(c: Call, x: Value) -> Value:
    name, rows = c.equation.primitive.name, c.move_axis(x, int(c["axis"]), 0)
    length, *dims = c.dims(rows)
    if length.as_dim == 0:
        return x
    if name == "cumlogsumexp":
        combine, start = partial(formulas.log_add_exp, c), c("fill", dims, c.like(x, -math.inf))
    else:
        combine = partial(c, "maximum" if name == "cummax" else "minimum")
        start = c.pick(rows, 0, -1 if c["reverse"] else 0)

    def step(state: Sequence[Value], items: Sequence[Value]) -> list[Value]:
        return [combine(*state, *items)] * 2

    _, result = scan(c, step, [start], [rows], length, [(x.dtype, dims)], c["reverse"])
    return c.move_axis(result, 0, int(c["axis"]))


@op("sort")
def _sort(c: Call, *operands: Value) -> list[Value]:
    """Stable sorts, from the last key to the first, sort by them all."""
    axis, results = int(c["dimension"]), list(operands)
    length = c.size(c.operand_shape(0)[axis])
    for position in reversed(range(c["num_keys"])):
        _, order = c("top_k", _ordered(c, results[position]), length, axis=axis, largest=False)
        results = [c("take_along", x, order, axis=axis, wrap=False) for x in results]
    return results


@op("top_k")
def _top_k(c: Call, x: Value) -> list[Value]:
    axis = c.axis(x, -1 if c["axis"] is None else int(c["axis"]))
    keys = _ordered(c, x)
    if keys.dtype.kind == "f":  # Unlike `sort`, it goes by the bits: 0.0 is above -0.0.
        bits = c("bitcast", keys, dtype=np.dtype(f"i{keys.dtype.itemsize}"))
        flipped = c("bitwise_xor", bits, np.iinfo(bits.dtype).max)
        keys = c("where", c("less", bits, 0), flipped, bits)
    _, places = c("top_k", keys, c.size(c["k"]), axis=axis, largest=True)
    return [c("take_along", x, places, axis=axis, wrap=False), c.cast(places, INT32)]
