"""What a graph's values are while it is lowered."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from ..base.dtypes import INT64, is_half
from ..loops import expressions as e
from ..loops.builder import Builder
from ..loops.expressions import Buffer, Scalar, Size
from ..loops.tensors import Tensor
from ..loops.views import head, reshape, vector


@dataclass(eq=False)
class Rankless:
    """A tensor whose rank is known only as the model runs: two packed vectors."""

    items: Tensor
    shape: Tensor

    @property
    def dtype(self) -> np.dtype:
        return self.items.dtype


@dataclass(eq=False)
class Array:
    """A tensor array in the library's own store. The frame holds its handle."""

    number: int
    dtype: np.dtype


@dataclass(eq=False)
class Opaque:
    """A value that only Python can hold, such as strings. The host keeps it under `number`."""

    number: int


AnyTensor: TypeAlias = Tensor | Rankless
Item: TypeAlias = Tensor | Rankless | Array | Opaque


def is_opaque(dtype: np.dtype) -> bool:
    return not (is_half(dtype) or (dtype.kind in "biufc" and dtype.type.__module__ == "numpy"))


def tensors_in(item: Item) -> tuple[Tensor, ...]:
    if isinstance(item, Rankless):
        return item.items, item.shape
    return (item,) if isinstance(item, Tensor) else ()


def buffers_in(item: Item) -> set[Buffer]:
    return {leaf for x in tensors_in(item) for leaf in x.term.free if isinstance(leaf, Buffer)}


def elements(x: AnyTensor) -> Tensor:
    """Return a tensor of the same elements in the same order, whatever its shape."""
    return x.items if isinstance(x, Rankless) else x


def with_elements(x: AnyTensor, items: Tensor) -> AnyTensor:
    return Rankless(items, x.shape) if isinstance(x, Rankless) else items


def shape_of(n: Builder, x: AnyTensor) -> Tensor:
    return x.shape if isinstance(x, Rankless) else vector(n, x.dims)


def rankless(n: Builder, x: AnyTensor) -> Rankless:
    if isinstance(x, Rankless):
        return x
    return Rankless(reshape(n, x, [n.size(x.count)]), vector(n, x.dims))


def ranked(n: Builder, x: Item, rank: int) -> Tensor:
    assert isinstance(x, Tensor | Rankless)
    actual = x.rank if isinstance(x, Tensor) else x.shape.count
    n.check(e.equal(actual, rank), "shape", "expected {} dims, but got {}", rank, actual)
    if isinstance(x, Tensor):
        return x
    return reshape(n, x.items, [n.size(x.shape[axis]) for axis in range(rank)])


def keeping(n: Builder, x: Tensor, flags: Sequence[Scalar]) -> Rankless:
    """Return `x` with only the axes whose flags hold. The others have length 1."""
    shape = n.new(INT64, [x.rank])
    rank: Size = 0
    for dim, flag in zip(x.dims, flags):
        n.store(shape[rank], dim)
        rank = n.size(rank + e.cast(flag, INT64))
    return Rankless(rankless(n, x).items, head(n, shape, rank))
