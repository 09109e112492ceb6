"""The distinct slices of a tensor along an axis, as the frameworks share it."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from ..base.dtypes import BOOL
from ..graph.ir import Value
from .call import Call


class Distinct(NamedTuple):
    values: Value
    firsts: Value  # Where each of them first occurs.
    places: Value  # For each slice, which of them it is.
    counts: Value


def _rows(c: Call, x: Value, axis: int) -> Value:
    moved = c.move_axis(x, c.axis(x, axis), 0)
    length, *rest = c.dims(moved)
    rows = c("reshape", moved, [length, c.product(rest)])
    return c.cast(rows, np.dtype(np.uint8)) if x.dtype == BOOL else rows


def _starts(c: Call, rows: Value, joins_nan: bool) -> Value:
    """Return whether each row differs from the one before."""
    steps = c.arange(c.b.dim(rows, 0))
    before = c("take", rows, c("maximum", c("sub", steps, 1), 0), axis=0)
    differs = c("not_equal", rows, before)
    if joins_nan and rows.dtype.kind in "fc":
        differs = c("and", differs, c("not", c("and", c("isnan", rows), c("isnan", before))))
    return c("or", c("equal", steps, 0), c.reduce("any", differs, 1))


def _rising(c: Call, keys: Value) -> Value:
    """Return the order that sorts a vector, and leaves equal items as they are."""
    return c("top_k", keys, c.b.dim(keys, 0), axis=0, largest=False)[1]


def _take(c: Call, x: Value, places: Value, axis: int = 0) -> Value:
    return c("take", x, places, axis=axis)


def _placed(c: Call, items: Value, places: Value) -> Value:
    return c("scatter_nd", items, c.expand(places, 1), items, combine="set", wrap=False)


def runs(c: Call, x: Value, axis: int, *, joins_nan: bool = False) -> Distinct:
    """Only neighbours count as the same."""
    starts = _starts(c, _rows(c, x, axis), joins_nan)
    firsts = c.pick(c("argwhere", starts), 1, 0)
    places = c("sub", c("cumsum", c.cast(starts), axis=0, exclusive=False, reverse=False), 1)
    edges = c("concat", firsts, c.vector(c.b.dim(starts, 0)), axis=0)
    counts = c("sub", c.pick(edges, 0, slice(1, None)), firsts)
    return Distinct(_take(c, x, firsts, axis), firsts, places, counts)


def distinct(c: Call, x: Value, axis: int, *, in_order: bool, joins_nan: bool = False) -> Distinct:
    """They come in rising order, or else as they first occur."""
    rows = _rows(c, x, axis)
    length, width = c.dims(rows)

    def by_column(step: Value, order: Value) -> list[Any]:
        column = c.pick(rows, 1, c("sub", c("sub", width, 1), step))
        return [True, _take(c, order, _rising(c, _take(c, column, order)))]

    if width.as_dim == 1:
        order = _rising(c, c.pick(rows, 1, 0))
    else:
        (order,) = c.b.loop(by_column, [c.arange(length)], trips=width)
    _, firsts, places, counts = runs(c, _take(c, rows, order), 0, joins_nan=joins_nan)
    firsts, places = _take(c, order, firsts), _placed(c, places, order)
    if not in_order:
        seen = _rising(c, firsts)
        places = _take(c, _placed(c, c.arange(c.b.dim(seen, 0)), seen), places)
        firsts, counts = _take(c, firsts, seen), _take(c, counts, seen)
    return Distinct(_take(c, x, firsts, axis), firsts, places, counts)
