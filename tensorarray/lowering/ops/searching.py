"""Ops that find values among others."""

from __future__ import annotations

from collections.abc import Callable

from ...base.dtypes import INT64
from ...loops import expressions as e
from ...loops.builder import Builder
from ...loops.expressions import Scalar, Size
from ...loops.folds import check_all, fold
from ...loops.nests import cheap, stored
from ...loops.tensors import Tensor, astype
from ...loops.views import along, broadcast, expand_dims, head, integer, mapped, pick
from ..form import Forms
from ..items import ranked
from .gathering import argwhere
from .indexing import OUTSIDE
from .padding import padded
from .sorting import is_below

form = Forms()


def _bisect(n: Builder, length: Size, is_before: Callable[[Size], Scalar]) -> Scalar:
    """Return the first place at which `is_before` no longer holds."""
    low, high = n.variable(0), n.variable(length)
    with n.while_(low < high):
        middle = n.let((low + high) >> 1)
        goes_up = n.let(is_before(middle))
        n.set(low, e.where(goes_up, middle + 1, low))
        n.set(high, e.where(goes_up, high, middle))
    return low


@form("search_sorted", real_only=True)
def _search_sorted(n: Builder, rows: Tensor, values: Tensor, *, side: str) -> Tensor:
    rows, result = stored(n, rows), n.new(INT64, values.dims)
    fits = rows.rank == 1 or (
        rows.rank == 2 and values.rank > 0 and e.equal(rows.dims[0], values.dims[0])
    )
    n.check(fits, "shape", "cannot search {} for {}", rows.dims, values.dims)
    with n.nest(40 * values.count), n.grid(values.dims) as index:
        value = n.let(values[index])

        def is_before(at: Size) -> Scalar:
            item = rows[(*index[: rows.rank - 1], at)]
            return is_below(item, value) if side == "left" else e.not_(is_below(value, item))

        n.store(result[index], _bisect(n, rows.dims[-1], is_before))
    return result


@form("lookup", real_only=True)
def _lookup(n: Builder, keys: Tensor, values: Tensor, wanted: Tensor, default: Tensor) -> Tensor:
    keys, wanted = stored(n, ranked(n, keys, 1)), cheap(n, wanted)
    n.check_dims(values.dims[:1], keys.dims)
    places, dims = _search_sorted(n, keys, wanted, side="left"), (*wanted.dims, *values.dims[1:])
    default = broadcast(n, default, dims)

    def element(*i: Size) -> Scalar:
        at, key = places[i[: wanted.rank]], wanted[i[: wanted.rank]]
        is_found = e.guarded(at < keys.count, e.equal(keys[at], key), False)
        return e.guarded(is_found, values[(at, *i[wanted.rank :])], default[i])

    result = n.new(values.dtype, dims)
    with n.nest(4 * result.count), n.grid(dims) as index:
        n.store(result[index], element(*index))
    return result


@form("trace_beams")
def _trace_beams(n: Builder, ids: Tensor, parents: Tensor, lengths: Tensor, end: Tensor) -> Tensor:
    steps, batch, width = ranked(n, ids, 3).dims
    n.check_dims(parents.dims, ids.dims)
    lengths, result = astype(broadcast(n, lengths, [batch]), INT64), n.new(ids.dtype, ids.dims)
    last = n.let(e.cast(integer(n, end), ids.dtype))
    with n.nest(8 * ids.count), n.grid([batch, width]) as (row, first):
        beam, has_ended = n.variable(first), n.variable(False)
        with n.range(steps) as back:
            step = steps - 1 - back
            n.check(e.below(beam, width), "range", OUTSIDE, beam, width)
            is_active = step < lengths[row]
            n.store(result[step, row, first], e.where(is_active, ids[step, row, beam], last))
            n.set(beam, e.where(is_active, e.cast(parents[step, row, beam], INT64), beam))
        with n.range(steps) as step:
            place = result[step, row, first]
            n.set(has_ended, has_ended | e.equal(place, last))
            n.store(place, e.where(has_ended, last, place))
    return result


@form("broadcast_axes", any_shape=True)
def _broadcast_axes(n: Builder, shape: Tensor, other: Tensor) -> Tensor:
    shapes = [astype(stored(n, ranked(n, x, 1)), INT64) for x in (shape, other)]
    rank = n.size(e.maximum(shape.count, other.count))
    own, others = (padded(n, x, [(n.size(rank - x.count), 0)], 1) for x in shapes)
    own, others = head(n, own, rank), head(n, others, rank)
    fits = mapped(n, lambda a, b: e.equal(a, b) | e.equal(a, 1) | e.equal(b, 1), own, others)
    check_all(n, fits, "shape", "two shapes do not broadcast")
    is_same = fold(n, "minimum", mapped(n, e.equal, own, others), [0])[()]
    differs = n.let(e.not_(is_same & e.equal(shape.count, other.count)))
    return pick(n, argwhere(n, mapped(n, lambda dim: e.equal(dim, 1) & differs, own)), 1, 0)


@form("repeat")
def _repeat(n: Builder, x: Tensor, counts: Tensor) -> Tensor:
    x = x if x.rank else expand_dims(n, x, 0)
    counts = astype(broadcast(n, cheap(n, counts), x.dims[:1]), INT64)
    fits = mapped(n, lambda count: e.below(count, 2**31), counts)
    check_all(n, fits, "shape", "a count of repeats must be from 0 up to 2^31")
    sources = n.new(INT64, [n.size(fold(n, "add", counts, [0])[()])])
    with n.nest(2 * sources.count):
        at = n.variable(0)
        with n.range(x.dims[0]) as row, n.range(counts[row]):
            n.store(sources[at], row)
            n.set(at, at + 1)
    return along(n, x, 0, sources.count, lambda k: sources[k])
