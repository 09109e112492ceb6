"""Ops that make tensors: constants, ranges and random numbers."""

from __future__ import annotations

from typing import Any

import numpy as np

from ....base.dtypes import BOOL, FLOAT32, FLOAT64, INT32, INT64
from ....base.errors import ShapeError
from ....graph.ir import Value
from ....graph.types import STRING, is_float
from ...table import OpTable
from ..call import Call

op = OpTable()


@op("Constant")
def _constant(c: Call) -> Value:
    if len(c.attributes) != 1:
        raise ShapeError(f"a Constant needs one value, but it has {sorted(c.attributes)}")
    ((name, attribute),) = c.attributes.items()
    contents = c[name]
    if "string" in name:
        proto = attribute.proto
        return c.b.constant(proto.s if name == "value_string" else list(proto.strings), STRING)
    return c.b.constant(contents, FLOAT32 if "float" in name else INT64 if "int" in name else None)


@op("ConstantOfShape")
def _fill(c: Call, shape: Value) -> Value:
    return c("fill", shape, c.b.constant(c.get("value", np.float32(0)).reshape(())))


@op("Range", ignores="stash_type")
def _range(c: Call, *bounds: Value) -> Value:
    """Floats are counted in float64, where a quotient just over a whole number stays over it."""
    dtype = bounds[0].dtype
    wide = FLOAT64 if is_float(dtype) else dtype
    return c.cast(c("range", *(c.cast(c.scalar(x), wide) for x in bounds)), dtype)


@op("EyeLike")
def _eye(c: Call, x: Value) -> Value:
    rows, columns = map(c.arange, c.dims(c.ranked(x, 2)))
    diagonal = c("equal", c.along(c("add", rows, c["k"]), 0, 2), columns)
    return c.cast(diagonal, c.dtype("dtype", x.dtype))


@op("OneHot")
def _one_hot(c: Call, indices: Value, depth: Value, values: Value) -> Value:
    depth, rank = c.cast(c.scalar(depth)), c.rank(indices) + 1
    wanted = c("expand_dims", c.from_front(indices, depth), axis=c["axis"])
    off, on = c.items(values, 2)
    return c("where", c("equal", wanted, c.along(c.arange(depth), c["axis"], rank)), on, off)


def _uniform(c: Call, shape: Any, dtype: np.dtype) -> Value:
    return c("random", shape, distribution="uniform", dtype=dtype)


@op("RandomUniform RandomUniformLike RandomNormal RandomNormalLike", ignores="seed")
def _random(c: Call, like: Value | None = None) -> Value:
    shape = c("shape", like) if like else c["shape"]
    dtype = c.dtype("dtype", like.dtype if like else FLOAT32)
    if "Uniform" in c.node.op:
        return c("add", c("mul", _uniform(c, shape, dtype), c["high"] - c["low"]), c["low"])
    noise = c("random", shape, distribution="normal", dtype=dtype)
    return c("add", c("mul", noise, c["scale"]), c["mean"])


@op("Bernoulli", ignores="seed")
def _bernoulli(c: Call, p: Value) -> Value:
    return c.cast(c("less", _uniform(c, c("shape", p), p.dtype), p), c.dtype("dtype", p.dtype))


@op("Multinomial", ignores="seed")
def _multinomial(c: Call, logits: Value) -> Value:
    """The largest of the logits plus Gumbel noise is a draw from their softmax."""
    logits = c.cast(c.ranked(logits, 2), FLOAT64)
    batch, classes = c.dims(logits)
    uniform = _uniform(c, [batch, c["sample_size"], classes], FLOAT64)
    noisy = c("sub", c("expand_dims", logits, axis=1), c("log", c("neg", c("log", uniform))))
    return c.cast(c("argmax", noisy, axis=2), c.dtype("dtype", INT32))


@op("Dropout", ignores="seed ratio is_test")
def _dropout(c: Call, x: Value, ratio: Value | None = None, training: Value | None = None) -> Any:
    if training is None or training.as_dim == 0:
        return x, c("fill", c("shape", x), c.b.constant(1, x.dtype if c.opset < 10 else BOOL))
    rate = c.cast(c.scalar(ratio), x.dtype) if ratio else c.like(x, 0.5)
    rate = c("where", c.scalar(training), rate, c.like(x, 0))
    mask = c("greater_equal", _uniform(c, c("shape", x), x.dtype), rate)
    return c("div", c("mul", x, c.cast(mask, x.dtype)), c("sub", 1, rate)), mask
