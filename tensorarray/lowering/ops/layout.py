"""Ops that rearrange or repeat elements without looking at them."""

from __future__ import annotations

from operator import mul

import numpy as np

from ...base.dtypes import INT64
from ...graph.ops.rules import with_dim
from ...loops import expressions as e
from ...loops.builder import Builder
from ...loops.indices import count_of, same
from ...loops.nests import contiguous
from ...loops.tensors import Tensor
from ...loops.views import (
    broadcast,
    checked_axis,
    expand_dims,
    integers,
    mapped,
    pick,
    quotient,
    reinterpreted,
    reshape,
    transpose,
)
from ..form import Forms
from ..items import AnyTensor, elements, keeping, ranked

form = Forms()


@form("reshape", any_rank=True)
def _reshape(n: Builder, x: AnyTensor, shape: Tensor) -> Tensor:
    x, given = elements(x), integers(n, shape)
    message = "cannot reshape {} to {}", x.dims, given
    is_free = [e.equal(dim, -1) for dim in given]
    dims = n.checked_sizes([e.where(free, 1, dim) for free, dim in zip(is_free, given)])
    if not same(frees := sum(e.cast(free, INT64) for free in is_free), 0):
        rest = count_of(dims)
        n.check(e.equal(frees, 0) | (e.equal(frees, 1) & (rest > 0)), "shape", *message)
        missing = quotient(n, x.count, rest)
        dims = [n.size(e.where(free, missing, dim)) for free, dim in zip(is_free, dims)]
    n.check(e.equal(count_of(dims), x.count), "shape", *message)
    return reshape(n, x, dims)


@form("permute")
def _permute(n: Builder, x: Tensor, axes: Tensor) -> Tensor:
    x, given = contiguous(n, x), integers(n, axes)
    order = [e.where(axis < 0, axis + x.rank, axis) for axis in given]
    matches = [[e.cast(e.equal(axis, k), INT64) for k in range(x.rank)] for axis in order]
    is_order = len(order) == x.rank and e.every(e.equal(sum(c), 1) for c in zip(*matches))
    n.check(is_order, "shape", "axes {} are no order for the shape {}", given, x.dims)
    steps = [count_of(x.dims[k + 1 :]) for k in range(x.rank)]
    dims, strides = (
        [n.size(sum(map(mul, row, sizes))) for row in matches] for sizes in (x.dims, steps)
    )
    flat = reshape(n, x, [x.count])
    return n.tensor(dims, lambda *i: flat[sum(map(mul, i, strides))])


@form("bitcast")
def _bitcast(n: Builder, x: Tensor, *, dtype: np.dtype) -> Tensor:
    old, new, dims = x.dtype.itemsize, dtype.itemsize, x.dims
    if new == old and (x.dtype.kind in "iu" or x.dtype == np.float32) and dtype.kind in "iu":
        return mapped(n, lambda item: e.bitcast(item, dtype), x)
    if new > old:
        n.check_dims(dims, (*dims[:-1], new // old))
    return reinterpreted(
        n, x, dtype, dims[:-1] if new > old else (*dims, old // new)[: x.rank + (new < old)]
    )


form("expand_dims")(expand_dims)


@form("transpose", any_rank=True)
def _transpose(n: Builder, x: AnyTensor, *, axes: tuple[int, ...]) -> Tensor:
    return transpose(n, ranked(n, x, len(axes)), axes)


@form("squeeze")
def _squeeze(n: Builder, x: Tensor, *, axes: tuple[int, ...] | None) -> AnyTensor:
    if axes is None:
        return keeping(n, x, [e.not_(e.equal(dim, 1)) for dim in x.dims])
    for axis in sorted((checked_axis(n, x.rank, axis) for axis in axes), reverse=True):
        n.check_dims(x.dims, with_dim(x.dims, axis, 1))
        x = pick(n, x, axis, 0)
    return x


@form("broadcast_to")
def _broadcast_to(n: Builder, x: Tensor, shape: Tensor) -> Tensor:
    return broadcast(n, x, n.checked_sizes(integers(n, shape)))


@form("fill")
def _fill(n: Builder, shape: Tensor, value: Tensor) -> Tensor:
    return _broadcast_to(n, value, shape)


@form("tile")
def _tile(n: Builder, x: Tensor, repeats: Tensor) -> Tensor:
    counts = n.checked_sizes(integers(n, repeats))
    counts = [1] * (x.rank - len(counts)) + counts
    x = broadcast(n, x, (1,) * (len(counts) - x.rank) + x.dims)
    paired = n.checked_sizes([size for pair in zip(counts, x.dims) for size in pair])
    copies = n.tensor(paired, lambda *i: x[i[1::2]])
    return reshape(n, copies, [n.size(count * dim) for count, dim in zip(counts, x.dims)])
