"""Calls the kernels of `array.storage.handles`, for tensor arrays in the library's own store."""

from __future__ import annotations

from typing import TypeAlias

import numpy as np

from ..array.storage.layout import Handle
from ..base.dtypes import BOOL, INT64
from ..kernels.faults import Shape
from ..kernels.frames import Packed
from ..loops import expressions as e
from ..loops.buffers import HANDLES
from ..loops.builder import Builder
from ..loops.expressions import Buffer, Scalar, Size, as_term
from ..loops.statements import Call
from ..loops.tensors import Tensor
from .context import Context
from .items import AnyTensor, Array, Rankless
from .records import ITEMSIZE, describe, described, fill_shape

Argument: TypeAlias = Array | AnyTensor | Scalar | None


def kernel(n: Builder, name: str, *arguments: Argument) -> None:
    """An array is passed as its handle, a tensor as a record, and None as a null pointer."""
    words, reached = [], set[Buffer]()
    for argument in arguments:
        if isinstance(argument, Array):
            argument = e.address(HANDLES, 8 * Handle.words * argument.number)
        elif isinstance(argument, Tensor | Rankless):
            reached |= describe(n, record := n.new(INT64, [Packed.words]), argument)
            argument = e.address(record.buffer)
        words.append(as_term(e.cast(argument or 0, INT64)))
    n.emit(Call(name, tuple(words), frozenset(reached)))


def size_of_array(n: Builder, array: Array) -> Size:
    return n.size(e.load(HANDLES, Handle.words * array.number + Handle.offsets["size"], INT64))


def partial_shape(n: Builder, shape: Tensor | None) -> Scalar:
    """Return the address of a `Shape`, given a shape operand in which a scalar is any rank."""
    if shape is None:
        return 0
    record = n.new(INT64, [Shape.words])
    if shape.rank:
        fill_shape(n, record, 0, shape)
    else:
        n.store(record[0], -1)
    return e.address(record.buffer)


def new_array(n: Context, dtype: np.dtype, size: Size, grows: bool, shape: Tensor | None) -> Array:
    return changed(n, "create", dtype, size, grows, partial_shape(n, shape or n.full([], -1)))


def changed(n: Context, name: str, dtype: np.dtype, *arguments: Argument) -> Array:
    """Return the new array that a kernel makes."""
    kernel(n, name, result := Array(next(n.handles), dtype), *arguments)
    return result


def fetched(
    n: Context, name: str, array: Array, rank: int | None, *arguments: Argument
) -> AnyTensor:
    """Return the tensor that a kernel reads from an array. A handle keeps its memory."""
    record = n.new(INT64, [Packed.words])
    n.store(record[ITEMSIZE], array.dtype.itemsize)
    changed(n, name, array.dtype, array, e.address(record.buffer), *arguments)
    return described(n, record, array.dtype, rank)


def is_written(n: Builder, array: Array, index: Size) -> Scalar:
    answer = n.new(INT64, [])
    kernel(n, "is_written", array, index, e.address(answer.buffer))
    return n.let(e.cast(answer[()], BOOL))
