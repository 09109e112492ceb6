"""Convolution and pooling. PyTorch has the channels first, and the graph last."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import partial
from typing import Any

from ....base.dtypes import INT64
from ....graph.ir import Value
from ....graph.types import TensorType
from ...imperative.values import DTypeNeeded, known
from ...table import OpTable
from ...unsupported import Unsupported, stand_ins
from ..call import Call
from .arguments import in_full_precision

op = OpTable()


def spatial_rank(c: Call) -> int:
    return int(re.findall(r"(\d)d", c.node.kind)[0])


def _each(setting: Any, count: int) -> tuple[int, ...]:
    values = known(setting) if isinstance(setting, list) else [known(setting)]
    return tuple(values * count if len(values) == 1 else values)


def _channels_last(c: Call, x: Value, count: int, apply: Callable[[Value], Value]) -> Value:
    is_batched = c.ranked(x, count + 1, count + 2).rank == count + 2
    x = c("transpose", x if is_batched else c.b.index(x, None), axes=(0, *range(2, count + 2), 1))
    result = c("transpose", apply(x), axes=(0, count + 1, *range(1, count + 1)))
    return result if is_batched else c.b.index(result, 0)


def _kernel(c: Call, x: Value, weight: Value) -> tuple[Value, int]:
    if x.dtype != weight.dtype:
        raise DTypeNeeded(x, weight.dtype)
    count = c.rank(weight) - 2
    return c("transpose", weight, axes=(*range(2, count + 2), 1, 0)), count


@op("conv1d conv2d conv3d")
@in_full_precision
def conv(
    c: Call,
    x: Value,
    weight: Value,
    bias: Any,
    stride: Any,
    padding: Any,
    dilation: Any,
    groups: Any,
    /,
) -> Value:
    kernel, count = _kernel(c, x, weight)
    if padding != "same":
        padding = tuple((p, p) for p in _each(0 if padding == "valid" else padding, count))
    settings = {"strides": _each(stride, count), "dilations": _each(dilation, count)}

    def apply(x: Value) -> Value:
        x = c(
            "ensure_shape", x, [*[-1] * (count + 1), c("mul", c.b.dim(weight, 1), c.as_int(groups))]
        )
        result = c("conv", x, kernel, padding=padding, **settings)
        return result if bias is None else c("add", result, bias)

    return _channels_last(c, x, count, apply)


@op("conv_transpose1d conv_transpose2d conv_transpose3d")
@in_full_precision
def conv_transpose(c: Call, x: Value, weight: Value, bias: Any, /, *settings: Any) -> Value:
    kernel, count = _kernel(c, x, weight)
    stride, padding, extra, groups, dilation = settings
    strides, pads, extras, dilations = (_each(s, count) for s in (stride, padding, extra, dilation))
    if any(e >= s for e, s in zip(extras, strides)):
        raise Unsupported("with an output padding as large as the stride")

    def apply(y: Value) -> Value:
        sizes = []
        for axis, (s, p, e, d) in enumerate(zip(strides, pads, extras, dilations)):
            span = c("mul", c("sub", c.b.dim(kernel, axis), 1), d)
            sizes.append(
                c("add", c("mul", c.b.dim(y, axis + 1), s), c("add", span, 1 + e - s - 2 * p))
            )
        shape = [c.b.dim(y, 0), *sizes, c("mul", c.b.dim(weight, 1), c.as_int(groups))]
        options = {"strides": strides, "dilations": dilations, "padding": tuple(zip(pads, pads))}
        result = c("conv_transpose", y, kernel, shape, **options)
        return result if bias is None else c("add", result, bias)

    return _channels_last(c, x, count, apply)


@op("_convolution convolution")
def convolution(c: Call, x: Value, weight: Value, bias: Any, /, *settings: Any) -> Value:
    stride, padding, dilation, transposed, extra, groups = settings[:6]
    if known(transposed):
        return conv_transpose(c, x, weight, bias, stride, padding, extra, groups, dilation)
    return conv(c, x, weight, bias, stride, padding, dilation, groups)


@op("_convolution_mode")
def convolution_by_mode(c: Call, /, *arguments: Any) -> Value:
    return conv(c, *arguments)


@op("max_pool1d max_pool2d max_pool3d avg_pool1d avg_pool2d avg_pool3d")
def pool(
    c: Call,
    x: Value,
    size: Any,
    /,
    stride: Any,
    padding: Any,
    dilation: Any = 1,
    ceil_mode: Any = False,
    count_include_pad: Any = True,
) -> Value:
    count = spatial_rank(c)
    window, strides, pads, dilations = (
        _each(s, count) for s in (size, stride or size, padding, dilation)
    )
    settings = {"window": window, "strides": strides, "dilations": dilations}
    pooled = partial(c, padding=tuple(zip(pads, pads)), ceil_mode=known(ceil_mode), **settings)

    def apply(x: Value) -> Value:
        if "max" in c.node.kind:
            return pooled("max_pool", x)
        return pooled("average_pool", x, counts_padding=known(count_include_pad))

    return _channels_last(c, x, count, apply)


@op("max_pool2d_with_indices max_pool3d_with_indices")
def pool_with_places(c: Call, x: Value, /, *settings: Any) -> tuple[Value, Value]:
    """A decomposed program has this for every max pool, and seldom uses the places."""
    result = pool(c, x, *settings)
    places = TensorType(INT64, result.shape)
    return result, stand_ins(c.b, c.node.kind, "its indices", [x], [places])[0]


@op("adaptive_avg_pool1d adaptive_avg_pool2d adaptive_avg_pool3d adaptive_max_pool1d")
@op("_adaptive_avg_pool2d _adaptive_avg_pool3d")
@in_full_precision
def adaptive_pool(c: Call, x: Value, sizes: Any, /) -> Any:
    kind, places = "max" if "max" in c.node.kind else "mean", []
    x = c.ranked(x, spatial_rank(c) + 1, spatial_rank(c) + 2)
    for axis, count in enumerate(_each(sizes, spatial_rank(c)), -spatial_rank(c)):
        size, pooled = c.b.dim(x, axis), []
        for i in range(count):
            start, stop = (c("floor_div", c("mul", size, k), count) for k in (i, -i - 1))
            part = c.pick(x, axis, slice(start, c("neg", stop))) if count > 1 else x
            pooled.append(c.reduce(kind, part, axis, keepdims=True))
            places += [c("add", c("argmax", part, axis=axis), start)] if kind == "max" else []
        x = c("concat", *pooled, axis=axis) if pooled else c.pick(x, axis, slice(0))
    if kind == "mean":
        return x
    return x, c("stack", *places, axis=-1) if places else c.cast(x)
