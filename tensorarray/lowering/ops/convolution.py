"""Convolutions, as matrix products over patches that are never copied.

Those of one dimension and few channels run along time instead: see `time_tiles`.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Unpack

import numpy as np

from ...base.dtypes import INT32
from ...loops import expressions as e
from ...loops.builder import Builder
from ...loops.expressions import Scalar, Size
from ...loops.folds import fold
from ...loops.indices import ceil, count_of, same
from ...loops.nests import assign, cheap, copy, early, is_invariant, stored
from ...loops.tensors import Tensor, astype, in_layout, widened
from ...loops.views import head, integers, mapped, move_axis, pick, quotient, reshape, sliced
from ..byte_products import multiply_bytes
from ..context import Context
from ..epilogues import TIME_LAST, in_rows, is_adjacent, postpone
from ..form import Forms
from ..items import AnyTensor, ranked
from ..narrow import NarrowMatrix, narrow_product
from ..products import product
from ..time_tiles import Filter, TimeConvolution, as_variable, filter_of, packed_weights, width_for
from .padding import padded
from .windows import Settings, padded_for_windows, slides_of, windows_of

form = Forms()
_FEW_TAPS = 25  # A window of this size is written out.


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


def _filter_along_time(
    n: Builder, x: Tensor, kernel: Tensor, groups: Size, strides: Sequence[int]
) -> Filter | None:
    """Return a convolution's sizes, if its vectors should run along time."""
    dtype = widened(x).dtype
    if dtype.kind != "f" or not is_invariant(n, kernel) or not isinstance(groups, int):
        return None
    f = filter_of(kernel.dims, groups, strides)
    is_so = x.order[-1] == 1 or same(x.dims[2], 1)
    if f is None or same(x.count, 0):
        return None
    length = x.dims[1]
    length = max(length - f.taps, 0) // f.stride + 1 if isinstance(length, int) else length
    return f if f.runs_along_time(width_for(n.target, dtype.itemsize), length, is_so) else None


def _along_time(
    n: Context, x: Tensor, kernel: Tensor, f: Filter, **settings: Unpack[Settings]
) -> Tensor:
    (slide,), (gap,) = slides_of(n, x.dims, [f.taps], **settings), settings["dilations"]
    x = padded(n, x, [(0, 0), slide[:2], (0, 0)], 0)
    dims = (x.dims[0], slide.places, f.taps, x.dims[2])
    if f.taps == f.inputs == f.groups == f.stride == 1:  # One product each needs no loops.
        x, weights = cheap(n, x), early(n, kernel)
        result = n.tensor(
            (*dims[:2], f.outputs), lambda row, step, k: x[row, step, 0] * weights[0, 0, k]
        )
        return in_layout(result, TIME_LAST)
    if not (is_adjacent(x, 1) or (f.stride > 1 and x.is_view)):
        x = in_rows(n, x)
    apart = as_variable(n, gap) if f.taps > 1 else 0
    patches = n.tensor(dims, lambda row, step, tap, k: x[row, step * f.stride + tap * apart, k])
    if f.stride > 1:  # Gathered once, for all the output channels.
        patches = copy(n, patches, (0, 3, 2, 1))
    convolution = TimeConvolution(patches, packed_weights(n, kernel, f), f)
    return postpone(n, convolution, f.groups * f.outputs)


def _tap_by_tap(n: Builder, patches: Tensor, weights: Tensor) -> Tensor:
    """Return a depthwise convolution of bytes as a formula, so that its sums are never stored."""
    taps = list(np.ndindex(*(int(k) for k in weights.dims[:-1] if isinstance(k, int))))

    def element(*i: Size) -> Scalar:
        return sum(
            e.cast(patches[(*i[:-1], *tap, i[-1])], INT32) * weights[(*tap, i[-1])] for tap in taps
        )

    dims = (*patches.dims[: weights.rank], patches.dims[-1])
    return in_layout(n.tensor(dims, element), range(len(dims)))


