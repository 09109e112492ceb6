"""Ops that draw random numbers."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ...base.generator import hashed
from ..ir import Value
from ..types import FLOAT32, FLOAT64, TensorType
from .rules import Loops, Tensor, common_dtype, full_shape, require_index, runtime_op


def _random_type(shape: Value, *, distribution: str, dtype: np.dtype) -> TensorType:
    return TensorType(dtype, full_shape(shape))


def _integers_type(shape: Value, low: Value, high: Value) -> TensorType:
    return TensorType(common_dtype(low, high), full_shape(shape))


def _draws(n: Loops, dims: list[Any]) -> Tensor:
    """Return uint64s, each the hash of a counter, as in SplitMix64."""
    count = n.size(n.count_of(dims))
    first = n.random_counters(count)
    draws = n.tensor([count], lambda k: hashed(n.cast(first + k, np.uint64)))
    return n.reshape(n.copy(draws), dims)


def _seed_type(number: Value) -> tuple[()]:
    require_index(number)
    return ()


def _seed_loops(n: Loops, number: Tensor) -> tuple[()]:
    n.set_random_counter(n.cast(hashed(n.cast(n.integer(number), np.uint64)), np.int64))
    return ()


def _uniform(n: Loops, dims: list[Any], dtype: np.dtype) -> Tensor:
    """Only as many bits as the dtype holds, so that none rounds up to 1."""
    digits = {"float64": 53, "float32": 24, "float16": 11}.get(dtype.name, 8)
    wide, whole = (FLOAT64, np.int64) if digits > 24 else (FLOAT32, np.int32)
    steps = n.map(lambda bits: n.cast(n.cast(bits >> (64 - digits), whole), wide), _draws(n, dims))
    return n.map(lambda step: n.cast(step * 2.0**-digits, dtype), steps)


def _random_loops(n: Loops, shape: Tensor, *, distribution: str, dtype: np.dtype) -> Tensor:
    dims = n.checked_sizes(n.items(shape))
    if distribution == "uniform":
        return _uniform(n, dims, dtype)
    tries = _TRIES if distribution == "truncated_normal" else 1
    near, turn = (_uniform(n, [*dims, tries], FLOAT64) for _ in range(2))
    result = n.new(dtype, dims)
    with n.nest(60 * result.count), n.grid(dims) as index:
        number, attempt = n.variable(n.cast(3.0, float)), n.variable(0)
        with n.while_((abs(number) > 2) & (attempt < tries)):  # Box and Muller's method.
            radius = n.apply("sqrt", -2 * n.routine("log", 1 - near[(*index, attempt)]))
            n.set(number, radius * n.library("cos", 2 * math.pi * turn[(*index, attempt)]))
            n.set(attempt, attempt + 1)
        kept = number if tries == 1 else n.where(abs(number) > 2, 0, number)
        n.store(result[index], n.cast(kept, dtype))
    return result


def _integers_loops(n: Loops, shape: Tensor, low: Tensor, high: Tensor) -> Tensor:
    first, stop = n.integer(low), n.integer(high)
    n.check(first < stop, "model", "there is no integer from {} up to {} to draw", first, stop)
    span, draws = n.cast(stop - first, np.uint64), _draws(n, n.checked_sizes(n.items(shape)))
    return n.map(lambda bits: n.cast(first + n.cast(bits % span, np.int64), low.dtype), draws)


_TRIES = 6  # All fall outside two deviations once in 10^8.
_OPTIONS: dict[str, Any] = {"shape_operands": [0], "pure": False}

OPS = [
    runtime_op("seed", "number", "", _seed_type, loops=_seed_loops, effect=True, pure=False),
    runtime_op(
        "random", "shape", "distribution dtype", _random_type, loops=_random_loops, **_OPTIONS
    ),
    runtime_op(
        "random_integers",
        "shape low high",
        "out",
        _integers_type,
        loops=_integers_loops,
        **_OPTIONS,
    ),
]
