"""Writes a `Count` as nodes: as a formula where one fits, and otherwise as a table."""

from __future__ import annotations

import math

import numpy as np

from ...base.dtypes import FLOAT64
from ...graph.builder import Builder
from ...graph.ir import Value
from .counts import Count


def evaluated(b: Builder, count: Count, n: Value) -> Value:
    """Return the count at `n`, which may be a vector. It is int64, or float64 for fractions."""
    whole = _numerators(b, count, n)
    return whole if count.unit == 1 else b("div", b("cast", whole, dtype=FLOAT64), count.unit)


def _plus(b: Builder, x: Value, number: int) -> Value:
    return b("add", x, number) if number >= 0 else b("sub", x, -number)


def _numerators(b: Builder, count: Count, n: Value) -> Value:
    """The formula is `jump * ((rate * n + shift) // period) + rest`, after a flat start."""
    table, start, period = count.table, count.start, count.period
    jump = math.gcd(count.gain, int(np.gcd.reduce(table[start:] - table[-1]))) or 1
    rate, rest, places = count.gain // jump, int(table[-1]) % jump, np.arange(len(table))
    shift = int(((table - rest) // jump * period - rate * places)[start:].max())
    fitted, first = (rate * places + shift) // period * jump + rest, int(table[0])
    if (fitted != table)[start:].any() or (table[:start] != first).any():
        return _cycled(b, count, n)
    if period > 1:
        result = b("floor_div", _plus(b, b("mul", n, rate), shift), period)
        result = _plus(b, b("mul", result, jump), rest)
    elif rate or n.rank:
        result = _plus(b, b("mul", n, count.gain), int(fitted[0]))
    else:
        result = b.constant(int(fitted[0]))
    if not start:
        return result
    if count.gain > 0 and (np.maximum(fitted, first) == table).all():
        return b("maximum", result, first)
    return b("where", b("less", n, start), first, result)


def _cycled(b: Builder, count: Count, n: Value) -> Value:
    """Write a remainder as one, and look anything else up."""
    table, start, period = count.table, count.start, count.period
    for sign, origin in ((1, int(table.argmin())), (-1, int(table.argmax()))):
        fitted = (np.arange(len(table)) - origin) % period * sign + table[origin]
        if not count.gain and (fitted == table).all():
            phase = b("mod", _plus(b, n, -origin % period), period)
            at_origin = int(table[origin])
            return _plus(b, phase, at_origin) if sign > 0 else b("sub", at_origin, phase)
    turns = b("floor_div", b("maximum", _plus(b, n, -start), 0), period)
    place = b("sub", n, b("mul", turns, period))
    item = b("take", b.constant(table, name="steps_table"), place, axis=0)
    return b("add", item, b("mul", turns, count.gain)) if count.gain else item
