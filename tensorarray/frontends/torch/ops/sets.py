"""Ops that find, count or tell apart values. Most give a result whose size the data decides."""

from __future__ import annotations

from typing import Any

from ....base.dtypes import FLOAT32, FLOAT64, INT32, INT64
from ....graph.ir import Value
from ...distinct import Distinct, distinct, runs
from ...imperative.values import known
from ...table import OpTable
from ...unsupported import Unsupported
from ..call import Call

op = OpTable()


def _flat(c: Call, x: Value) -> Value:
    return c("reshape", x, [-1])


def _as_asked(c: Call, x: Value, found: Distinct, inverse: Any, counts: Any) -> tuple[Value, ...]:
    nothing = c.b.constant([], INT64)
    places = c("reshape", found.places, c("shape", x)) if known(inverse) else nothing
    return found.values, places, found.counts if known(counts) else nothing


@op("_unique _unique2", ignores="sorted")
def unique(c: Call, x: Value, /, return_inverse: Any, return_counts: Any = False) -> Any:
    found = distinct(c, _flat(c, x), 0, in_order=True)
    return _as_asked(c, x, found, return_inverse, return_counts)[: len(c.node.outputs)]


@op("unique_dim", ignores="sorted return_inverse return_counts")
def unique_slices(c: Call, x: Value, dim: Any, /) -> tuple[Value, ...]:
    found = distinct(c, x, c.axis_of(x, dim), in_order=True)
    return found.values, found.places, found.counts


@op("unique_consecutive unique_dim_consecutive")
def unique_consecutive(
    c: Call, x: Value, /, return_inverse: Any, return_counts: Any, dim: Any
) -> tuple[Value, ...]:
    if dim is None or (dim == 0 and c.rank(x) == 1):
        return _as_asked(c, x, runs(c, _flat(c, x), 0), return_inverse, return_counts)
    found = runs(c, x, c.axis_of(x, dim))
    return found.values, found.places, found.counts


@op("bincount")
def bincount(c: Call, x: Value, weights: Value | None, least: Any, /) -> Value:
    x, least = c.ranked(c.indices(x), 1), c.as_int(least)
    c.require(c("greater_equal", least, 0), "minlength must not be negative")
    if weights is None:
        weights = c.full_like(x, 1)
    elif weights.dtype != FLOAT32:
        weights = c.cast(weights, FLOAT64)
    size = c("maximum", c("add", c("maximum", c.reduce("max", x, 0), -1), 1), least)
    zeros, weights = c.full([size], 0, weights.dtype), c("ensure_shape", weights, c.dims(x))
    return c("scatter_nd", zeros, c.expand(x, 1), weights, combine="add", wrap=False)


@op("isin", ignores="assume_unique")
def is_in(c: Call, x: Any, others: Any, /, invert: Any = False) -> Value:
    x, others = c.alike(x, others)
    found = c.reduce("any", c("equal", c.expand(x, -1), _flat(c, others)), -1)
    return c("not_equal", found, c.value(invert))


@op("searchsorted")
def search_sorted(
    c: Call,
    rows: Value,
    values: Any,
    /,
    out_int32: Any = False,
    right: Any = False,
    side: Any = None,
    sorter: Value | None = None,
) -> Value:
    if sorter is not None:
        rows = c("take_along", rows, c.indices(sorter), axis=-1, wrap=False)
    rows, wanted = c.alike(rows, values)
    shape = c("shape", wanted)
    if c.rank(rows) > 2:
        outer = c.dims(rows)[:-1]
        wanted = c("ensure_shape", wanted, [*outer, -1])
        rows, wanted = (c("reshape", x, [c.product(outer), c.b.dim(x, -1)]) for x in (rows, wanted))
    found = c("search_sorted", rows, wanted, side="right" if known(right) else side or "left")
    return c.cast(c("reshape", found, shape), INT32 if known(out_int32) else INT64)


@op("bucketize")
def bucketize(c: Call, x: Any, edges: Value, /, out_int32: Any, right: Any) -> Value:
    return search_sorted(c, c.ranked(edges, 1), x, out_int32, right)


@op("histc")
def histogram(c: Call, x: Value, /, bins: Any = 100, min: Any = 0, max: Any = 0) -> Value:
    if known(min) == known(max):
        raise Unsupported("without a range")
    x, low, high = c("reshape", c.inexact(x), [-1]), c.value(min, x.dtype), c.value(max, x.dtype)
    counts = c.cast(c("and", c("greater_equal", x, low), c("less_equal", x, high)), x.dtype)
    place = c("div", c("mul", c("sub", x, low), c.value(bins, x.dtype)), c("sub", high, low))
    place = c.cast(c("minimum", c.at_least(place, 0), c("sub", c.value(bins, x.dtype), 1)))
    empty = c.full([c.as_int(bins)], 0, x.dtype)
    return c("scatter_nd", empty, c.expand(place, 1), counts, combine="add", wrap=False)
