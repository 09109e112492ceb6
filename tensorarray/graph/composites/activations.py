"""Activation functions. Their parameters are operands, since a source may compute them."""

from __future__ import annotations

import math

from ..emitter import Emitter
from ..ir import Value
from .family import Family, times

composite = Family()
SELU_ALPHA, SELU_SCALE = 1.6732632423543772, 1.0507009873554805


@composite.as_given
def relu(b: Emitter, x: Value) -> Value:
    return b("maximum", x, 0)


@composite
def leaky_relu(b: Emitter, x: Value, slope: Value) -> Value:
    return b("where", b("greater", x, 0), x, b("mul", x, slope))


@composite
def thresholded_relu(b: Emitter, x: Value, limit: Value) -> Value:
    return b("where", b("greater", x, limit), x, 0)


@composite
def elu(
    b: Emitter,
    x: Value,
    alpha: Value | None = None,
    scale: Value | None = None,
    input_scale: Value | None = None,
) -> Value:
    below = times(b, b("expm1", times(b, x, input_scale)), alpha)
    return times(b, b("where", b("greater", x, 0), x, below), scale)


@composite
def selu(b: Emitter, x: Value) -> Value:
    return elu(b, x, b.constant(SELU_ALPHA, x.dtype), b.constant(SELU_SCALE, x.dtype))


@composite
def celu(b: Emitter, x: Value, alpha: Value) -> Value:
    return elu(b, x, alpha, None, b("div", 1, alpha))


@composite
def gelu(b: Emitter, x: Value, *, approximate: bool = False) -> Value:
    if approximate:
        cubic = b("mul", x, b("add", b("mul", b("square", x), 0.044715), 1))
        # (1 + tanh(u)) / 2, in a form that keeps its digits where it is small.
        return b("mul", x, b("sigmoid", b("mul", cubic, 2 * math.sqrt(2 / math.pi))))
    return b("mul", b("mul", x, 0.5), b("add", b("erf", b("mul", x, math.sqrt(0.5))), 1))


@composite
def swish(b: Emitter, x: Value, beta: Value | None = None) -> Value:
    return b("mul", x, b("sigmoid", times(b, x, beta)))


@composite
def mish(b: Emitter, x: Value) -> Value:
    return b("mul", x, b("tanh", b("softplus", x)))


@composite
def softsign(b: Emitter, x: Value) -> Value:
    return b("div", x, b("add", b("abs", x), 1))


@composite
def log_sigmoid(b: Emitter, x: Value) -> Value:
    return b("neg", b("softplus", b("neg", x)))


@composite
def affine(b: Emitter, x: Value, alpha: Value, beta: Value) -> Value:
    return b("add", b("mul", x, alpha), beta)


@composite
def scaled_tanh(b: Emitter, x: Value, alpha: Value, beta: Value) -> Value:
    return b("mul", b("tanh", b("mul", x, beta)), alpha)


@composite
def hard_sigmoid(b: Emitter, x: Value, alpha: Value, beta: Value) -> Value:
    return b("minimum", relu(b, affine(b, x, alpha, beta)), 1)


@composite
def hard_swish(b: Emitter, x: Value) -> Value:
    return b("mul", x, hard_sigmoid(b, x, b.constant(1 / 6, x.dtype), b.constant(0.5, x.dtype)))


def _less_largest(b: Emitter, x: Value, axis: int) -> Value:
    return b("sub", x, b("max", x, axes=(axis,), keepdims=True))


@composite
def softmax(b: Emitter, x: Value, *, axis: int) -> Value:
    powers = b("exp", _less_largest(b, x, axis))
    return b("div", powers, b("sum", powers, axes=(axis,), keepdims=True))


@composite
def log_softmax(b: Emitter, x: Value, *, axis: int) -> Value:
    shifted = _less_largest(b, x, axis)
    # The largest term is 1, and adding tiny terms to it would lose them. Sum the others apart.
    is_largest = b("equal", shifted, 0)
    ties = b("sum", b("cast", is_largest, dtype=x.dtype), axes=(axis,), keepdims=True)
    rest = b("sum", b("where", is_largest, 0, b("exp", shifted)), axes=(axis,), keepdims=True)
    return b("sub", shifted, b("log1p", b("add", rest, b("sub", ties, 1))))
