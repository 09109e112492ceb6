"""What every front end's translations are given."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial, reduce
from typing import Any

import numpy as np

from ..base.dtypes import INT64
from ..base.errors import ShapeError
from ..base.shape import format_shape, normal_axis
from ..graph.builder import Builder
from ..graph.composites.family import working_dtype
from ..graph.ir import Value
from ..graph.ops.indexing import WHOLE
from .unsupported import UnknownRank, Unsupported


class Call:
    """One node being translated. `c("add", x, y)` adds an op, and `c["axis"]` is an attribute.

    A front end's subclass adds only how its own nodes and objects are read.
    """

    b: Builder

    def __call__(self, op: str, /, *operands: Any, **attributes: Any) -> Any:
        return self.b(op, *operands, **attributes)

    def __getitem__(self, name: str) -> Any:
        raise NotImplementedError

    def choice(self, name: str, meanings: dict[Any, Any]) -> Any:
        """Return what an attribute's value means. Any other value is unsupported."""
        if self[name] not in meanings:
            raise Unsupported(f"{name}={self[name]!r}")
        return meanings[self[name]]

    # What must be known as the model is read.

    def rank(self, x: Value) -> int:
        if x.rank is None:
            raise UnknownRank(x)
        return x.rank

    def axis(self, x: Value, axis: int) -> int:
        return axis if axis >= 0 and x.rank is None else normal_axis(axis, self.rank(x))

    def known(self, value: Value, what: str) -> np.ndarray:
        if (contents := self.b.fix(value)) is None:
            raise Unsupported(f"{what} computed at run time")
        return contents

    def integers(self, value: Value, what: str = "axes") -> tuple[int, ...]:
        return () if value.shape == (0,) else tuple(map(int, self.known(value, what).flat))

    def integer(self, value: Value, what: str = "an axis") -> int:
        return self.integers(self.scalar(value), what)[0]

    # Shapes.

    def ranked(self, x: Value, *ranks: int) -> Value:
        """Return `x`, which the op requires to have one of these ranks."""
        if x.rank is None and len(ranks) == 1:
            return self("ensure_shape", x, [-1] * ranks[0])
        if self.rank(x) not in ranks:
            wanted = " or ".join(map(str, ranks))
            raise ShapeError(f"expected {wanted} dims, but the shape is {format_shape(x.shape)}")
        return x

    def dims(self, x: Value) -> list[Value]:
        return [self.b.dim(x, axis) for axis in range(self.rank(x))]

    def product(self, factors: Sequence[Any]) -> Value:
        return reduce(partial(self.b, "mul"), factors, self.b.constant(1))

    def scalar(self, x: Value) -> Value:
        return x if x.rank == 0 else self("reshape", x, ())

    def items(self, vector: Value, count: int | None = None) -> list[Value]:
        """Return the scalars of a short vector, whose length may follow from another operand."""
        if count is not None:
            vector = self("ensure_shape", vector, [count])
        if vector.rank not in (1, None):
            raise ShapeError(f"expected a vector, but got {vector.type}")
        found = self.b.scalars(vector)
        if found is None:
            raise Unsupported("a vector of unknown length; pin the input shapes")
        return found

    def vector(self, *items: Any) -> Value:
        """Return an int64 vector of these scalars."""
        if not items:
            return self.b.constant([], INT64)
        return self("stack", *map(self.cast, items), axis=0)

    # New values.

    def cast(self, x: Any, dtype: np.dtype = INT64) -> Value:
        return self("cast", x if isinstance(x, Value) else self.b.constant(x), dtype=dtype)

    def full_precision(self, x: Value) -> Value:
        """Return `x` with 16-bit floats widened, as the frameworks compute on them."""
        return self.cast(x, working_dtype(x.dtype))

    def like(self, x: Value, number: Any) -> Value:
        """Return a scalar constant of `x`'s dtype."""
        return self.b.constant(b"" if x.dtype.hasobject else number, x.dtype)

    def full_like(self, x: Value, number: Any) -> Value:
        return self("fill", self("shape", x), self.like(x, number))

    def arange(self, stop: Any) -> Value:
        stop = stop if isinstance(stop, Value) else self.b.constant(stop)
        return self("range", self.like(stop, 0), stop, self.like(stop, 1))

    def clamp(self, x: Value, low: Any, high: Any) -> Value:
        return self("minimum", self("maximum", x, low), high)

    def at_least(self, x: Value, low: Any) -> Value:
        """Return `x`, with `low` in place of what is below it and of NaN."""
        return self("where", self("greater", x, low), x, low)

    def reduce(self, kind: str, x: Value, *axes: int, keepdims: bool = False) -> Value:
        return self(kind, x, axes=axes, keepdims=keepdims)

    # Layout.

    def move_axis(self, x: Value, source: int, target: int) -> Value:
        if source == target:
            return x
        axes = list(range(self.rank(x)))
        axes.insert(self.axis(x, target), axes.pop(self.axis(x, source)))
        return self("transpose", x, axes=tuple(axes))

    def expand(self, x: Value, *axes: int) -> Value:
        for axis in axes:
            x = self("expand_dims", x, axis=axis)
        return x

    def along(self, vector: Value, axis: int, rank: int) -> Value:
        """Return a vector, laid out to broadcast along one axis of a tensor of `rank`."""
        return self.b.index(vector, WHOLE, *[None] * (rank - 1 - normal_axis(axis, rank)))

    def pick(self, x: Value, axis: int, part: Any) -> Value:
        """Index or slice one axis."""
        if axis < 0 and x.rank is None:
            return self.b.index(x, ..., part, *[WHOLE] * (-axis - 1))
        return self.b.index(x, *[WHOLE] * self.axis(x, axis), part)

    def split_evenly(self, x: Value, count: int, axis: int) -> tuple[Value, ...]:
        if count < 1:
            raise ShapeError(f"cannot split {x.type} into {count} parts")
        return self("split", x, *[self("floor_div", self.b.dim(x, axis), count)] * count, axis=axis)
