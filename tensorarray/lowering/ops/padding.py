"""Padding."""

from __future__ import annotations

from collections.abc import Sequence

from ...graph.ops.rules import with_dim
from ...loops import expressions as e
from ...loops.builder import Builder
from ...loops.expressions import Operand, Scalar, Size
from ...loops.indices import same
from ...loops.nests import cheap
from ...loops.tensors import Tensor, in_layout
from ...loops.views import along, integers
from ..form import Forms
from ..items import ranked

form = Forms()


def _source_place(at: Size, length: Size, mode: str, is_near: bool) -> Scalar:
    """Return the element that a place outside an axis repeats. One that `is_near` turns once."""
    if mode == "edge":
        return e.minimum(e.maximum(at, 0), length - 1)
    if mode == "wrap":
        return at % length
    mirror = int(mode == "symmetric")
    period = e.maximum(2 * (length - 1 + mirror), 1)
    at = e.where(at < 0, -at - mirror, at) if is_near else at % period
    return e.where(at < length, at, period - at - mirror)


def padded(
    n: Builder,
    x: Tensor,
    widths: Sequence[tuple[Size, Size]],
    value: Operand,
    mode: str = "constant",
) -> Tensor:
    """`widths` has a pair for each axis, and none is negative."""
    order = x.order
    for axis, (before, after) in enumerate(widths):
        if not (same(before, 0) and same(after, 0)):
            x = in_layout(_padded_axis(n, x, axis, before, after, value, mode), order)
    return x


def _padded_axis(
    n: Builder, x: Tensor, axis: int, before: Size, after: Size, value: Operand, mode: str
) -> Tensor:
    length = x.dims[axis]
    grown = n.size(before + length + after)
    if mode != "constant":
        n.check(
            (length > 0) | e.equal(grown, 0), "shape", "cannot extend an empty axis by {}", mode
        )
        is_near = e.every([before < length, after < length]) is True
        return along(
            n,
            cheap(n, x),
            axis,
            grown,
            lambda at: _source_place(at - before, length, mode, is_near),
        )

    def element(*i: Size) -> Scalar:
        at = i[axis] - before
        return e.guarded(e.below(at, length), x[with_dim(i, axis, at)], e.cast(value, x.dtype))

    return n.tensor(with_dim(x.dims, axis, grown), element)


@form("pad")
def _pad(
    n: Builder, x: Tensor, before: Tensor, after: Tensor, value: Tensor, *, mode: str
) -> Tensor:
    first, last = n.checked_sizes(integers(n, before)), n.checked_sizes(integers(n, after))
    if not first:
        return x
    n.check(len(first) == len(last) == x.rank, "shape", "cannot pad {} by {}", x.dims, first)
    return padded(n, x, list(zip(first, last)), n.let(ranked(n, value, 0).term), mode)
