"""Normalisation and dropout."""

from __future__ import annotations

from typing import Any

import numpy as np

from ....base.dtypes import FLOAT32
from ....base.errors import ShapeError
from ....graph.composites.family import working_dtype
from ....graph.ir import Value
from ...imperative.values import known
from ...table import OpTable
from ...unsupported import Unsupported
from ..call import Call
from .arguments import in_full_precision
from .primitives import count_of

op = OpTable()


def _trailing(c: Call, x: Value, shape: Any) -> tuple[Value, tuple[int, ...]]:
    """Return `x`, checked to end with the dims `shape`, and those axes."""
    sizes = c.as_ints(shape)
    if x.rank is not None:
        x = c("ensure_shape", x, [*[-1] * (x.rank - len(sizes)), *sizes])
    return c.inexact(x), tuple(range(-len(sizes), 0))


@op("layer_norm")
def layer_norm(c: Call, x: Value, shape: Any, weight: Any, bias: Any, eps: Any, /) -> Value:
    x, axes = _trailing(c, x, shape)
    return c("layer_norm", x, c.as_float(eps), weight, bias, axes=axes)


@op("native_layer_norm")
def layer_norm_with_moments(c: Call, x: Value, shape: Any, /, *settings: Any) -> tuple[Value, ...]:
    mean, variance = c("moments", x, axes=_trailing(c, x, shape)[1])
    scale = c("div", 1, c("sqrt", c("add", variance, c.value(settings[2], x.dtype))))
    return layer_norm(c, x, shape, *settings), mean, scale


@op("rms_norm")
def rms_norm(c: Call, x: Value, shape: Any, weight: Any, eps: Any, /) -> Value:
    x, axes = _trailing(c, x, shape)
    eps = float(np.finfo(working_dtype(x.dtype)).eps) if eps is None else eps
    return c("rms_norm", x, c.as_float(eps), weight, axes=axes)


def _by_channel(c: Call, x: Value, *vectors: Value | None) -> list[Any]:
    if c.rank(x) < 2:
        raise ShapeError(f"expected a batch and channels, but got {x.type}")
    return [vector and c.along(vector, 1, c.rank(x)) for vector in vectors]


@op("batch_norm instance_norm")
def batch_norm(
    c: Call,
    x: Value,
    weight: Any,
    bias: Any,
    mean: Any,
    variance: Any,
    uses_own_statistics: Any,
    momentum: Any,
    eps: Any,
    /,
) -> Value:
    if x.shape == (0,):
        return x
    affine = _by_channel(c, c.inexact(x), weight, bias)
    if not known(uses_own_statistics):
        return c("batch_norm", x, *_by_channel(c, x, mean, variance), c.as_float(eps), *affine)
    axes = (*[0] * (c.node.kind == "aten::batch_norm"), *range(2, c.rank(x)))
    if mean is not None:
        _update_statistics(c, c.full_precision(x), axes, momentum)
    return c("layer_norm", x, c.as_float(eps), *affine, axes=axes)


@op("_native_batch_norm_legit_no_training")
def frozen_batch_norm(c: Call, x: Value, /, *settings: Any) -> tuple[Value, ...]:
    weight, bias, mean, variance, momentum, eps = settings
    nothing = c.b.constant([], x.dtype)  # In place of the statistics that training would save.
    return batch_norm(c, x, weight, bias, mean, variance, False, momentum, eps), nothing, nothing


def _update_statistics(c: Call, x: Value, axes: tuple[int, ...], momentum: Any) -> None:
    """Move the running mean and variance toward those of `x`, unless `x` is empty."""
    mean, variance = c("moments", x, axes=axes)
    count = c.cast(c.product([c.b.dim(x, axis) for axis in axes]), x.dtype)
    unbiased = c("mul", variance, c("div", count, c("sub", count, 1)))
    is_empty = c("equal", count_of(c, x), 0)
    for tensor, own in zip(c.given[3:5], (mean, unbiased)):
        old, new = c.flow.read(tensor), c.reduce("mean", own, 0, *range(2, c.rank(x)))
        start = c.cast(old, x.dtype)
        moved = c("add", start, c("mul", c("sub", new, start), c.value(momentum, x.dtype)))
        c.flow.write(tensor, c("where", is_empty, old, c.cast(moved, old.dtype)), c.node.kind)


@op("group_norm")
def group_norm(c: Call, x: Value, groups: Any, weight: Any, bias: Any, eps: Any, /) -> Value:
    affine = _by_channel(c, c.inexact(x), weight, bias)
    return c("group_norm", x, c.as_int(groups), c.as_float(eps), *affine)


@op("_weight_norm")
@in_full_precision
def weight_norm(c: Call, direction: Value, size: Value, dim: Any, /) -> Value:
    kept = None if known(dim) == -1 else c.axis_of(direction, dim)  # Here -1 means no axis.
    axes = tuple(axis for axis in range(c.rank(direction)) if axis != kept)
    length = c("lp_norm", direction, p=2, axes=axes, keepdims=True)
    return c("mul", direction, c("div", size, length))


def dropped(c: Call, x: Value, p: Any, shape: Any = None) -> Value:
    if p == 0:
        return x
    draws = c("random", shape or c("shape", x), distribution="uniform", dtype=FLOAT32)
    kept = c("div", x, c("sub", 1, c.value(p, x.dtype)))
    return c("where", c("less", draws, c.value(p, FLOAT32)), c.value(0, x.dtype), kept)


@op("dropout feature_dropout alpha_dropout feature_alpha_dropout")
def dropout(c: Call, x: Value, p: Any, train: Any, /) -> Any:
    if p == 0 or not known(train, "whether it trains"):
        return c.given[0]
    if "alpha" in c.node.kind:
        raise Unsupported("in training; call eval() on the module")
    by_feature = "feature" in c.node.kind and [*c.dims(x)[:2], *[1] * (c.rank(x) - 2)]
    return dropped(c, x, p, by_feature)
