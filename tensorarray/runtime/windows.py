"""Convolution and pooling in any number of dimensions, with the channels last.

`padding` is a (before, after) pair for each spatial axis, or "same" or "same_lower", which pad
so that a stride of 1 keeps the size and put any odd element after or before.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from string import ascii_lowercase
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ..base.errors import ShapeError
from .indexing import pad
from .reductions import extreme, wide

Ints = Sequence[int]
_PATCH_ELEMENTS = 2**24  # Patches are gathered for this many elements at a time, or one image.


class Slide(NamedTuple):
    """How a window moves along one axis."""

    before: int
    after: int
    span: int
    places: int


def placement(
    size: Any, window: Any, stride: int, dilation: int, padding: Any, larger: Any
) -> Slide:
    """Works on numbers, and on the sizes of machine code. `larger` is their `max`."""
    span = (window - 1) * dilation + 1
    if isinstance(padding, str):
        extra = larger(((size + stride - 1) // stride - 1) * stride + span - size, 0)
        before = extra // 2 if padding == "same" else extra - extra // 2
        padding = before, extra - before
    return Slide(padding[0], padding[1], span, (size + sum(padding) - span + stride) // stride)


def slide(size: int, window: int, stride: int, dilation: int, padding: Any) -> Slide:
    found = placement(size, window, stride, dilation, padding, max)
    if found.places < 0:
        raise ShapeError("a window of {} does not fit an axis of length {}", found.span, size)
    return found


def _slides(shape: Ints, window: Ints, strides: Ints, dilations: Ints, padding: Any) -> list[Slide]:
    if len(shape) != len(window) + 2:
        raise ShapeError("expected {} dimensions, but the shape is {}", len(window) + 2, shape)
    pads = [padding] * len(window) if isinstance(padding, str) else padding
    return [slide(*axis) for axis in zip(shape[1:], window, strides, dilations, pads)]


def _padded(x: np.ndarray, slides: list[Slide], value: Any) -> np.ndarray:
    before, after = ([0, *(s[side] for s in slides), 0] for side in (0, 1))
    return pad(x, before, after, value, "constant") if any(before + after) else x


def _taps(slides: list[Slide], window: Ints, strides: Ints, dilations: Ints) -> Iterator[Any]:
    """Yield each place in the window, with the key of all the padded input that it meets."""
    for tap in np.ndindex(*window):
        axes = zip(tap, dilations, strides, slides)
        yield tap, (slice(None), *(slice(t * d, t * d + s.places * k, k) for t, d, k, s in axes))


def patches(x: np.ndarray, window: Ints, strides: Ints, dilations: Ints, padding: Any) -> Any:
    """Return a view of shape [batch, *positions, *window, channels]."""
    slides = _slides(x.shape, window, strides, dilations, padding)
    counts = [s.places for s in slides]
    if 0 in counts:
        return np.zeros((len(x), *counts, *window, x.shape[-1]), x.dtype)
    axes: Any = tuple(range(1, x.ndim - 1))
    view = sliding_window_view(_padded(x, slides, 0), [s.span for s in slides], axes)
    steps = (1, *strides, 1, *dilations)
    return np.moveaxis(view[tuple(slice(None, None, step) for step in steps)], x.ndim - 1, -1)


def _groups(channels: int, kernel_shape: Ints) -> int:
    *_, inputs, outputs = kernel_shape
    if not inputs or not channels or channels % inputs or outputs % (channels // inputs):
        raise ShapeError("a kernel of shape {} does not fit {} channels", kernel_shape, channels)
    return channels // inputs


def _by_group(rows: np.ndarray, taps: int, groups: int, width: int) -> np.ndarray:
    """Lay out [..., taps, groups * width] as one [rows, taps * width] matrix for each group."""
    split = rows.reshape(-1, taps, groups, width).transpose(2, 0, 1, 3)
    return split.reshape(groups, -1, taps * width)


def conv(x: np.ndarray, kernel: np.ndarray, strides: Ints, dilations: Ints, padding: Any) -> Any:
    """`kernel` is [*window, channels in a group, outputs]."""
    *window, inputs, outputs = kernel.shape
    groups, taps = _groups(x.shape[-1], kernel.shape), math.prod(window)
    view = patches(x.astype(wide(x), copy=False), window, strides, dilations, padding)
    result = np.empty((*view.shape[: x.ndim - 1], outputs), x.dtype)
    if not result.size:
        return result
    kernel = kernel.astype(view.dtype, copy=False)
    if groups == outputs and inputs == 1:  # Depthwise: too thin for a matrix product.
        own = ascii_lowercase[: len(window)]
        result[...] = np.einsum(f"...{own}z,{own}z->...z", view, kernel[..., 0, :])
        return result
    weights = kernel.reshape(taps * inputs, groups, -1).transpose(1, 0, 2)
    chunk = max(1, _PATCH_ELEMENTS // view[0].size)
    for start in range(0, len(x), chunk):
        part = result[start : start + chunk]
        product = _by_group(view[start : start + chunk], taps, groups, inputs) @ weights
        part[...] = product.transpose(1, 0, 2).reshape(part.shape)
    return result


def byte_conv(
    x: np.ndarray, kernel: np.ndarray, fill: Any, strides: Ints, dilations: Ints, padding: Any
) -> np.ndarray:
    """`conv` of bytes in int32, with `fill` around `x`. float64 holds its sums exactly."""
    weights = kernel.astype(np.float64)
    sums = conv(x - np.float64(fill), weights, strides, dilations, padding)
    return (sums + fill * weights.reshape(-1, kernel.shape[-1]).sum(0)).astype(np.int32)


def conv_transpose(
    y: np.ndarray, kernel: np.ndarray, shape: Ints, strides: Ints, dilations: Ints, padding: Any
) -> np.ndarray:
    """Spread `y` over a tensor of `shape`: the adjoint of `conv` with the same settings."""
    shape = tuple(map(int, shape))
    *window, inputs, outputs = kernel.shape
    groups = _groups(shape[-1], kernel.shape)
    slides = _slides(shape, window, strides, dilations, padding)
    expected = (shape[0], *(s.places for s in slides), outputs)
    if y.shape != expected:
        raise ShapeError("a result of {} needs an input of {}, not {}", shape, expected, y.shape)
    total = _padded(np.zeros(shape, wide(y)), slides, 0)
    rows = _by_group(y.astype(total.dtype, copy=False), 1, groups, outputs // groups)
    for tap, key in _taps(slides, window, strides, dilations):
        weights = kernel[tap].astype(total.dtype).reshape(inputs, groups, -1).transpose(1, 2, 0)
        total[key] += (rows @ weights).transpose(1, 0, 2).reshape(*y.shape[:-1], shape[-1])
    inner = (slice(s.before, s.before + size) for s, size in zip(slides, shape[1:]))
    return total[:, *inner].astype(y.dtype, copy=False)


def pool(
    x: np.ndarray, kind: str, window: Ints, strides: Ints, dilations: Ints, padding: Any
) -> np.ndarray:
    """`kind` is max, sum, mean or nanmax, which skips NaN. Padding is no part of a mean."""
    slides = _slides(x.shape, window, strides, dilations, padding)
    combine = {"max": np.maximum, "nanmax": np.fmax}.get(kind, np.add)
    start = 0 if combine is np.add else extreme(x.dtype, -1)
    padded = _padded(x, slides, start)
    result = np.full((len(x), *(s.places for s in slides), x.shape[-1]), start, wide(x))
    for _, key in _taps(slides, window, strides, dilations):
        combine(result, padded[key], out=result)
    if kind == "mean":
        ones = np.ones((1, *x.shape[1:-1], 1), result.dtype)
        result /= pool(ones, "sum", window, strides, dilations, padding)
    return result.astype(x.dtype, copy=False)
