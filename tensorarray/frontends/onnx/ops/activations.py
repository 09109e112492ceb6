"""Activation functions."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from ....graph.builder import Builder
from ....graph.ir import Value
from ...recurrent import relu, sigmoid, tanh
from ..call import Call, OpTable

op = OpTable()


def _affine(b: Builder, x: Value, alpha: float, beta: float) -> Value:
    return b("add", b("mul", x, alpha), beta)


def _hard_sigmoid(b: Builder, x: Value, alpha: float, beta: float) -> Value:
    return b("minimum", relu(b, _affine(b, x, alpha, beta)), 1)


def _leaky_relu(b: Builder, x: Value, alpha: Any) -> Value:
    return b("where", b("less", x, 0), b("mul", x, alpha), x)


def _elu(b: Builder, x: Value, alpha: float) -> Value:
    return b("where", b("less", x, 0), b("mul", b("expm1", x), alpha), x)


# The functions that a recurrent op may name, each with the defaults of its parameters.
NAMED: dict[str, tuple[Callable[..., Value], dict[str, float]]] = {
    "Relu": (relu, {}),
    "Tanh": (tanh, {}),
    "Sigmoid": (sigmoid, {}),
    "Softplus": (lambda b, x: b("softplus", x), {}),
    "Softsign": (lambda b, x: b("div", x, b("add", b("abs", x), 1)), {}),
    "LeakyRelu": (_leaky_relu, {"alpha": 0.01}),
    "Elu": (_elu, {"alpha": 1.0}),
    "HardSigmoid": (_hard_sigmoid, {"alpha": 0.2, "beta": 0.5}),
    "ThresholdedRelu": (lambda b, x, alpha: b("where", b("greater", x, alpha), x, 0), {"alpha": 1}),
    "Affine": (_affine, {"alpha": 1.0, "beta": 0.0}),
    "ScaledTanh": (
        lambda b, x, alpha, beta: b("mul", tanh(b, b("mul", x, beta)), alpha),
        {"alpha": 1.0, "beta": 1.0},
    ),
}


@op("Relu Tanh Sigmoid Softplus Softsign LeakyRelu Elu HardSigmoid ThresholdedRelu")
def _named(c: Call, x: Value) -> Value:
    function, parameters = NAMED[c.node.op]
    return function(c.b, x, **{name: c[name] for name in parameters})


op("Selu")(lambda c, x: c("mul", _elu(c.b, x, c["alpha"]), c["gamma"]))
op("Celu")(lambda c, x: c("mul", _elu(c.b, c("div", x, c["alpha"]), 1), c["alpha"]))
op("HardSwish")(lambda c, x: c("mul", x, _hard_sigmoid(c.b, x, 1 / 6, 0.5)))
op("Mish")(lambda c, x: c("mul", x, c("tanh", c("softplus", x))))
op("Swish")(lambda c, x: c("mul", x, c("sigmoid", c("mul", x, c["alpha"]))))


@op("PRelu")
def _parametric_relu(c: Call, x: Value, slope: Value) -> Value:
    by_channel = c.opset < 7 and slope.rank == 1 and c.rank(x) > 1
    return _leaky_relu(c.b, x, c.along(slope, 1, c.rank(x)) if by_channel else slope)


@op("Gelu")
def _gelu(c: Call, x: Value) -> Value:
    if c.choice("approximate", {"none": False, "tanh": True}):
        cubic = c("mul", x, _affine(c.b, c("square", x), 0.044715, 1))
        curve = c("tanh", c("mul", cubic, math.sqrt(2 / math.pi)))
    else:
        curve = c("erf", c("mul", x, math.sqrt(0.5)))
    return c("mul", c("mul", x, 0.5), c("add", curve, 1))


def as_matrix(c: Call, x: Value, axis: int) -> Value:
    dims = c.dims(x)
    axis = axis if axis == len(dims) else c.axis(x, axis)
    return c("reshape", x, [c.product(dims[:axis]), c.product(dims[axis:])])


@op("Softmax LogSoftmax Hardmax")
def _normalized(c: Call, x: Value) -> Value:
    """Before opset 13 these take all the axes from `axis` on as one."""

    def apply(x: Value, axis: int) -> Value:
        if c.node.op != "Hardmax":
            return c("softmax" if c.node.op == "Softmax" else "log_softmax", x, axis=axis)
        best = c("expand_dims", c("argmax", x, axis=axis), axis=axis)
        places = c.along(c.arange(c.b.dim(x, axis)), axis, c.rank(x))
        return c.cast(c("equal", places, best), x.dtype)

    axis = c["axis"]
    if c.opset >= 13 or axis == -1 or axis == c.rank(x) - 1:
        return apply(x, axis)
    return c("reshape", apply(as_matrix(c, x, axis), 1), c.dims(x))
