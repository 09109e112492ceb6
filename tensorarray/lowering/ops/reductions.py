"""Ops that combine the elements along some axes."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

import numpy as np

from ...base.dtypes import FLOAT64, INT64, is_half
from ...graph.ops.rules import with_dim
from ...loops import expressions as e
from ...loops.builder import Builder
from ...loops.expressions import Scalar, Size
from ...loops.folds import check_all, fold
from ...loops.indices import count_of
from ...loops.nests import cheap, unravel
from ...loops.tensors import Tensor, astype, in_layout, widened
from ...loops.views import checked_axis, expand_dims, mapped, positions
from ..form import Forms
from ..items import AnyTensor, keeping

form = Forms()
_FOLDS = {"sum": "add", "prod": "mul", "max": "maximum", "min": "minimum"}
_FOLDS |= {"all": "minimum", "any": "maximum"}


def _reduce(
    name: str, n: Builder, x: Tensor, *, axes: Sequence[int] | None, keepdims: bool
) -> Tensor:
    gone = (
        sorted({checked_axis(n, x.rank, axis) for axis in axes})
        if axes is not None
        else list(range(x.rank))
    )
    if name == "mean":
        result = _mean(n, x, gone)
    else:
        result = fold(n, _FOLDS[name], x, gone)
    for axis in gone if keepdims else ():
        result = expand_dims(n, result, axis)
    return result


def _mean(n: Builder, x: Tensor, axes: list[int]) -> Tensor:
    count, is_whole = count_of(x.dims[axis] for axis in axes), x.dtype.kind in "iub"
    total = fold(n, "add", astype(x, INT64) if is_whole else widened(x), axes)
    divisor = n.let(e.maximum(count, 1) if is_whole else e.cast(count, total.dtype))
    mean = mapped(n, lambda item: e.divide(item, divisor)[0] if is_whole else item / divisor, total)
    return astype(mean, x.dtype)


@form("reduce", real_only=True)
def _reduce_over(n: Builder, x: Tensor, axes: Tensor, *, kind: str, keepdims: bool) -> AnyTensor:
    """Each axis becomes two, one kept and one reduced, of which one has length 1."""
    axes = astype(expand_dims(n, axes, 0), INT64)
    fits = mapped(n, lambda axis: e.below(axis + x.rank, 2 * x.rank), axes)
    check_all(n, fits, "shape", "an axis is out of range for {} dimensions", x.rank)
    dims, kept = [], []
    for axis, dim in enumerate(x.dims):
        is_other = mapped(
            n, lambda k, axis=axis: e.not_(e.equal(k, axis) | e.equal(k, axis - x.rank)), axes
        )
        kept.append(n.let(fold(n, "minimum", is_other, range(axes.rank))[()]))
        dims += [n.size(e.where(kept[-1], dim, 1)), n.size(e.where(kept[-1], 1, dim))]
    pairs = n.tensor(dims, lambda *i: x[[a + b for a, b in zip(i[::2], i[1::2])]])
    result = _reduce(kind, n, pairs, axes=tuple(range(1, len(dims), 2)), keepdims=False)
    return result if keepdims else keeping(n, result, kept)


def _position(op: str, n: Builder, x: Tensor, *, axis: int) -> Tensor:
    """The first place of the best, or of a NaN."""
    axis, x = checked_axis(n, x.rank, axis), widened(cheap(n, x))
    length = x.dims[axis]
    n.check(length > 0, "shape", "an empty axis has no best element")
    best = expand_dims(n, fold(n, op, x, [axis]), axis)

    def place(item: Scalar, wanted: Scalar, at: Size) -> Scalar:
        return e.where(e.equal(item, wanted) | e.not_(e.equal(item, item)), at, length - 1)

    places = mapped(n, place, x, best, positions(n, x.dims, axis))
    return fold(n, "minimum", in_layout(places, x.order), [axis])


def _running(
    op: str, n: Builder, x: Tensor, *, axis: int, exclusive: bool, reverse: bool
) -> Tensor:
    axis, result = checked_axis(n, x.rank, axis), n.new(x.dtype, x.dims)
    is_inexact = x.dtype.kind in "fc" or is_half(x.dtype)
    x = astype(x, np.result_type(widened(x).dtype, FLOAT64)) if is_inexact else x
    outer, length = with_dim(x.dims, axis), x.dims[axis]
    with n.nest(4 * x.count, count_of(outer)) as task:
        row, total = unravel(n, task, outer), n.variable(e.cast(int(op == "mul"), x.dtype))
        with n.range(length) as k:
            at = (*row[:axis], length - 1 - k if reverse else k, *row[axis:])
            after = n.let(e.apply(op, total, x[at]))
            n.store(result[at], e.cast(total if exclusive else after, result.dtype))
            n.set(total, after)
    return result


for _name in (*_FOLDS, "mean"):
    form(_name, real_only=_name not in ("sum", "prod", "mean"))(partial(_reduce, _name))
form("argmax", real_only=True)(partial(_position, "maximum"))
form("argmin", real_only=True)(partial(_position, "minimum"))
form("cumsum")(partial(_running, "add"))
form("cumprod")(partial(_running, "mul"))
