"""Padding, and ops that slide a window along time or spread steps over it."""

from __future__ import annotations

import math
from fractions import Fraction
from typing import Any

from ....base.dtypes import FLOAT32, INT64
from ....base.shape import same_dim
from ....graph.builder import Builder
from ....graph.ir import Value
from ....graph.ops.rules import with_dim
from ....runtime.reductions import extreme
from ..call import along
from ..counts import STEPS, Count, as_count, from_nothing, maximum
from ..values import NEVER, Extent, Span, Streamed, Timed
from ..views import padded, sliced
from ..walk import Rules, Walk
from .pointwise import any_op, labels_of, lined_up, stepwise

rule = Rules()
# For each mode of padding, how many steps at the end it leaves out of the mirror image.
_MIRRORS = {"reflect": 1, "symmetric": 0}


@rule("pad")
def _pad(
    w: Walk, x: Streamed, before: Streamed, after: Streamed, fill: Streamed, *, mode: str
) -> Any:
    if not isinstance(x, Timed) and mode == "constant" and not isinstance(after, Value):
        return w.instead(_padded_by_concat)
    if not isinstance(x, Timed):
        return any_op(w, x, w.plain(before), w.plain(after), fill, mode=mode)
    sides, value = (w.items(1), w.items(2)), w.plain(fill)
    others = [[0 if k in x.axes else w.plain(n) for k, n in enumerate(side)] for side in sides]
    widths = {k: [w.count(side[k]) for side in sides] for k in x.axes}
    if any(isinstance(n, Value) and n.as_dim != 0 for side in others for n in side):
        lined = lined_up(w, [x], [[k] for k in range(len(sides[0]))])
        x = stepwise(w, lined, lambda _, steps: w.b("pad", steps, *others, value, mode=mode))
    if all(width == NEVER for pair in widths.values() for width in pair):
        return x
    axis, _ = w.time_of(x)
    first = w.fixed(widths[axis][0], "its padding in front depends on the whole input's length")
    last = maximum(widths[axis][1], 0)
    if mode == "constant":
        return padded(w, x, first, last, value)
    if mode != "wrap":
        return _mirrored(w, x, first, last, mode)
    if first:
        w.refuse("circular padding puts the end of the input in front of it")
    return w.instead(lambda b, *operands: _wrapped(b, axis, *operands))


def _padded_by_concat(b: Builder, x: Value, before: Value, after: Value, fill: Value) -> Value:
    """A value that is padded up to the input's length gains a time axis."""
    for axis, widths in enumerate(zip(b.scalars(before) or [], b.scalars(after) or [])):
        dims = tuple(b.dim(x, k) for k in range(x.rank or 0))
        first, last = (
            [b("fill", with_dim(dims, axis, n), fill)] if n.as_dim != 0 else [] for n in widths
        )
        x = b("concat", *first, x, *last, axis=axis)
    return x


def _wrapped(b: Builder, axis: int, x: Value, before: Value, after: Value, fill: Value) -> Value:
    ends = b.scalars(after) or []
    x = b("pad", x, before, with_dim(tuple(ends), axis, b.constant(0)), fill, mode="wrap")
    b("assert", b("less_equal", ends[axis], b.dim(x, axis)), message="the padding wraps twice")
    return b("concat", x, along(b, x, axis, slice(ends[axis])), axis=axis)


def _mirrored(w: Walk, x: Timed, before: int, after: Count, mode: str) -> Timed:
    """Nothing is given until the steps that the front repeats have come."""
    call, b, x = w.call, w.b, w.call.blank_before(x)
    (axis, given), skipped = w.time_of(x), _MIRRORS.get(mode, 0)
    _, ready, total = given.span  # Zeros in front are ready at once, but no call has had them.
    if after.gain:
        w.refuse("its padding grows with the input")
    needed, behind = (before + skipped, after + skipped) if mode in _MIRRORS else (1, as_count(1))
    needed = needed if before else 0
    w.demand(total.is_below(maximum(behind, needed)), "the input is shorter than its padding")
    is_there = NEVER.is_below(total)
    begun = as_count(needed - 1).is_below(ready)
    extent = Extent((ready + before) * begun, (total + after + before) * is_there)
    kept = max(needed, int(behind.most))
    window = call.read(x, Span(ready - kept, ready, total))
    places, last = b("sub", call.positions(extent.span), before), call.at_end(total - 1)
    if mode in _MIRRORS:
        places = b("maximum", places, b("sub", skipped - 1, places))
        mirrored = b("sub", b("add", b("mul", last, 2), 1 - skipped), places)
        places = b("minimum", places, mirrored)
    places = b("minimum", b("maximum", places, 0), b("maximum", last, 0))
    places = b("sub", places, call.at_start(ready - kept))
    return call.kept(b("take", window, places, axis=axis), axis, extent, x.inputs)


