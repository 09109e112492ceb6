"""Tensors as formulas of their index."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import DTypeLike

from ..base.dtypes import FLOAT32, INT64, is_half
from ..base.limits import MAX_RANK
from .expressions import Buffer, Size, Term, Variable, as_term, cast, load, plain
from .indices import count_of, estimate, same, slope, substitute

# Reducing over axes that are data doubles the rank, and a product takes two more.
AXES = [Variable(INT64, is_size=True) for _ in range(2 * MAX_RANK + 2)]


def own_index(dims: Sequence[Size]) -> list[Size]:
    return [0 if same(dim, 1) else axis for dim, axis in zip(dims, AXES)]


@dataclass(eq=False)
class Tensor:
    """Its element at an index is `term`, with the index in place of `AXES`.

    Nothing is computed until a tensor is stored. So views cost nothing, and the ops between two
    stores run as one loop.
    """

    dims: tuple[Size, ...]
    term: Term
    known: np.ndarray | None = None

    @property
    def dtype(self) -> np.dtype:
        return self.term.dtype

    @property
    def rank(self) -> int:
        return len(self.dims)

    @property
    def count(self) -> Size:
        return count_of(self.dims)

    @property
    def buffer(self) -> Buffer:
        """The memory of a view."""
        return self.term.buffer

    def __getitem__(self, index: Size | Sequence[Size]) -> Term:
        index = (index,) if isinstance(index, Term | int) else index
        assert len(index) == self.rank
        moved = {axis: at for axis, at in zip(AXES, index) if at is not axis}
        return as_term(substitute(self.term, moved)) if moved else self.term

    @cached_property
    def is_view(self) -> bool:
        """Whether it lies in memory, at a stride for each axis."""
        if self.term.op != "load" or self.term.cost > 1:
            return False
        return all(slope(self.term.args[0], axis) for axis in AXES[: self.rank])

    @cached_property
    def order(self) -> tuple[int, ...]:
        """Its axes from the slowest to the fastest, as they lie in what it mostly reads."""
        axes = AXES[: self.rank]
        loads, pending, seen = list[Term](), [self.term], set[Term]()
        while pending and self.rank > 1:
            if (term := pending.pop()) not in seen:
                seen.add(term)
                loads += [term] if term.op == "load" else []
                pending += term.args
        widest = max(loads, key=lambda term: len(term.free.intersection(axes)), default=None)
        if widest is None:
            return tuple(range(self.rank))
        lines = {k: slope(widest.args[0], axes[k]) for k in range(self.rank)}
        strides = {k: estimate(line[0]) for k, line in lines.items() if line and line[0] != 0}
        moving = iter(sorted(strides, key=lambda k: -strides[k]))
        return tuple(next(moving) if k in strides else k for k in range(self.rank))

    def is_packed(self, order: Sequence[int] | None = None) -> bool:
        """Whether it is the start of a buffer, with no gaps, and its axes in this order."""
        term = self.term
        return term.op == "load" and term is packed(term.buffer, self.dtype, self.dims, order).term

    def start(self) -> Size | None:
        """Return where it begins in its buffer, if it lies there in C order with no gaps."""
        if not self.is_view:
            return None
        offset = plain(self.term.args[0]) - flat_index(own_index(self.dims), self.dims)
        return None if isinstance(offset, Term) and not offset.free.isdisjoint(AXES) else offset


def flat_index(index: Sequence[Size], dims: Sequence[Size]) -> Size:
    position: Size = 0
    for at, dim in zip(index, dims):
        position = position * dim + at
    return position


def packed(
    buffer: Buffer,
    dtype: np.dtype,
    dims: Sequence[Size],
    order: Sequence[int] | None = None,
    offset: Size = 0,
) -> Tensor:
    index, order = own_index(dims), order or range(len(dims))
    position = flat_index([index[k] for k in order], [dims[k] for k in order])
    return Tensor(tuple(dims), load(buffer, position + offset, dtype))


def astype(x: Tensor, dtype: DTypeLike) -> Tensor:
    return x if x.dtype == dtype else Tensor(x.dims, as_term(cast(x.term, dtype)))


def widened(x: Tensor) -> Tensor:
    return astype(x, FLOAT32) if is_half(x.dtype) else x


def in_layout(x: Tensor, order: Sequence[int]) -> Tensor:
    """Say which order of its axes a new formula is best computed in, where its loads mislead."""
    x.order = tuple(order)
    return x
