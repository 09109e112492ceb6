"""Convolution and pooling."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial, reduce, wraps
from typing import Any

import numpy as np
from jax import export
from jax.errors import InconclusiveDimensionOperation

from ....graph.ir import Value
from ....runtime.reductions import extreme
from ...table import OpTable
from ...unsupported import Unsupported
from ..call import Call
from .layout import pad

op = OpTable()


def _padded(
    c: Call, x: Value, value: Any, padding: Sequence[Any], spacing: Sequence[int]
) -> tuple[Value, tuple[tuple[int, int], ...]]:
    """Return `x`, which has a batch and channels, and the padding that is left to the window."""
    is_plain = not any(export.is_symbolic_dim(w) or w < 0 for pair in padding for w in pair)
    if is_plain and set(spacing) <= {1}:
        return x, tuple((int(before), int(after)) for before, after in padding)
    widths = [(before, after, step - 1) for (before, after), step in zip(padding, spacing)]
    return pad(c, x, c.like(x, value), [(0, 0, 0), *widths, (0, 0, 0)]), ((0, 0),) * len(padding)


def _unless_empty(translate: Callable[..., Value]) -> Callable[..., Value]:
    """A window that is longer than its axis has no places, where the graph's ops would raise."""

    @wraps(translate)
    def guarded(c: Call, *operands: Value) -> Value:
        open_ = [c.size(x) for x in c.equation.outvars[0].aval.shape if not _is_positive(x)]
        if not open_:
            return translate(c, *operands)
        return c.b.branch(
            c("greater", reduce(partial(c, "minimum"), open_), 0),
            lambda: [translate(c, *operands)],
            lambda: [c("fill", c.result_shape(), c.b.constant(0, c.dtype))],
        )[0]

    return guarded


def _is_positive(dim: Any) -> bool:
    try:
        return bool(dim >= 1)
    except InconclusiveDimensionOperation:
        return False


@op("conv_general_dilated")
@_unless_empty
def _conv(c: Call, x: Value, kernel: Value) -> Value:
    if c["batch_group_count"] != 1:
        raise Unsupported("groups along the batch")
    (batch, channels, *space), (outputs, inputs, *taps), result = c["dimension_numbers"]
    x = c.transpose(c.cast(x, c.dtype), [batch, *space, channels])
    kernel = c.transpose(c.cast(kernel, c.dtype), [*taps, inputs, outputs])
    x, padding = _padded(c, x, 0, c["padding"], c.axes("lhs_dilation"))
    strides, dilations = c.axes("window_strides"), c.axes("rhs_dilation")
    y = c("conv", x, kernel, strides=strides, dilations=dilations, padding=padding)
    return c.transpose(y, np.argsort([result[0], *result[2:], result[1]]).tolist())


@op("reduce_window_sum reduce_window_max reduce_window_min")
@_unless_empty
def _pool(c: Call, x: Value) -> Value:
    """The first and last axes serve as the batch and the channels, unless the window uses them."""
    names = "window_dimensions", "window_strides", "window_dilation", "base_dilation"
    settings, idle = [*zip(*map(c.axes, names), map(tuple, c["padding"]))], (1, 1, 1, 1, (0, 0))
    if all(each == idle for each in settings):
        return x
    has_batch, has_channels = settings[0] == idle, settings[-1] == idle
    window, strides, dilations, spacing, padding = zip(
        *settings[has_batch : len(settings) - has_channels]
    )
    kind = c.equation.primitive.name.rpartition("_")[2]
    flip = {"i": "invert", "u": "invert", "b": "not"}.get(x.dtype.kind, "neg")
    x = c(flip, x) if kind == "min" else x
    x = c.expand(x, *[0] * (not has_batch), *[-1] * (not has_channels))
    x, left = _padded(c, x, 0 if kind == "sum" else extreme(x.dtype, -1), padding, spacing)
    own = "sum" if kind == "sum" else "max"
    y = c("pool", x, kind=own, window=window, strides=strides, dilations=dilations, padding=left)
    return c("reshape", c(flip, y) if kind == "min" else y, c.result_shape())
