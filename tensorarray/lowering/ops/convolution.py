"""Convolutions, as matrix products over patches that are never copied."""

from __future__ import annotations

from typing import Unpack

from ...base.dtypes import INT32
from ...loops import expressions as e
from ...loops.builder import Builder
from ...loops.expressions import Scalar, Size
from ...loops.folds import fold
from ...loops.indices import count_of, same
from ...loops.nests import cheap, early, is_invariant, stored
from ...loops.tensors import Tensor, astype, in_layout, widened
from ...loops.views import integers, mapped, move_axis, pick, quotient, reshape
from ..form import Forms
from ..items import AnyTensor, ranked
from ..products import product
from .windows import Settings, slides_of, windows_of

form = Forms()


def _groups(n: Builder, channels: Size, kernel: Tensor) -> tuple[Size, Size]:
    """Return how many groups there are, and how many outputs each has."""
    *_, inputs, outputs = kernel.dims
    groups = quotient(n, channels, inputs)
    each = quotient(n, outputs, groups)
    fits = (channels > 0) & e.equal(groups * inputs, channels) & e.equal(each * groups, outputs)
    n.check(fits, "shape", "a kernel of shape {} does not fit {} channels", kernel.dims, channels)
    return groups, each


def _by_group(n: Builder, x: Tensor, groups: Size, each: Size) -> Tensor:
    """Return [..., groups * each] as [groups, ..., each]."""
    return n.tensor((groups, *x.dims[:-1], each), lambda g, *i: x[(*i[:-1], g * each + i[-1])])


@form("conv", "byte_conv", any_rank=True)
def _conv(
    n: Builder,
    x: AnyTensor,
    kernel: AnyTensor,
    fill: Tensor | None = None,
    **settings: Unpack[Settings],
) -> Tensor:
    count = len(settings["strides"])
    x, kernel = ranked(n, x, count + 2), stored(n, ranked(n, kernel, count + 2))
    (*window, inputs, outputs), (groups, each) = kernel.dims, _groups(n, x.dims[-1], kernel)
    patches = windows_of(n, widened(x), window, n.let(fill[()]) if fill else 0, True, **settings)
    dtype, wide = (INT32, INT32) if fill else (x.dtype, patches.dtype)
    if same(inputs, 1) and same(each, 1):  # Depthwise: too thin for a matrix product.
        weights = pick(n, widened(kernel), count, 0)
        terms = mapped(
            n,
            lambda a, b: e.cast(a, wide) * e.cast(b, wide),
            patches,
            early(n, weights) if is_invariant(n, weights) else weights,
        )
        terms = in_layout(terms, patches.order)
        return astype(
            fold(n, "add", terms, range(count + 1, 2 * count + 1), is_product=True), dtype
        )
    result = n.new(wide, (*patches.dims[: count + 1], outputs))
    left, right = _by_group(n, patches, groups, inputs), _by_group(n, kernel, groups, each)
    product(n, left, right, 1, count + 1, _by_group(n, result, groups, each))
    return astype(result, dtype)


@form("conv_transpose")
def _conv_transpose(
    n: Builder, y: Tensor, kernel: Tensor, shape: Tensor, **settings: Unpack[Settings]
) -> Tensor:
    """Multiply each input by every tap, and then collect the products that meet at each output."""
    count, dims = len(settings["strides"]), n.checked_sizes(integers(n, shape))
    kernel = stored(n, ranked(n, kernel, count + 2))
    *window, inputs, outputs = kernel.dims
    slides = slides_of(n, dims, window, **settings)
    groups, each = _groups(n, dims[-1], kernel)
    n.check_dims(y.dims, (dims[0], *(slide.places for slide in slides), outputs))
    left, right = (
        _by_group(n, widened(cheap(n, y)), groups, each),
        _by_group(n, kernel, groups, each),
    )
    if same(each, 1):
        products = n.tensor(
            (*left.dims[:-1], *window, inputs),
            lambda *i: left[(*i[: count + 2], 0)] * widened(right)[(i[0], *i[count + 2 :], 0)],
        )
    else:
        right = move_axis(n, right, -1, 1)
        right = early(n, right) if is_invariant(n, right) else right
        products = product(
            n, left, reshape(n, right, (groups, each, count_of([*window, inputs]))), 1
        )
        products = reshape(n, products, (*left.dims[:-1], *window, inputs))

    def element(row: Size, *i: Size) -> Scalar:
        taps, places, conditions = i[count : 2 * count], [], []
        for at, tap, own, stride, gap in zip(
            i, taps, slides, settings["strides"], settings["dilations"]
        ):
            place, rest = e.divide(at + own.before - tap * gap, stride)
            places.append(place)
            conditions.append(e.equal(rest, 0) & e.below(place, own.places))
        item: Scalar = products[(i[-2], row, *places, *taps, i[-1])]
        for holds in conditions:
            item = e.guarded(holds, item, 0)
        return item

    terms = n.tensor((*dims[:-1], *window, groups, inputs), element)
    terms = in_layout(terms, range(terms.rank))
    total = fold(n, "add", terms, range(count + 1, 2 * count + 1), is_product=True)
    return astype(reshape(n, total, dims), y.dtype)
