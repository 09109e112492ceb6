"""The layers from bytes to bytes that onnxruntime's static quantiser writes."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from ....base.dtypes import FLOAT32
from ....base.errors import ShapeError
from ....graph.ir import Value
from ...integers import real_product
from ...table import OpTable
from ..call import Call
from .activations import as_matrix
from .quantization import by_column, quantized_product
from .windows import average_pool, max_pool, pool_all

op = OpTable()


def _real(c: Call, x: Value, scale: Value, zero: Value | None) -> Value:
    return c("dequantize", x, c.scalar(scale), zero and c.scalar(zero), dtype=FLOAT32)


def _through_floats(function: Callable[..., Value], c: Call, *inputs: Value) -> Value:
    """Each operand comes with its scale and its zero point, and the result's two come last."""
    *operands, scale, zero = inputs
    if not operands or len(operands) % 3:
        raise ShapeError("each operand needs a scale and a zero point")
    y = function(c, *(_real(c, *operands[k : k + 3]) for k in range(0, len(operands), 3)))
    dtype = (zero or operands[0]).dtype
    return c("quantize", y, c.scalar(scale), zero and c.scalar(zero), dtype=dtype)


def _channels_first(function: Callable[..., Value], c: Call, x: Value, *rest: Value) -> Value:
    if not c.get("channels_last", c.node.op.startswith("Nhwc")):
        return function(c, x, *rest)
    return c.move_axis(function(c, c.move_axis(x, -1, 1), *rest), 1, -1)


def _softmax(c: Call, x: Value) -> Value:
    if c["opset"] >= 13:
        return c("softmax", x, axis=c["axis"])
    return c("reshape", c("softmax", as_matrix(c, x, c["axis"]), axis=1), c.dims(x))


_FUNCTIONS: dict[str, Callable[..., Value]] = {
    "Add": lambda c, x, y: c("add", x, y),
    "Mul": lambda c, x, y: c("mul", x, y),
    "Sigmoid": lambda c, x: c("sigmoid", x),
    "LeakyRelu": lambda c, x: c("leaky_relu", x, c["alpha"]),
    "Softmax": _softmax,
    "AveragePool": partial(_channels_first, average_pool),
    "GlobalAveragePool": partial(_channels_first, lambda c, x: pool_all(c, "mean", x)),
}
for _name, _function in _FUNCTIONS.items():
    op(f"com.microsoft.QLinear{_name}")(partial(_through_floats, _function))
op("com.microsoft.QLinearConv")(partial(_channels_first, quantized_product))
op("com.microsoft.NhwcMaxPool")(partial(_channels_first, max_pool))


@op("com.microsoft.QLinearWhere")
def _where(c: Call, condition: Value, *inputs: Value) -> Value:
    return _through_floats(lambda c, x, y: c("where", condition, x, y), c, *inputs)


@op("com.microsoft.QLinearConcat")
def _concat(c: Call, scale: Value, zero: Value, *inputs: Value) -> Value:
    return _through_floats(lambda c, *xs: c("concat", *xs, axis=c["axis"]), c, *inputs, scale, zero)


@op("com.microsoft.QGemm")
def _gemm(c: Call, *inputs: Value) -> Value:
    x, x_scale, x_zero, w, w_scale, w_zero, bias, scale, zero = inputs
    x, w = (c.move_axis(c.ranked(k, 2), c[f], 0) for k, f in ((x, "transA"), (w, "transB")))
    left = by_column(c, x, c("mul", c.scalar(x_scale), c["alpha"]), x_zero)
    right = by_column(c, w, w_scale, w_zero)
    bias = bias and c("dequantize", bias, c("mul", left.scale, right.scale), dtype=FLOAT32)
    y = real_product(c, left, right, bias)
    if not scale:
        return y
    return c("quantize", y, c.scalar(scale), zero and c.scalar(zero), dtype=(zero or x).dtype)
