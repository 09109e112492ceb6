"""Ops that slide a window over the axes between the batch and the channels."""

from __future__ import annotations

from functools import reduce
from typing import Any

from ...base.errors import ShapeError
from ...base.shape import Dim, Dims, format_shape
from ...runtime.reductions import extreme
from ...runtime.windows import Slide, placement, slide
from ..ir import Value
from ..types import INT32, TensorType
from .padding import padded
from .rules import Loops, Tensor, common_dtype, full_shape, ranked, runtime_op

Ints = tuple[int, ...]


def _count(size: Dim, window: Dim, stride: int, dilation: int, padding: Any) -> Dim:
    if min(stride, dilation) < 1 or (isinstance(window, int) and window < 1):
        raise ShapeError(f"window {window}, stride {stride} and dilation {dilation} must exceed 0")
    if not isinstance(window, int):
        return None
    if isinstance(size, int):
        return slide(size, window, stride, dilation, padding).places
    keeps_size = isinstance(padding, str) or sum(padding) == (window - 1) * dilation
    return size if stride == 1 and keeps_size else None


def _positions(x: Value, window: Dims, *, strides: Ints, dilations: Ints, padding: Any) -> Dims:
    """Return the batch and the number of windows along each axis."""
    batch, *sizes, _ = ranked(x, len(strides) + 2)
    pads = [padding] * len(sizes) if isinstance(padding, str) else padding
    axes = zip(sizes, window, strides, dilations, pads, strict=True)
    return (batch, *(_count(*axis) for axis in axes))


def _channels(x: Value) -> Dim:
    return x.shape[-1] if x.shape else None


def _conv_type(x: Value, kernel: Value, **settings: Any) -> TensorType:
    *window, inputs, outputs = ranked(kernel, len(settings["strides"]) + 2)
    channels = _channels(x)
    if isinstance(channels, int) and isinstance(inputs, int) and (not inputs or channels % inputs):
        raise ShapeError(f"a kernel of {format_shape(kernel.shape)} does not fit {x.type}")
    return TensorType(common_dtype(x, kernel), (*_positions(x, tuple(window), **settings), outputs))


def _transposed_type(y: Value, kernel: Value, shape: Value, **settings: Any) -> TensorType:
    batch, *rest = ranked(y, len(settings["strides"]) + 2)
    dims = full_shape(shape) or (None,) * (len(rest) + 1)
    return TensorType(common_dtype(y, kernel), (dims[0] or batch, *dims[1:]))


def _pool_type(x: Value, *, kind: str, window: Ints, **settings: Any) -> TensorType:
    return TensorType(common_dtype(x), (*_positions(x, window, **settings), _channels(x)))


def _patches_type(x: Value, *, window: Ints, **settings: Any) -> TensorType:
    return TensorType(common_dtype(x), (*_positions(x, window, **settings), *window, _channels(x)))


def _slides(
    n: Loops, dims: Any, window: Any, strides: Ints, dilations: Ints, padding: Any
) -> list[Slide]:
    rank = len(strides) + 2
    n.check(len(dims) == rank, "shape", "expected {} dimensions, but the shape is {}", rank, dims)
    pads, slides = [padding] * len(strides) if isinstance(padding, str) else padding, []
    for size, taps, stride, gap, pad in zip(dims[1:], window, strides, dilations, pads):
        before, after, span, places = placement(size, taps, stride, gap, pad, n.maximum)
        fits = (taps > 0) & (places >= 0) & (before >= 0) & (after >= 0)
        n.check(fits, "shape", "a window of {} does not fit an axis of length {}", span, size)
        slides.append(Slide(*map(n.size, (before, after, span, places))))
    return slides


def _channels_last(n: Loops, x: Tensor) -> Tensor:
    is_so = x.is_view and (x.order[-1] == x.rank - 1 or n.same(x.dims[-1], 1))
    return x if is_so else n.copy(x, range(x.rank))


def _windows(n: Loops, x: Tensor, window: Any, value: Any, stores: bool, **settings: Any) -> Tensor:
    """Return [batch, *positions, *window, channels]. If it `stores`, that is a view of memory."""
    slides, count = _slides(n, x.dims, window, **settings), len(window)
    is_read_once = all(n.same(step, size) for step, size in zip(settings["strides"], window))
    x = x if is_read_once else n.cheap(x)
    x = padded(n, x, [(0, 0), *(slide[:2] for slide in slides), (0, 0)], value)
    x = _channels_last(n, x) if stores else x

    def element(*i: Any) -> Any:
        axes = zip(i[1:], settings["strides"], i[count + 1 :], settings["dilations"])
        return x[(i[0], *(at * stride + tap * gap for at, stride, tap, gap in axes), i[-1])]

    result = n.tensor(
        (x.dims[0], *(slide.places for slide in slides), *window, x.dims[-1]), element
    )
    result.order = tuple(range(result.rank))
    return result


def _groups(n: Loops, channels: Any, kernel: Tensor) -> tuple[Any, Any]:
    """Return how many groups there are, and how many outputs each has."""
    *_, inputs, outputs = kernel.dims
    groups = n.quotient(channels, inputs)
    each = n.quotient(outputs, groups)
    fits = (channels > 0) & n.equal(groups * inputs, channels) & n.equal(each * groups, outputs)
    n.check(fits, "shape", "a kernel of shape {} does not fit {} channels", kernel.dims, channels)
    return groups, each


def _by_group(n: Loops, x: Tensor, groups: Any, each: Any) -> Tensor:
    """Return [..., groups * each] as [groups, ..., each]."""
    return n.tensor((groups, *x.dims[:-1], each), lambda g, *i: x[(*i[:-1], g * each + i[-1])])


