"""Activation functions."""

from __future__ import annotations

from functools import partial
from typing import Any

from ....graph.ir import Value
from ...imperative.values import known
from ...table import OpTable
from ..call import Call
from ..dtypes import dtype_of
from .arguments import in_full_precision, scalar_as_vector
from .arithmetic import name_pairs

op = OpTable()


def _plain(composite: str, c: Call, x: Value, /) -> Value:
    return c(composite, c.inexact(x))


for _name, _composite in name_pairs("selu mish log_sigmoid silu:swish hardswish:hard_swish"):
    op(_name)(partial(_plain, _composite))


@op("relu")
def relu(c: Call, x: Value, /) -> Value:
    return c("relu", x)


@op("relu6 hardtanh")
def hardtanh(c: Call, x: Value, /, min_val: Any = 0, max_val: Any = 6) -> Value:
    return c.clamp(x, c.value(min_val, x.dtype), c.value(max_val, x.dtype))


@op("leaky_relu")
def leaky_relu(c: Call, x: Value, slope: Any, /) -> Value:
    return c("leaky_relu", c.inexact(x), c.as_float(slope))


@op("prelu")
def prelu(c: Call, x: Value, weight: Value, /) -> Value:
    shape = [-1, *[1] * (c.rank(x) - 2)] if x.rank else []
    return c("leaky_relu", c.inexact(x), c("reshape", weight, shape))


@op("elu")
def elu(c: Call, x: Value, /, alpha: Any = 1, scale: Any = 1, input_scale: Any = 1) -> Value:
    factors = (None if v == 1 else c.as_float(v) for v in (alpha, scale, input_scale))
    return c("elu", c.inexact(x), *factors)


@op("celu")
def celu(c: Call, x: Value, /, alpha: Any = 1.0) -> Value:
    return c("celu", c.inexact(x), c.as_float(alpha))


@op("gelu")
def gelu(c: Call, x: Value, /, approximate: str = "none") -> Value:
    return c("gelu", c.inexact(x), approximate=approximate == "tanh")


@op("hardsigmoid")
def hardsigmoid(c: Call, x: Value, /) -> Value:
    return c("hard_sigmoid", c.inexact(x), 1 / 6, 0.5)


@op("softplus")
@in_full_precision
def softplus(c: Call, x: Value, /, beta: Any = 1, threshold: Any = 20) -> Value:
    beta, threshold = c.value(beta, x.dtype), c.value(threshold, x.dtype)
    scaled = c("mul", c.inexact(x), beta)
    return c("where", c("greater", scaled, threshold), x, c("div", c("softplus", scaled), beta))


@op("threshold")
def threshold(c: Call, x: Value, limit: Any, fill: Any, /) -> Value:
    return c("where", c("less_equal", x, c.value(limit, x.dtype)), c.value(fill, x.dtype), x)


@op("hardshrink")
def hardshrink(c: Call, x: Value, limit: Any, /) -> Value:
    return c("where", c("less_equal", c("abs", x), c.value(limit, x.dtype)), 0, x)


@op("softshrink")
def softshrink(c: Call, x: Value, limit: Any, /) -> Value:
    limit = c.value(limit, x.dtype)
    return c("sub", x, c.clamp(x, c("neg", limit), limit))


@op("glu")
@in_full_precision
def glu(c: Call, x: Value, dim: Any, /) -> Value:
    first, second = c.split_evenly(c.inexact(x), 2, known(dim, "the dim"))
    return c("mul", first, c("sigmoid", second))


@op("softmax log_softmax _softmax _log_softmax", ignores="half_to_float")
@scalar_as_vector
def softmax(c: Call, x: Value, dim: Any, /, dtype: Any = None) -> Value:
    x = c.inexact(c.value(x, dtype_of(dtype)))
    return c(c.node.kind.removeprefix("aten::").lstrip("_"), x, axis=known(dim, "the dim"))
