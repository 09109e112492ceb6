"""Convolution and pooling."""

from __future__ import annotations

from typing import Any

from ....base.errors import ShapeError
from ....graph.composites.pooling import rounded_up
from ....graph.ir import Value
from ...table import OpTable
from ...unsupported import Unsupported
from ..call import Call

op = OpTable()

_AUTO_PADS = {"NOTSET": "", "": "", "VALID": "", "SAME_UPPER": "same", "SAME_LOWER": "same_lower"}


def _per_axis(c: Call, name: str, count: int, default: int) -> tuple[int, ...]:
    values = c[name] or (default,) * count
    if len(values) != count or min(values, default=default) < default:
        raise ShapeError(f"{name} must be {count} numbers from {default} up, not {list(values)}")
    return values


def _settings(c: Call, count: int) -> dict[str, Any]:
    pads = _per_axis(c, "pads", 2 * count, 0)
    return {
        "strides": _per_axis(c, "strides", count, 1),
        "dilations": _per_axis(c, "dilations", count, 1),
        "padding": c.choice("auto_pad", _AUTO_PADS) or tuple(zip(pads, pads[count:])),
    }


def _channels_last(c: Call, x: Value, count: int) -> Value:
    return c.move_axis(c.ranked(x, count + 2), 1, count + 1)


def _kernel(c: Call, x: Value, weights: Value) -> tuple[Value, int]:
    """Return the weights as [*window, second axis, first axis], and the number of window axes."""
    window = c["kernel_shape"]
    count = len(window) if window else c.rank(x if weights.rank is None else weights) - 2
    weights = c("ensure_shape", weights, [-1, -1, *(window or [-1] * count)])
    return c("transpose", weights, axes=(*range(2, count + 2), 1, 0)), count


def conv_operands(c: Call, x: Value, weights: Value) -> tuple[Value, Value, dict[str, Any]]:
    """Return the input, the kernel and the attributes, as the graph's `conv` takes them."""
    kernel, count = _kernel(c, x, weights)
    channels = c("mul", c.b.dim(kernel, count), c["group"])
    x = c("ensure_shape", _channels_last(c, x, count), [*[-1] * (count + 1), channels])
    return x, kernel, _settings(c, count)


@op("Conv")
def conv(c: Call, x: Value, weights: Value, bias: Value | None = None) -> Value:
    x, kernel, sliding = conv_operands(c, x, weights)
    y = c("conv", x, kernel, **sliding)
    return c.move_axis(c("add", y, bias) if bias else y, -1, 1)


@op("ConvTranspose")
def _transposed(c: Call, x: Value, weights: Value, bias: Value | None = None) -> Value:
    """Spreads `x` without padding, and then cuts or extends each side."""
    kernel, count = _kernel(c, x, weights)
    x, settings = _channels_last(c, x, count), _settings(c, count)
    padding, wanted = settings["padding"], (c["output_shape"] or ())[-count:]
    batch, *sizes, _ = c.dims(x)
    *window, outputs, _ = c.dims(kernel)
    spans = [c("mul", c("sub", w, 1), d) for w, d in zip(window, settings["dilations"])]
    steps = [c("mul", c("sub", n, 1), s) for n, s in zip(sizes, settings["strides"])]
    full = [c("add", c("add", step, span), 1) for step, span in zip(steps, spans)]
    shape = [batch, *full, c("mul", outputs, c["group"])]
    y = c("conv_transpose", x, kernel, shape, **settings | {"padding": ((0, 0),) * count})
    for axis, extra in enumerate(_per_axis(c, "output_padding", count, 0)):
        size = c("add", full[axis], extra)
        if wanted or isinstance(padding, str):
            length = wanted[axis] if wanted else c("mul", sizes[axis], settings["strides"][axis])
            length = length if wanted else c("minimum", length, size)
            cut = c("maximum", c("sub", size, length), 0)
            start = c("floor_div", cut if padding == "same" else c("add", cut, 1), 2)
        else:
            start, length = padding[axis][0], c("sub", size, sum(padding[axis]))
        stop = c("add", start, length)
        after = [0] * (count + 2)
        after[axis + 1] = c("maximum", c("sub", stop, full[axis]), 0)
        y = c("pad", y, [0] * (count + 2), after, c.like(y, 0), mode="constant")
        y = c.pick(y, axis + 1, slice(start, stop))
    return c.move_axis(c("add", y, bias) if bias else y, -1, 1)


def _sliding(c: Call) -> dict[str, Any]:
    window = _per_axis(c, "kernel_shape", len(c["kernel_shape"]), 1)
    return _settings(c, len(window)) | {"window": window, "ceil_mode": bool(c["ceil_mode"])}


def _pool(c: Call, composite: str, x: Value, **options: Any) -> Value:
    x = _channels_last(c, x, len(options["window"]))
    return c.move_axis(c(composite, x, **options), -1, 1)


def pool_all(c: Call, name: str, x: Value, **options: Any) -> Value:
    return c(name, x, axes=tuple(range(2, c.rank(x))), keepdims=True, **options)


op("LpPool")(lambda c, x: _pool(c, "lp_pool", x, p=c["p"], **_sliding(c)))
op("GlobalLpPool")(lambda c, x: pool_all(c, "lp_norm", x, p=c["p"]))
op("GlobalAveragePool")(lambda c, x: pool_all(c, "mean", x))
op("GlobalMaxPool")(lambda c, x: pool_all(c, "max", x))


@op("AveragePool")
def average_pool(c: Call, x: Value) -> Value:
    sliding, counts_padding = _sliding(c), bool(c["count_include_pad"])
    # The standard counts what `ceil_mode` adds as padding. PyTorch does not, and its exporter
    # writes the node as if the two agreed.
    if counts_padding and c.producer != "pytorch":
        sliding = rounded_up(sliding, sliding["ceil_mode"]) | {"ceil_mode": False}
    return _pool(c, "average_pool", x, counts_padding=counts_padding, **sliding)


@op("MaxPool", ignores="storage_order")
def max_pool(c: Call, x: Value) -> Value:
    if c.wants(1):
        raise Unsupported("its Indices output")
    # PyTorch passes NaN on, and its exporter writes the node as if ONNX did.
    return _pool(c, "max_pool", x, skips_nan=c.producer != "pytorch", **_sliding(c))
