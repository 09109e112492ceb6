"""Ops that draw random numbers."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from ...base.dtypes import FLOAT32, FLOAT64
from ...base.generator import hashed
from ...loops import expressions as e
from ...loops.buffers import header_word
from ...loops.builder import Builder
from ...loops.expressions import Size
from ...loops.indices import count_of
from ...loops.nests import copy
from ...loops.tensors import Tensor
from ...loops.views import integer, integers, mapped, reshape
from ..form import Forms

form = Forms()


def _draws(n: Builder, dims: Sequence[Size]) -> Tensor:
    """Return uint64s, each the hash of a counter, as in SplitMix64."""
    count = n.size(count_of(dims))
    first = n.let(counter := header_word("random"))
    n.store(counter, first + count)
    draws = n.tensor([count], lambda k: hashed(e.cast(first + k, np.uint64)))
    return reshape(n, copy(n, draws), dims)


@form("seed")
def _seed(n: Builder, number: Tensor) -> tuple[()]:
    n.store(header_word("random"), e.cast(hashed(e.cast(integer(n, number), np.uint64)), np.int64))
    return ()


def _uniform(n: Builder, dims: Sequence[Size], dtype: np.dtype) -> Tensor:
    """Only as many bits as the dtype holds, so that none rounds up to 1."""
    digits = {"float64": 53, "float32": 24, "float16": 11}.get(dtype.name, 8)
    wide, whole = (FLOAT64, np.int64) if digits > 24 else (FLOAT32, np.int32)
    steps = mapped(
        n, lambda bits: e.cast(e.cast(bits >> (64 - digits), whole), wide), _draws(n, dims)
    )
    return mapped(n, lambda step: e.cast(step * 2.0**-digits, dtype), steps)


@form("random")
def _random(n: Builder, shape: Tensor, *, distribution: str, dtype: np.dtype) -> Tensor:
    dims = n.checked_sizes(integers(n, shape))
    if distribution == "uniform":
        return _uniform(n, dims, dtype)
    tries = _TRIES if distribution == "truncated_normal" else 1
    near, turn = (_uniform(n, [*dims, tries], FLOAT64) for _ in range(2))
    result = n.new(dtype, dims)
    with n.nest(60 * result.count), n.grid(dims) as index:
        number, attempt = n.variable(e.cast(3.0, float)), n.variable(0)
        with n.while_((abs(number) > 2) & (attempt < tries)):  # Box and Muller's method.
            radius = e.apply("sqrt", -2 * e.routine("log", 1 - near[(*index, attempt)]))
            n.set(number, radius * e.library("cos", 2 * math.pi * turn[(*index, attempt)]))
            n.set(attempt, attempt + 1)
        kept = number if tries == 1 else e.where(abs(number) > 2, 0, number)
        n.store(result[index], e.cast(kept, dtype))
    return result


@form("random_integers")
def _random_integers(n: Builder, shape: Tensor, low: Tensor, high: Tensor) -> Tensor:
    first, stop = integer(n, low), integer(n, high)
    n.check(first < stop, "model", "there is no integer from {} up to {} to draw", first, stop)
    span, draws = e.cast(stop - first, np.uint64), _draws(n, n.checked_sizes(integers(n, shape)))
    return mapped(n, lambda bits: e.cast(first + e.cast(bits % span, np.int64), low.dtype), draws)


_TRIES = 6  # All fall outside two deviations once in 10^8.