def _sides(w: Walk, length: Count, reach: int, stride: int, padding: Any) -> tuple[int, Count]:
    """Return the padding before and after time."""
    if not isinstance(padding, str):
        return padding[0], as_count(padding[1])
    windows = (length + (stride - 1)) // stride
    extra = maximum((windows - 1) * stride + reach - length, 0)
    half = extra // 2 if padding == "same" else extra - extra // 2
    if half.final is None:
        w.refuse(
            'with a stride, "same" padding puts more or fewer zeros in front as the whole '
            "input's length varies; pad by a fixed amount instead"
        )
    return half.final, maximum(extra - half.final, 0)


def _explicit(w: Walk, dims: Any, window: Any, place: int, pair: Any, settings: Any) -> Any:
    """Return the padding of each axis, with `pair` for time."""
    padding = settings["padding"]
    if not isinstance(padding, str):
        return with_dim(tuple(padding), place, pair)
    found = []
    for k, (size, taps) in enumerate(zip(dims, window)):
        stride, reach = settings["strides"][k], (taps - 1) * settings["dilations"][k] + 1
        if k != place and stride > 1 and not isinstance(size, int):
            w.refuse('"same" padding with a stride needs the other axes to have fixed lengths')
        length = as_count(size if isinstance(size, int) else 1)
        before, after = _sides(w, length, reach, stride, padding)
        found.append(pair if k == place else (before, after.at(0)))
    return tuple(found)


def _window_of(w: Walk, settings: dict[str, Any]) -> tuple[int, ...]:
    dims = settings.get("window") or (w.node.inputs[1].shape or ())[:-2]
    window = tuple(dim for dim in dims if isinstance(dim, int))
    if len(window) < len(settings["strides"]):
        w.refuse("the size of its kernel is not known")
    return window


def _is_along_time(w: Walk, x: Streamed) -> bool:
    inner = range(1, (w.node.inputs[0].rank or 0) - 1)
    return isinstance(x, Timed) and any(axis in inner for axis in x.axes)


