"""Ops that put elements in order. NaN counts as the largest, and of equals the earlier is first."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeAlias

from ...base.dtypes import FLOAT32, FLOAT64, INT64
from ...loops import expressions as e
from ...loops.builder import Builder
from ...loops.expressions import Scalar, Size, Term
from ...loops.folds import fold
from ...loops.indices import count_of
from ...loops.nests import stored, unravel
from ...loops.tensors import Tensor, in_layout
from ...loops.views import checked_axis, head, integer, move_axis
from ..form import Forms
from ..items import ranked
from .solving import Matrix, Row

form = Forms()
Order: TypeAlias = Callable[[Size, Size], Scalar]  # Whether one place comes before another.
_FEW = 16  # Up to this many of the best are kept by insertion,
_FEW_OF_MANY = 256  # and up to this many, if they are a small share of all.
_RUN = 32  # Items that are passed over together.


def is_below(x: Scalar, y: Scalar) -> Scalar:
    return (x < y) | (e.equal(x, x) & e.not_(e.equal(y, y)))


def _merge_sort(n: Builder, places: Matrix, length: Size, precedes: Order) -> Scalar:
    """Sort `places(side, k)`, for two sides that take turns, and return the side that holds it."""
    with n.range(length) as k:
        n.store(places(0, k), k)
    side, run = n.variable(0), n.variable(1)
    with n.while_(run < length):
        n.poll(8 * length)
        start = n.variable(0)
        with n.while_(start < length):
            middle, stop = (n.let(e.minimum(start + runs * run, length)) for runs in (1, 2))
            left, right = n.variable(start), n.variable(middle)
            with n.range(stop, start) as k:
                first = n.let(places(side, e.minimum(left, middle - 1)))
                second = n.let(places(side, e.minimum(right, stop - 1)))
                takes_right = n.let((left >= middle) | ((right < stop) & precedes(second, first)))
                n.store(places(1 - side, k), e.where(takes_right, second, first))
                n.set(right, right + e.cast(takes_right, INT64))
                n.set(left, left + 1 - e.cast(takes_right, INT64))
            n.set(start, stop)
        n.set(side, 1 - side)
        n.set(run, 2 * run)
    return side


def insert_best(n: Builder, places: Row, length: Size, count: Size, precedes: Order) -> None:
    """Keep the best `count` in `places(k)`, which has room for one more."""
    with n.range(length) as item:
        _insert(n, places, item, count, precedes)


def _insert(n: Builder, places: Row, item: Size, count: Size, precedes: Order) -> None:
    at = n.variable(e.minimum(item, count))
    with n.while_(e.guarded(at > 0, precedes(item, places(at - 1)), False)):
        n.store(places(at), places(at - 1))
        n.set(at, at - 1)
    n.store(places(at), item)


def _best_of_runs(n: Builder, x: Tensor, largest: bool) -> Tensor:
    """Return the best of each whole run along the last axis, or NaN if the run has one."""
    dims = (*x.dims[:-1], x.dims[-1] // _RUN, _RUN)
    runs = n.tensor(dims, lambda *i: x[(*i[:-2], i[-2] * _RUN + i[-1])])
    op = "maximum" if largest else "minimum"
    return stored(n, fold(n, op, in_layout(runs, range(len(dims))), [x.rank]))


def sorted_places(n: Builder, x: Tensor, count: Size, largest: bool) -> Tensor:
    """Return the places of the first `count` in order, along the last axis of a stored tensor."""
    *outer, length = x.dims
    share = length // 16 if isinstance(length, int) else 0
    is_few = isinstance(count, int) and count <= max(_FEW, min(_FEW_OF_MANY, share))
    result = n.new(INT64, [*outer, count])
    room = n.new(INT64, [*outer, 1, count + 1] if is_few else [*outer, 2, length])
    # Most runs of a vocabulary hold none of its best, which a pass in vectors shows.
    skips = is_few and share >= _RUN and count != 0 and x.dtype in (FLOAT32, FLOAT64)
    bests = _best_of_runs(n, x, largest) if skips else None
    with n.nest(x.count * (4 if is_few else 100), count_of(outer)) as task:
        row = unravel(n, task, outer)

        def precedes(first: Size, second: Size) -> Scalar:
            items = x[(*row, first)], x[(*row, second)]
            return is_below(*(reversed(items) if largest else items))

        def places(k: Size) -> Term:
            return room[(*row, 0, k)]

        side: Size = 0
        if bests:
            with n.range(bests.dims[-1]) as run:
                best, worst = bests[(*row, run)], x[(*row, places(count - 1))]
                is_out = best <= worst if largest else best >= worst
                is_open = e.not_(e.guarded(run * _RUN >= count, is_out, False))
                with n.when(is_open), n.range(_RUN) as k:
                    _insert(n, places, run * _RUN + k, count, precedes)
            with n.range(length, bests.dims[-1] * _RUN) as item:
                _insert(n, places, item, count, precedes)
        elif is_few:
            insert_best(n, places, length, count, precedes)
        else:
            side = _merge_sort(n, lambda side, k: room[(*row, side, k)], length, precedes)
        with n.range(count) as k:
            n.store(result[(*row, k)], room[(*row, side, k)])
    return result


@form("top_k", real_only=True)
def _top_k(n: Builder, x: Tensor, k: Tensor, *, axis: int, largest: bool) -> tuple[Tensor, ...]:
    axis, count = checked_axis(n, x.rank, axis), integer(n, k)
    x = move_axis(n, stored(n, x), axis, -1)
    fits = (count >= 0) & (count <= x.dims[-1])
    n.check(fits, "range", "cannot take the top {} of an axis of length {}", count, x.dims[-1])
    places = sorted_places(n, x, count, largest)
    values = n.tensor(places.dims, lambda *i: x[(*i[:-1], places[i])])
    return move_axis(n, values, -1, axis), move_axis(n, places, -1, axis)


@form("unique", real_only=True)
def _unique(n: Builder, x: Tensor) -> tuple[Tensor, ...]:
    x = stored(n, ranked(n, x, 1))
    order, found = sorted_places(n, x, x.count, False), n.new(INT64, [])
    values, places, counts = (n.new(dtype, x.dims) for dtype in (x.dtype, INT64, INT64))
    with n.nest(8 * x.count):
        first, total = n.variable(0), n.variable(0)
        with n.range(x.count) as k:  # Each item notes where its value first occurs.
            n.set(first, e.where((k > 0) & e.equal(x[order[k]], x[first]), first, order[k]))
            n.store(places[order[k]], first)
        with n.range(x.count) as k:
            with n.when(e.equal(places[k], k)):
                n.store(values[total], x[k])
                n.store(counts[total], 0)
                n.store(places[k], total)
                n.set(total, total + 1)
            with n.otherwise():
                n.store(places[k], places[places[k]])
            n.store(counts[places[k]], counts[places[k]] + 1)
        n.store(found[()], total)
    length = n.size(found[()])
    return head(n, values, length), places, head(n, counts, length)
