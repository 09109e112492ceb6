"""How values cross to kernels and to the host: tensors by records, arrays by handles."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import count
from typing import Any

import numpy as np

from ..array.storage.layout import Handle
from ..base.limits import MAX_RANK
from ..deploy.machine_code import Target
from ..graph.types import BOOL, INT64
from ..kernels.faults import Shape
from ..kernels.frames import Frame, Packed
from . import expressions as e
from .products import Products
from .statements import Call
from .tensors import Array, Rankless, Tensor, buffers_in, packed
from .terms import Buffer, Scalar, Size, Variable, as_term
from .tiles import HEADER

PORTS, HANDLES = Buffer("frame", "ports", 0), Buffer("frame", "handles", 0)
_ITEMSIZE, _DATA, _SHAPE = (Packed.offsets[name] for name in ("itemsize", "data", "shape"))


def port(number: int) -> Tensor:
    return packed(PORTS, INT64, [Packed.words], offset=number * Packed.words)


class Records(Products):
    def __init__(self, target: Target) -> None:
        super().__init__(target)
        self.handle_count = count()

    def is_rankless(self, x: Any) -> bool:
        return isinstance(x, Rankless)

    def elements(self, x: Tensor | Rankless) -> Tensor:
        """Return a tensor of the same elements in the same order, whatever its shape."""
        return x.items if isinstance(x, Rankless) else x

    def with_items(self, x: Tensor | Rankless, items: Tensor) -> Tensor | Rankless:
        """Return `x` with others in place of its `elements`."""
        return Rankless(items, x.shape) if isinstance(x, Rankless) else items

    def keeping(self, x: Tensor, flags: Sequence[Scalar]) -> Rankless:
        """Return `x` with only the axes whose flags hold. The others have length 1."""
        shape, rank = self.new(INT64, [x.rank]), 0
        for dim, flag in zip(x.dims, flags):
            self.store(shape[rank], dim)
            rank = self.size(rank + e.cast(flag, INT64))
        return Rankless(self.rankless(x).items, self.first(shape, rank))

    def shape_of(self, x: Tensor | Rankless) -> Tensor:
        return x.shape if isinstance(x, Rankless) else self.vector(x.dims)

    def rankless(self, x: Tensor | Rankless) -> Rankless:
        if isinstance(x, Rankless):
            return x
        return Rankless(self.reshape(x, [self.size(x.count)]), self.vector(x.dims))

    def ranked(self, x: Tensor | Rankless, rank: int) -> Tensor:
        actual = x.rank if isinstance(x, Tensor) else x.shape.count
        self.check(e.equal(actual, rank), "shape", "expected {} dims, but got {}", rank, actual)
        if isinstance(x, Tensor):
            return x
        return self.reshape(x.items, [self.size(x.shape[axis]) for axis in range(rank)])

    def random_counters(self, amount: Size) -> Size:
        """Return the first of this many numbers that no other draw has used."""
        word = e.load(HEADER, Frame.offsets["random"], INT64)
        first = self.let(word)
        self.store(word, first + amount)
        return first

    def set_random_counter(self, count: Size) -> None:
        self.store(e.load(HEADER, Frame.offsets["random"], INT64), count)

    def describe(self, record: Tensor, x: Tensor | Rankless) -> set[Buffer]:
        """Fill a `Packed` record, and return the buffers that it points to."""
        items = self.contiguous(self.elements(x))
        self.store(record[_ITEMSIZE], x.dtype.itemsize)
        start: Size = items.start()
        self.store(record[_DATA], e.address(items.term.data, start * x.dtype.itemsize))
        self._fill_shape(record, _SHAPE, self.shape_of(x))
        return buffers_in(items)

    def _fill_shape(self, record: Tensor, start: int, dims: Tensor) -> None:
        rank = dims.count
        self.check(rank <= MAX_RANK, "shape", "{} dims are more than {}", rank, MAX_RANK)
        self.store(record[start], rank)
        if isinstance(rank, int):
            for axis, dim in enumerate(self.items(dims)):
                self.store(record[start + 1 + axis], dim)
        else:
            self.assign(
                self.along(record, 0, rank, lambda k: start + 1 + k), self.astype(dims, INT64)
            )

    def described(self, record: Tensor, dtype: np.dtype, rank: int | None) -> Tensor | Rankless:
        """Return the tensor that a `Packed` record points to."""
        buffer, actual = Buffer("borrowed", self.let(record[_DATA]), self.depth), record[_SHAPE]
        shape = self.along(record, 0, self.size(actual), lambda k: _SHAPE + 1 + k)
        if rank is None:
            total = self.size(self.fold("mul", shape, [0])[()])
            return Rankless(packed(buffer, dtype, [total]), shape)
        self.check(
            e.equal(shape.count, rank), "shape", "expected {} dims, but got {}", rank, actual
        )
        return packed(buffer, dtype, [self.size(shape[axis]) for axis in range(rank)])

    def kernel(self, name: str, *arguments: Any) -> None:
        """Call a kernel of `array.storage.handles`. A tensor is passed as a record."""
        words, reached = [], set[Buffer]()
        for argument in arguments:
            if isinstance(argument, Array):
                argument = e.address(HANDLES, 8 * Handle.words * argument.number)
            elif isinstance(argument, Tensor | Rankless):
                reached |= self.describe(record := self.new(INT64, [Packed.words]), argument)
                argument = e.address(record.term.data)
            words.append(as_term(e.cast(argument or 0, INT64)))
        self.emit(Call(name, tuple(words), frozenset(reached)))

    # Tensor arrays in the library's store.

    def handle(self, dtype: np.dtype) -> Array:
        return Array(next(self.handle_count), dtype)

    def length(self, array: Array) -> Size:
        word = Handle.words * array.number + Handle.offsets["size"]
        return self.size(e.load(HANDLES, word, INT64))

    def partial_shape(self, shape: Tensor | None) -> Any:
        """Return the address of a `Shape`, given a shape operand in which a scalar is any rank."""
        if shape is None:
            return 0
        if not isinstance(shape, Tensor):
            raise NotImplementedError("an unknown rank")
        record = self.new(INT64, [Shape.words])
        self._fill_shape(record, 0, shape) if shape.rank else self.store(record[0], -1)
        return e.address(record.term.data)

    def new_array(self, dtype: np.dtype, size: Size, grows: bool, shape: Tensor | None) -> Array:
        shape = self.full([], -1) if shape is None else shape
        return self.changed("create", dtype, size, grows, self.partial_shape(shape))

    def changed(self, kernel: str, dtype: np.dtype, *arguments: Any) -> Array:
        """Return the new array that a kernel makes."""
        self.kernel(kernel, result := self.handle(dtype), *arguments)
        return result

    def fetched(self, kernel: str, array: Array, rank: int | None, *arguments: Any) -> Any:
        """Return the tensor that a kernel reads from an array. A handle keeps its memory."""
        record = self.new(INT64, [Packed.words])
        self.store(record[_ITEMSIZE], array.dtype.itemsize)
        self.kernel(
            kernel, self.handle(array.dtype), array, e.address(record.term.data), *arguments
        )
        return self.described(record, array.dtype, rank)

    def is_written(self, array: Array, index: Size) -> Scalar:
        answer = self.new(INT64, [])
        self.kernel("is_written", array, index, e.address(answer.term.data))
        return self.let(e.cast(answer[()], BOOL))

    def size_variables(self, dims: Sequence[Size | None]) -> list[Size]:
        return [Variable(INT64, self.depth, is_size=True) if dim is None else dim for dim in dims]
