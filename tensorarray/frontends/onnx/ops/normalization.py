"""Normalisation layers."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ....graph.ir import Value
from ....graph.types import FLOAT32, FLOAT64
from ..call import Call, OpTable

op = OpTable()


def _widened(c: Call, x: Value) -> Value:
    """Statistics are never taken in less than the input's precision, or than float32."""
    return c.cast(x, FLOAT64 if FLOAT64 in (x.dtype, c.dtype("stash_type", FLOAT32)) else FLOAT32)


def _moments(c: Call, x: Value, axes: Sequence[int]) -> tuple[Value, Value]:
    mean = c.reduce("mean", x, *axes)
    return mean, c.reduce("mean", c("square", c("sub", x, mean)), *axes)


def _deviation(c: Call, variance: Value) -> Value:
    return c("sqrt", c("add", variance, c["epsilon"]))


def _trailing(c: Call, x: Value) -> range:
    return range(c["axis"], 0) if c["axis"] < 0 else range(c["axis"], c.rank(x))


def _by_channel(c: Call, x: Value, vector: Value) -> Value:
    vector = c.cast(vector, x.dtype)
    return c.along(vector, 1, c.rank(x)) if c.rank(vector) == 1 and c.rank(x) > 1 else vector


def _standardized(c: Call, x: Value, axes: Sequence[int]) -> tuple[Value, Value, Value]:
    wide = _widened(c, x)
    mean, variance = _moments(c, wide, axes)
    deviation = _deviation(c, variance)
    return c.cast(c("div", c("sub", wide, mean), deviation), x.dtype), mean, deviation


@op("LayerNormalization")
def _layer(c: Call, x: Value, scale: Value, bias: Value | None = None) -> list[Value]:
    y, mean, deviation = _standardized(c, x, _trailing(c, x))
    y, stash = c("mul", y, scale), c.dtype("stash_type", FLOAT32)
    statistics = [c.cast(value, stash) for value in (mean, c("div", 1, deviation))]
    return [c("add", y, bias) if bias else y, *statistics]


@op("RMSNormalization")
def _root_mean_square(c: Call, x: Value, scale: Value) -> Value:
    wide = _widened(c, x)
    power = c.reduce("mean", c("square", wide), *_trailing(c, x))
    return c("mul", c.cast(c("div", wide, _deviation(c, power)), scale.dtype), scale)


@op("InstanceNormalization")
def _instance(c: Call, x: Value, scale: Value, bias: Value) -> Value:
    y, _, _ = _standardized(c, x, range(2, c.rank(x)))
    return c("add", c("mul", y, _by_channel(c, x, scale)), _by_channel(c, x, bias))


@op("GroupNormalization")
def _group(c: Call, x: Value, scale: Value, bias: Value) -> Value:
    """Scale and bias are per group before opset 21, and per channel from then on."""
    dims, channels = c.dims(x), c.b.dim(x, 1)
    batch, _, *rest = dims
    groups = c["num_groups"]
    size = c.product([c("floor_div", channels, groups), *rest])
    y, _, _ = _standardized(c, c("reshape", x, [batch, groups, size]), [2])
    y = y if c.opset < 21 else c("reshape", y, dims)
    y = c("add", c("mul", y, _by_channel(c, y, scale)), _by_channel(c, y, bias))
    return c("reshape", y, dims)


@op("BatchNormalization", ignores="is_test momentum spatial")
def _batch(c: Call, x: Value, scale: Value, bias: Value, *running: Value) -> list[Any]:
    mean, variance = (_by_channel(c, x, value) for value in running)
    updated = []
    if c["training_mode"]:
        mean, variance = _moments(c, x, [0, *range(2, c.rank(x))])
        for old, new in zip(running, (mean, variance)):
            new = c("mul", c.cast(c("reshape", new, [-1]), old.dtype), 1 - c["momentum"])
            updated.append(c("add", c("mul", old, c["momentum"]), new))
    factor = c("div", _by_channel(c, x, scale), _deviation(c, variance))
    return [c("add", c("mul", c("sub", x, mean), factor), _by_channel(c, x, bias)), *updated]


@op("MeanVarianceNormalization")
def _mean_variance(c: Call, x: Value) -> Value:
    mean, variance = _moments(c, x, c["axes"])
    return c("div", c("sub", x, mean), c("add", c("sqrt", variance), c.get("epsilon", 1e-9)))


@op("LpNormalization")
def _unit_norm(c: Call, x: Value) -> Value:
    norm = c.reduce("sum", c(c.choice("p", {1: "abs", 2: "square"}), x), c["axis"])
    norm = c("sqrt", norm) if c["p"] == 2 else norm
    return c("where", c("equal", norm, 0), c.like(x, 0), c("div", x, norm))


@op("LRN")
def _local_response(c: Call, x: Value) -> Value:
    size, dims, wide = c["size"], c.dims(x), _widened(c, x)
    squares = c("reshape", c("square", wide), [*dims[:2], c.product(dims[2:])])
    padding = (((size - 1) // 2, size // 2),)
    total = c(
        "pool", squares, kind="sum", window=(size,), strides=(1,), dilations=(1,), padding=padding
    )
    base = c("add", c("mul", c("reshape", total, dims), c["alpha"] / size), c["bias"])
    return c.cast(c("div", wide, c("pow", base, c["beta"])), x.dtype)