def _conv_loops(n: Loops, x: Tensor, kernel: Tensor, fill: Any = None, **settings: Any) -> Tensor:
    count = len(settings["strides"])
    x, kernel = n.ranked(x, count + 2), n.stored(n.ranked(kernel, count + 2))
    (*window, inputs, outputs), (groups, each) = kernel.dims, _groups(n, x.dims[-1], kernel)
    patches = _windows(n, n.widened(x), window, n.let(fill[()]) if fill else 0, True, **settings)
    dtype, wide = (INT32, INT32) if fill else (x.dtype, patches.dtype)
    if n.same(inputs, 1) and n.same(each, 1):  # Depthwise: too thin for a matrix product.
        weights = n.pick(n.widened(kernel), count, 0)
        terms = n.map(
            lambda a, b: n.cast(a, wide) * n.cast(b, wide),
            patches,
            n.early(weights) if n.lasts(weights) else weights,
        )
        terms.order = patches.order
        return n.astype(
            n.fold("add", terms, range(count + 1, 2 * count + 1), in_blocks=True), dtype
        )
    result = n.new(wide, (*patches.dims[: count + 1], outputs))
    left, right = _by_group(n, patches, groups, inputs), _by_group(n, kernel, groups, each)
    n.product(left, right, 1, count + 1, _by_group(n, result, groups, each))
    return n.astype(result, dtype)


def _byte_conv_type(x: Value, kernel: Value, fill: Value, **settings: Any) -> TensorType:
    return TensorType(
        INT32, _conv_type(x, Value(TensorType(x.dtype, kernel.shape)), **settings).shape
    )


def _transposed_loops(n: Loops, y: Tensor, kernel: Tensor, shape: Tensor, **settings: Any) -> Any:
    """Multiply each input by every tap, and then collect the products that meet at each output."""
    count, dims = len(settings["strides"]), n.checked_sizes(n.items(shape))
    kernel = n.stored(n.ranked(kernel, count + 2))
    *window, inputs, outputs = kernel.dims
    slides = _slides(n, dims, window, **settings)
    groups, each = _groups(n, dims[-1], kernel)
    n.check_dims(y.dims, (dims[0], *(slide.places for slide in slides), outputs))
    left, right = (
        _by_group(n, n.widened(n.cheap(y)), groups, each),
        _by_group(n, kernel, groups, each),
    )
    if n.same(each, 1):
        products = n.tensor(
            (*left.dims[:-1], *window, inputs),
            lambda *i: left[(*i[: count + 2], 0)] * n.widened(right)[(i[0], *i[count + 2 :], 0)],
        )
    else:
        right = n.move_axis(right, -1, 1)
        right = n.early(right) if n.lasts(right) else right
        products = n.product(
            left, n.reshape(right, (groups, each, n.count_of([*window, inputs]))), 1
        )
        products = n.reshape(products, (*left.dims[:-1], *window, inputs))

    def element(row: Any, *i: Any) -> Any:
        taps, places, conditions = i[count : 2 * count], [], []
        for at, tap, own, stride, gap in zip(
            i, taps, slides, settings["strides"], settings["dilations"]
        ):
            place, rest = n.divide(at + own.before - tap * gap, stride)
            places.append(place)
            conditions.append(n.equal(rest, 0) & n.apply("below", place, own.places))
        item = products[(i[-2], row, *places, *taps, i[-1])]
        return reduce(lambda inner, holds: n.guarded(holds, inner, 0), conditions, item)

    terms = n.tensor((*dims[:-1], *window, groups, inputs), element)
    terms.order = tuple(range(terms.rank))
    total = n.fold("add", terms, range(count + 1, 2 * count + 1), in_blocks=True)
    return n.astype(n.reshape(total, dims), y.dtype)


def _pool_loops(n: Loops, x: Tensor, *, kind: str, window: Ints, **settings: Any) -> Tensor:
    dtype, x = x.dtype, n.widened(n.ranked(x, len(window) + 2))
    is_max = kind in ("max", "nanmax")
    start = extreme(x.dtype, -1) if is_max else 0
    patches = _windows(n, x, window, start, x.order[-1] != x.rank - 1, **settings)
    taps = range(len(window) + 1, 2 * len(window) + 1)
    if kind == "nanmax":
        order, lowest = patches.order, n.cast(start, x.dtype)
        patches = n.map(lambda item: n.where(item > lowest, item, lowest), patches)
        patches.order = order
    result = n.fold("maximum" if is_max else "add", patches, taps)
    if kind == "mean":
        ones = n.full((1, *x.dims[1:-1], 1), 1, x.dtype)
        result = n.op("div", result, _pool_loops(n, ones, kind="sum", window=window, **settings))
    return n.astype(result, dtype)


def _patches_loops(n: Loops, x: Tensor, *, window: Ints, **settings: Any) -> Tensor:
    return _windows(n, x, window, 0, True, **settings)


_SETTINGS = "strides dilations padding"

OPS = [
    runtime_op("conv", "x kernel", _SETTINGS, _conv_type, loops=_conv_loops, any_rank=True),
    # uint8 by int8, with `fill` around `x`.
    runtime_op("byte_conv", "x kernel fill", _SETTINGS, _byte_conv_type, loops=_conv_loops),
    runtime_op(
        "conv_transpose",
        "y kernel shape",
        _SETTINGS,
        _transposed_type,
        shape_operands=[2],
        loops=_transposed_loops,
    ),
    runtime_op(
        "pool", "x", f"kind window {_SETTINGS}", _pool_type, loops=_pool_loops, any_rank=True
    ),
    runtime_op("patches", "x", f"window {_SETTINGS}", _patches_type, loops=_patches_loops),
]