@rule("conv", "byte_conv", "pool", "patches")
def _slide(w: Walk, x: Streamed, *rest: Streamed, **settings: Any) -> Any:
    if not isinstance(x, Timed) or not _is_along_time(w, x):
        return any_op(w, x, *rest, **settings)
    node, call, b, (axis, extent) = w.node, w.call, w.b, w.time_of(x)
    others, window, place = list(map(w.plain, rest)), _window_of(w, settings), axis - 1
    stride, padding = settings["strides"][place], settings["padding"]
    reach = (window[place] - 1) * settings["dilations"][place] + 1
    before, after = _sides(
        w, extent.total, reach, stride, padding if isinstance(padding, str) else padding[place]
    )
    kind, dtype = settings.get("kind"), node.inputs[0].dtype
    if kind == "mean" and (before or after != NEVER):
        return w.instead(lambda b, steps: _mean_by_sums(b, steps, settings))
    fill = b.constant(extreme(dtype, -1) if kind in ("max", "nanmax") else 0, dtype)
    x = padded(w, x, before, after, others[1] if node.op.name == "byte_conv" else fill)
    # Until the first window is full, it starts before the input, and its results are dropped.
    made = Extent(*((end - (reach - stride)) // stride for end in x.axes[axis]))
    if made.ready.least < 0:
        x = call.blank_before(x)
        made = Extent(*((end - (reach - stride)) // stride for end in x.axes[axis]))
    first = from_nothing(made.ready)
    dims = (node.inputs[0].shape or ())[1:-1]
    unpadded = _explicit(w, dims, window, place, (0, 0), settings)
    ready = x.axes[axis].ready
    if (
        first != made.ready
    ):  # Padding alone fills a window, which an empty first piece must not give.
        ready = ready - STEPS.is_below(1) * (made.ready.at(0) * stride)
    steps = call.read(x, Span(first * stride, ready, x.axes[axis].total))
    piece = w.emit(steps, *others, padding=unpadded)
    piece.name = node.output.name
    piece = along(b, piece, axis, slice(call.at_start(maximum(first * -1, 0)), None))
    return call.kept(piece, axis, Extent(maximum(first, 0), maximum(made.total, 0)), x.inputs)


def _mean_by_sums(b: Builder, x: Value, settings: dict[str, Any]) -> Value:
    """Padding is no part of a mean."""
    sizes = [b.dim(x, k + 1) for k in range(len(settings["strides"]))]
    ones = b("fill", [1, *sizes, 1], b.constant(1, x.dtype))
    return b("div", *(b("pool", each, **settings | {"kind": "sum"}) for each in (x, ones)))


@rule("conv_transpose")
def _conv_transpose(
    w: Walk, y: Streamed, kernel: Streamed, shape: Streamed, **settings: Any
) -> Any:
    if not isinstance(y, Timed):
        return any_op(w, y, kernel, w.plain(shape), **settings)
    node, call, b, items, weights = w.node, w.call, w.b, w.items(2), w.plain(kernel)
    if not _is_along_time(w, y):
        rest = list(map(w.plain, items[1:]))
        return stepwise(
            w,
            lined_up(w, [y], labels_of(node, lambda _, k: None if k else [0])),
            lambda _, v: b("conv_transpose", v, weights, [b.dim(v, 0), *rest], **settings),
        )
    (axis, extent), window = w.time_of(y), _window_of(w, settings)
    place, length = axis - 1, maximum(w.count(items[axis]), 0)
    stride, padding = settings["strides"][place], settings["padding"]
    reach = (window[place] - 1) * settings["dilations"][place] + 1
    skipped, _ = _sides(
        w, length, reach, stride, padding if isinstance(padding, str) else padding[place]
    )
    # Each step gives `stride` steps, to which `earlier` steps add too. Zeros draw out the rest.
    earlier, spare = (reach - 1) // stride, (length + skipped - extent.total * stride).most
    if spare == math.inf:
        w.refuse("its result grows faster than its operand")
    zero = b.constant(0, node.output.dtype)
    y = padded(w, call.blank_before(y), 0, max(math.ceil(spare / stride), 0), zero)
    span = y.axes[axis].span
    steps = call.read(y, span._replace(first=span.first - earlier))
    size = b("mul", call.length(span), stride)
    dims = [size if k == axis else w.plain(item) for k, item in enumerate(items)]
    pair = earlier * stride, max(reach - stride, 0)
    sides = _explicit(w, [dim.as_dim for dim in dims[1:-1]], window, place, pair, settings)
    piece = w.emit(steps, weights, dims, padding=sides)
    whole = call.kept(piece, axis, Extent(span.ready * stride, span.total * stride), y.inputs)
    return sliced(w, whole, axis, skipped, length + skipped)


@rule("resample")
def _resample(w: Walk, x: Streamed, size: Streamed, *, method: str, grid: str) -> Any:
    if not isinstance(x, Timed):
        return any_op(w, x, w.plain(size), method=method, grid=grid)
    (axis, extent), items = w.time_of(x), w.items(1)
    scale = None
    if 0 < axis <= len(items):
        length = w.count(items[axis - 1])
        scale = extent.total.slope / length.slope if length.slope else Fraction(0)
        if length * scale != extent.total or (grid == "align_corners" and scale != 1):
            w.refuse("where it places its samples depends on the whole input's length")

    def build(b: Builder, steps: Value, sizes: Value) -> Value:
        for k, new in enumerate(b.scalars(sizes) or [], 1):
            if not (same_dim(new.as_dim, (steps.shape or ())[k]) or (k, scale) == (axis, 1)):
                steps = _resampled(b, steps, k, new, scale if k == axis else None, method, grid)
        return steps

    return w.instead(build)


def _resampled(
    b: Builder, x: Value, axis: int, new: Value, scale: Fraction | None, method: str, grid: str
) -> Value:
    """`runtime.resample` along one axis, written out so that its positions can be followed."""
    old, places = b.dim(x, axis), b("cast", b("range", 0, new, 1), dtype=FLOAT32)
    ends = [b("sub", old, 1), b("maximum", b("sub", new, 1), 1)]
    sizes = (b("cast", n, dtype=FLOAT32) for n in (ends if grid == "align_corners" else (old, new)))
    ratio = b("div", *sizes) if scale is None else b.constant(float(scale), FLOAT32)
    half = 0.5 if grid == "half_pixel" else -0.0
    places = b("sub", b("mul", b("add", places, half), ratio), abs(half))

    def at(rounded: Value) -> Value:
        index = b("maximum", b("cast", rounded, dtype=INT64), 0)
        return b("take", x, b("minimum", index, ends[0]), axis=axis)

    if method != "linear":
        return at(b("floor", b("add", places, 0.5 if method == "round" else -0.0)))
    low, high = at(b("floor", places)), at(b("ceil", places))
    weights = b("cast", b("sub", places, b("floor", places)), dtype=x.dtype)
    weights = b.index(weights, slice(None), *[None] * ((x.rank or 0) - axis - 1))
    return b("add", low, b("mul", b("sub", high, low), weights))
