"""Ops that put elements in order. NaN counts as the largest, and of equals the earlier is first."""

from __future__ import annotations

from typing import Any

from ...base.shape import normal_axis
from ..ir import Op, Value
from ..types import INT64, TensorType
from .rules import Loops, Tensor, common_dtype, ranked, require_index, runtime_op, with_dim

_FEW = 16  # Up to this many of the best are kept by insertion.


def is_below(n: Loops, x: Any, y: Any) -> Any:
    return (x < y) | (n.equal(x, x) & n.not_(n.equal(y, y)))


def _merge_sort(n: Loops, places: Any, length: Any, precedes: Any) -> Any:
    """Sort `places(side, k)`, for two sides that take turns, and return the side that holds it."""
    with n.range(length) as k:
        n.store(places(0, k), k)
    side, run = n.variable(0), n.variable(1)
    with n.while_(run < length):
        n.poll(8 * length)
        start = n.variable(0)
        with n.while_(start < length):
            middle, stop = (n.let(n.minimum(start + runs * run, length)) for runs in (1, 2))
            left, right = n.variable(start), n.variable(middle)
            with n.range(stop, start) as k:
                first = n.let(places(side, n.minimum(left, middle - 1)))
                second = n.let(places(side, n.minimum(right, stop - 1)))
                takes_right = n.let((left >= middle) | ((right < stop) & precedes(second, first)))
                n.store(places(1 - side, k), n.where(takes_right, second, first))
                n.set(right, right + n.cast(takes_right, INT64))
                n.set(left, left + 1 - n.cast(takes_right, INT64))
            n.set(start, stop)
        n.set(side, 1 - side)
        n.set(run, 2 * run)
    return side


def insert_best(n: Loops, places: Any, length: Any, count: Any, precedes: Any) -> None:
    """Keep the best `count` in `places(k)`, which has room for one more."""
    with n.range(length) as item:
        at = n.variable(n.minimum(item, count))
        with n.while_(n.guarded(at > 0, precedes(item, places(at - 1)), False)):
            n.store(places(at), places(at - 1))
            n.set(at, at - 1)
        n.store(places(at), item)


def sorted_places(n: Loops, x: Tensor, count: Any, largest: bool) -> Tensor:
    """Return the places of the first `count` in order, along the last axis of a stored tensor."""
    *outer, length = x.dims
    is_few = isinstance(count, int) and count <= _FEW
    result = n.new(INT64, [*outer, count])
    room = n.new(INT64, [*outer, 1, count + 1] if is_few else [*outer, 2, length])
    with n.nest(x.count * (4 if is_few else 100), n.count_of(outer)) as task:
        row = n.unravel(task, outer)

        def precedes(first: Any, second: Any) -> Any:
            items = x[(*row, first)], x[(*row, second)]
            return is_below(n, *(reversed(items) if largest else items))

        side = 0
        if is_few:
            insert_best(n, lambda k: room[(*row, 0, k)], length, count, precedes)
        else:
            side = _merge_sort(n, lambda side, k: room[(*row, side, k)], length, precedes)
        with n.range(count) as k:
            n.store(result[(*row, k)], room[(*row, side, k)])
    return result


def _top_k_type(x: Value, k: Value, *, axis: int, largest: bool) -> tuple[TensorType, TensorType]:
    require_index(k)
    shape = x.shape and with_dim(x.shape, normal_axis(axis, len(x.shape)), k.as_dim)
    return TensorType(x.dtype, shape), TensorType(INT64, shape)


def _top_k_loops(n: Loops, x: Tensor, k: Tensor, *, axis: int, largest: bool) -> tuple[Any, ...]:
    axis, count = n.axis(x, axis), n.integer(k)
    x = n.move_axis(n.stored(x), axis, -1)
    fits = (count >= 0) & (count <= x.dims[-1])
    n.check(fits, "range", "cannot take the top {} of an axis of length {}", count, x.dims[-1])
    places = sorted_places(n, x, count, largest)
    values = n.tensor(places.dims, lambda *i: x[(*i[:-1], places[i])])
    return n.move_axis(values, -1, axis), n.move_axis(places, -1, axis)


def _unique_type(x: Value) -> tuple[TensorType, ...]:
    places = TensorType(INT64, ranked(x, 1))
    return TensorType(common_dtype(x), (None,)), places, TensorType(INT64, (None,))


def _unique_loops(n: Loops, x: Tensor) -> tuple[Any, ...]:
    x = n.stored(n.ranked(x, 1))
    order, found = sorted_places(n, x, x.count, False), n.new(INT64, [])
    values, places, counts = (n.new(dtype, x.dims) for dtype in (x.dtype, INT64, INT64))
    with n.nest(8 * x.count):
        first, total = n.variable(0), n.variable(0)
        with n.range(x.count) as k:  # Each item notes where its value first occurs.
            n.set(first, n.where((k > 0) & n.equal(x[order[k]], x[first]), first, order[k]))
            n.store(places[order[k]], first)
        with n.range(x.count) as k:
            with n.when(n.equal(places[k], k)):
                n.store(values[total], x[k])
                n.store(counts[total], 0)
                n.store(places[k], total)
                n.set(total, total + 1)
            with n.otherwise():
                n.store(places[k], places[places[k]])
            n.store(counts[places[k]], counts[places[k]] + 1)
        n.store(found[()], total)
    length = n.size(found[()])
    return n.first(values, length), places, n.first(counts, length)


OPS = [
    # Gives values and their positions, best first.
    Op("top_k", "x k", _top_k_type, "rt.top_k({x}, {k}, {axis}, {largest})", loops=_top_k_loops),
    runtime_op("unique", "x", "", _unique_type, loops=_unique_loops),
]
