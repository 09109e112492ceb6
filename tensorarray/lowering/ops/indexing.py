"""Indexing and slicing by scalars."""

from __future__ import annotations

from ...graph.ops.indexing import Key, completed, resolved
from ...loops import expressions as e
from ...loops.builder import Builder
from ...loops.expressions import Scalar, Size
from ...loops.indices import same
from ...loops.nests import assign
from ...loops.tensors import Tensor, astype
from ...loops.views import broadcast, integer, pick
from ..context import Context
from ..form import Forms
from ..ownership import writable
from ..state import log_overwrite

form = Forms()
_HUGE = 2**61  # Beyond any dim, and far from overflowing.
OUTSIDE = "index {} is out of range for an axis of length {}"


def checked_index(n: Builder, at: Size, length: Size, wrap: bool) -> Scalar:
    """Return an index that is sure to lie on an axis."""
    inside = n.let(e.where(at < 0, at + length, at)) if wrap else at
    n.check(e.below(inside, length), "range", OUTSIDE, at, length)
    return inside


def _span(n: Builder, part: slice, length: Size) -> tuple[Scalar, Scalar, Scalar]:
    """Return the first place, the step and the count of a slice, by Python's rules."""
    step = 1 if part.step is None else n.let(e.maximum(e.minimum(part.step, _HUGE), -_HUGE))
    n.check(e.not_(e.equal(step, 0)), "shape", "a slice's step cannot be 0")
    is_back = step < 0
    low, high = e.where(is_back, -1, 0), e.where(is_back, length - 1, length)

    def bound(given: Size | None, default: Scalar) -> Scalar:
        if given is None:
            return n.let(default)
        given = max(min(given, _HUGE), -_HUGE) if isinstance(given, int) else given
        return n.let(e.where(given < 0, e.maximum(given + length, low), e.minimum(given, high)))

    first = bound(part.start, e.where(is_back, high, low))
    gap = bound(part.stop, e.where(is_back, low, high)) - first
    gap, stride = e.where(is_back, -gap, gap), e.where(is_back, -step, step)
    return first, step, n.size(e.divide(e.maximum(gap, 0) + stride - 1, stride)[0])


@form("index")
def _index(n: Builder, x: Tensor, *bounds: Tensor, key: Key) -> Tensor:
    parts = resolved(completed(key, x.rank), [None, *(integer(n, each) for each in bounds)])
    lengths, dims, lines = iter(x.dims), list[Size](), []
    for part in parts:
        if isinstance(part, slice):
            first, step, count = _span(n, part, next(lengths))
            lines.append((first, step, len(dims)))
            dims.append(count)
        elif part is None:
            dims.append(1)
        else:
            lines.append((checked_index(n, part, next(lengths), True), 0, -1))
    return n.tensor(dims, lambda *i: x[[start + step * (*i, 0)[k] for start, step, k in lines]])


@form("set_index")
def _set_index(n: Context, x: Tensor, value: Tensor, *bounds: Tensor, key: Key) -> Tensor:
    target = _index(n, x, *bounds, key=key)
    is_there = target.term is value.term and value.rank == target.rank
    if is_there and all(map(same, target.dims, value.dims)):  # A view was updated in place.
        return x
    x, value = writable(n, x, astype(value, x.dtype))
    target = _index(n, x, *bounds, key=key)
    while value.rank > target.rank:  # NumPy drops leading dims of 1.
        value = pick(n, broadcast(n, value, (1, *value.dims[1:])), 0, 0)
    value = broadcast(n, value, target.dims)
    log_overwrite(n, target)
    assign(n, target, value)
    return x
