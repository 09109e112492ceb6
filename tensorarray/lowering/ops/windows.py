"""Ops that slide a window over the axes between the batch and the channels."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias, TypedDict, Unpack

from ...graph.ops.windows import Ints
from ...loops import expressions as e
from ...loops.builder import Builder
from ...loops.expressions import Operand, Scalar, Size
from ...loops.folds import fold
from ...loops.indices import same
from ...loops.nests import cheap, copy
from ...loops.tensors import Tensor, astype, in_layout, widened
from ...loops.views import mapped
from ...runtime.reductions import extreme
from ...runtime.windows import placement
from ..form import Forms
from ..items import AnyTensor, ranked
from .padding import padded

form = Forms()
Padding: TypeAlias = str | Sequence[tuple[int, int]]


class Slide(NamedTuple):
    """How a window moves along one axis."""

    before: Size
    after: Size
    places: Size


class Settings(TypedDict):
    strides: Ints
    dilations: Ints
    padding: Padding


def slides_of(
    n: Builder,
    dims: Sequence[Size],
    window: Sequence[Size],
    strides: Ints,
    dilations: Ints,
    padding: Padding,
) -> list[Slide]:
    rank = len(strides) + 2
    n.check(len(dims) == rank, "shape", "expected {} dimensions, but the shape is {}", rank, dims)
    pads, slides = [padding] * len(strides) if isinstance(padding, str) else padding, []
    for size, taps, stride, gap, pad in zip(dims[1:], window, strides, dilations, pads):
        before, after, span, places = placement(size, taps, stride, gap, pad, e.maximum)
        fits = (taps > 0) & (places >= 0) & (before >= 0) & (after >= 0)
        n.check(fits, "shape", "a window of {} does not fit an axis of length {}", span, size)
        slides.append(Slide(*map(n.size, (before, after, places))))
    return slides


def _channels_last(n: Builder, x: Tensor) -> Tensor:
    is_so = x.is_view and (x.order[-1] == x.rank - 1 or same(x.dims[-1], 1))
    return x if is_so else copy(n, x, range(x.rank))


def windows_of(
    n: Builder,
    x: Tensor,
    window: Sequence[Size],
    value: Operand,
    stores: bool,
    **settings: Unpack[Settings],
) -> Tensor:
    """Return [batch, *positions, *window, channels]. If it `stores`, that is a view of memory."""
    x, patches = padded_for_windows(n, x, window, value, stores, **settings)
    return patches(x)


def padded_for_windows(
    n: Builder,
    x: Tensor,
    window: Sequence[Size],
    value: Operand,
    stores: bool,
    **settings: Unpack[Settings],
) -> tuple[Tensor, Callable[[Tensor], Tensor]]:
    """Return `x` padded, and what gives the windows of that, even with its channels recoded."""
    slides, count = slides_of(n, x.dims, window, **settings), len(window)
    is_read_once = all(same(step, size) for step, size in zip(settings["strides"], window))
    x = x if is_read_once else cheap(n, x)
    x = padded(n, x, [(0, 0), *(slide[:2] for slide in slides), (0, 0)], value)

    def patches(own: Tensor) -> Tensor:
        def element(*i: Size) -> Scalar:
            axes = zip(i[1:], settings["strides"], i[count + 1 :], settings["dilations"])
            return own[(i[0], *(at * stride + tap * gap for at, stride, tap, gap in axes), i[-1])]

        dims = (own.dims[0], *(slide.places for slide in slides), *window, own.dims[-1])
        return in_layout(n.tensor(dims, element), range(len(dims)))

    return _channels_last(n, x) if stores else x, patches


@form("pool", any_rank=True)
def _pool(
    n: Builder, x: AnyTensor, *, kind: str, window: Ints, **settings: Unpack[Settings]
) -> Tensor:
    dtype, x = x.dtype, widened(ranked(n, x, len(window) + 2))
    is_max = kind in ("max", "nanmax")
    start = extreme(x.dtype, -1) if is_max else 0
    patches = windows_of(n, x, window, start, x.order[-1] != x.rank - 1, **settings)
    taps = range(len(window) + 1, 2 * len(window) + 1)
    if kind == "nanmax":
        order, lowest = patches.order, e.cast(start, x.dtype)
        patches = mapped(n, lambda item: e.where(item > lowest, item, lowest), patches)
        patches = in_layout(patches, order)
    result = fold(n, "maximum" if is_max else "add", patches, taps)
    if kind == "mean":
        ones = n.full((1, *x.dims[1:-1], 1), 1, x.dtype)
        result = mapped(
            n, operator.truediv, result, _pool(n, ones, kind="sum", window=window, **settings)
        )
    return astype(result, dtype)


@form("patches")
def _patches(n: Builder, x: Tensor, *, window: Ints, **settings: Unpack[Settings]) -> Tensor:
    return windows_of(n, x, window, 0, True, **settings)