@form("conv", "byte_conv", any_rank=True)
def _conv(
    n: Context,
    x: AnyTensor,
    kernel: AnyTensor,
    fill: Tensor | None = None,
    **settings: Unpack[Settings],
) -> Tensor:
    count = len(settings["strides"])
    x, kernel = ranked(n, x, count + 2), ranked(n, kernel, count + 2)
    (*window, inputs, outputs), (groups, each) = kernel.dims, _groups(n, x.dims[-1], kernel)
    if isinstance(kernel, NarrowMatrix) and same(groups, 1):
        return narrow_product(n, windows_of(n, x, window, 0, True, **settings), kernel)
    kernel = stored(n, kernel)
    if not fill and (f := _filter_along_time(n, x, kernel, groups, settings["strides"])):
        return astype(_along_time(n, widened(x), widened(kernel), f, **settings), x.dtype)
    around = n.let(fill[()]) if fill else 0
    source, patches_of = padded_for_windows(n, widened(x), window, around, True, **settings)
    patches = patches_of(source)
    dtype, wide = (INT32, INT32) if fill else (x.dtype, patches.dtype)
    if same(inputs, 1) and same(each, 1):  # Depthwise: too thin for a matrix product.
        weights = pick(n, widened(kernel), count, 0)
        if fill and isinstance(taps := count_of(window), int) and 0 < taps <= _FEW_TAPS:
            return _tap_by_tap(n, patches, early(n, astype(weights, INT32)))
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
    out = _by_group(n, result, groups, each)
    if fill and same(groups, 1) and not same(each, 1) and not same(result.count, 0):
        multiply_bytes(n, result, source, kernel, 0, count + 1, patches_of)
    else:
        product(n, left, right, 1, count + 1, out)
    return astype(result, dtype)


def _by_phases(
    n: Context, y: Tensor, kernel: Tensor, groups: Size, stride: int, before: Size, length: Size
) -> Tensor | None:
    """Return a transposed convolution along time, if it has few channels and no ragged taps.

    The outputs at each place within a stride are a plain convolution, by every `stride`-th tap.
    """
    taps, channels, inputs = kernel.dims
    if not isinstance(taps, int) or taps % stride or not isinstance(channels, int) or not channels:
        return None
    each, reach, own = quotient(n, inputs, groups), taps // stride, channels * stride

    def weight(tap: Size, source: Size, output: Size) -> Scalar:
        group, rest = e.divide(output, own)
        channel, phase = e.divide(rest, stride)
        return kernel[(reach - 1 - tap) * stride + phase, channel, group * each + source]

    count = n.size(ceil(before + length, stride))
    phases = n.tensor((reach, each, groups * own), weight)
    wide = padded(n, y, [(0, 0), (reach - 1, n.size(e.maximum(count - y.dims[1], 0))), (0, 0)], 0)
    wide = in_layout(head(n, wide, count + reach - 1, 1), y.order)
    if not (f := _filter_along_time(n, wide, phases, groups, [1])):
        return None
    plain = Settings(strides=(1,), dilations=(1,), padding=[(0, 0)])
    sums = _along_time(n, widened(wide), widened(phases), f, **plain)
    whole = n.new(sums.dtype, (y.dims[0], count * stride, groups * channels), TIME_LAST)
    dims = (y.dims[0], groups * channels, stride, count)
    places = n.tensor(dims, lambda row, k, phase, step: whole[row, step * stride + phase, k])
    items = n.tensor(dims, lambda row, k, phase, step: sums[row, step, k * stride + phase])
    assign(n, in_layout(places, range(places.rank)), items)
    return astype(sliced(n, whole, 1, before, length), y.dtype)


@form("conv_transpose")
def _conv_transpose(
    n: Context, y: Tensor, kernel: Tensor, shape: Tensor, **settings: Unpack[Settings]
) -> Tensor:
    """Multiply each input by every tap, and then collect the products that meet at each output."""
    count, dims = len(settings["strides"]), n.checked_sizes(integers(n, shape))
    kernel = stored(n, ranked(n, kernel, count + 2))
    *window, inputs, outputs = kernel.dims
    slides = slides_of(n, dims, window, **settings)
    groups, each = _groups(n, dims[-1], kernel)
    n.check_dims(y.dims, (dims[0], *(slide.places for slide in slides), outputs))
    if tuple(settings["dilations"]) == (1,):
        stride, before = settings["strides"][0], slides[0].before
        if result := _by_phases(n, y, kernel, groups, stride, before, dims[1]):
            return result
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
