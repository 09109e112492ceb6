"""Normalisation layers."""

from __future__ import annotations

from ....base.dtypes import FLOAT32, FLOAT64
from ....graph.ir import Value
from ...table import OpTable
from ..call import Call

op = OpTable()


def _stashed(c: Call, x: Value) -> Value:
    """Heed a `stash_type` that asks for more precision than the composites have anyway."""
    return c.cast(x, FLOAT64) if c.dtype("stash_type", FLOAT32) == FLOAT64 else x


def _trailing_axes(c: Call, x: Value) -> tuple[int, ...]:
    axis = c["axis"]
    return tuple(range(axis, 0) if axis < 0 else range(c.axis(x, axis), c.rank(x)))


def _by_channel(c: Call, x: Value, *vectors: Value) -> list[Value]:
    return [c.along(v, 1, c.rank(x)) if c.rank(v) == 1 and c.rank(x) > 1 else v for v in vectors]


@op("LayerNormalization")
def _layer(c: Call, x: Value, scale: Value, bias: Value | None = None) -> list[Value]:
    stashed, axes = _stashed(c, x), _trailing_axes(c, x)
    y = c.cast(c("layer_norm", stashed, c["epsilon"], scale, bias, axes=axes), x.dtype)
    if not c.wants(1) and not c.wants(2):
        return [y]
    mean, variance = c("moments", c.full_precision(stashed), axes=axes)
    inverse_deviation = c("div", 1, c("sqrt", c("add", variance, c["epsilon"])))
    return [y, *(c.cast(v, c.dtype("stash_type", FLOAT32)) for v in (mean, inverse_deviation))]


@op("RMSNormalization")
def _root_mean_square(c: Call, x: Value, scale: Value) -> Value:
    """The result has the dtype of `scale`, which may be the wider one."""
    x = c.cast(x, scale.dtype) if scale.dtype.itemsize > x.dtype.itemsize else x
    y = c("rms_norm", _stashed(c, x), c["epsilon"], scale, axes=_trailing_axes(c, x))
    return c.cast(y, scale.dtype)


@op("SimplifiedLayerNormalization")
def _simplified(c: Call, x: Value, scale: Value) -> list[Value]:
    """onnxruntime's forerunner of RMSNormalization."""
    squares = c("square", c.full_precision(_stashed(c, x)))
    power = c.reduce("mean", squares, *_trailing_axes(c, x), keepdims=True)
    inverse = c("div", 1, c("sqrt", c("add", power, c["epsilon"])))
    return [_root_mean_square(c, x, scale), c.cast(inverse, c.dtype("stash_type", FLOAT32))]


@op("InstanceNormalization")
def _instance(c: Call, x: Value, scale: Value, bias: Value) -> Value:
    axes = tuple(range(2, c.rank(x)))
    return c("layer_norm", x, c["epsilon"], *_by_channel(c, x, scale, bias), axes=axes)


@op("GroupNormalization")
def _group(c: Call, x: Value, scale: Value, bias: Value) -> Value:
    groups = c.b.constant(c["num_groups"])
    if c.opset < 21:  # Scale and bias are per group, and later per channel.
        channels = c.b.dim(x, 1)
        group_of = c("floor_div", c.arange(channels), c("floor_div", channels, groups))
        scale, bias = (c("take", vector, group_of, axis=0) for vector in (scale, bias))
    y = c("group_norm", _stashed(c, x), groups, c["epsilon"], *_by_channel(c, x, scale, bias))
    return c.cast(y, x.dtype)


@op("BatchNormalization", ignores="is_test momentum spatial")
def _batch(c: Call, x: Value, scale: Value, bias: Value, *running: Value) -> list[Value]:
    statistics, updated = _by_channel(c, x, *running), []
    if c["training_mode"]:
        statistics = c("moments", c.full_precision(x), axes=(0, *range(2, c.rank(x))))
        for old, new in zip(running, statistics):
            kept = c("mul", c.full_precision(old), c["momentum"])
            added = c("mul", c.cast(c("reshape", new, [-1]), kept.dtype), 1 - c["momentum"])
            updated.append(c.cast(c("add", kept, added), old.dtype))
    y = c("batch_norm", x, *statistics, c["epsilon"], *_by_channel(c, x, scale, bias))
    return [y, *updated]


@op("MeanVarianceNormalization")
def _mean_variance(c: Call, x: Value) -> Value:
    """Unlike the other norms, this adds its epsilon after the root."""
    wide = c.full_precision(x)
    mean, variance = c("moments", wide, axes=c["axes"])
    deviation = c("add", c("sqrt", variance), c.get("epsilon", 1e-9))
    return c.cast(c("div", c("sub", wide, mean), deviation), x.dtype)


@op("LpNormalization")
def _unit_norm(c: Call, x: Value) -> Value:
    wide = c.full_precision(x)
    norm = c("lp_norm", wide, p=c.choice("p", {1: 1, 2: 2}), axes=(c["axis"],), keepdims=True)
    return c.cast(c("where", c("equal", norm, 0), 0, c("div", wide, norm)), x.dtype)


@op("LRN")
def _local_response(c: Call, x: Value) -> Value:
    size = c["size"]
    window = {"axis": 1, "before": (size - 1) // 2, "after": size // 2}
    c.rank(x)  # The composite needs it.
    return c("local_response_norm", x, c["alpha"] / size, c["beta"], c["bias"], **window)
