"""The types of a graph's values."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from ..base.dtypes import is_half
from ..base.errors import DTypeError
from ..base.shape import Dim, Shape, format_shape, join

STRING = np.dtype(object)  # An array of `bytes` or `str` objects.
ANYTHING = np.dtype(np.void)  # The dtype of a box: an array of at most one value of any type.


def is_float(dtype: np.dtype) -> bool:
    return dtype.kind == "f" or is_half(dtype)


def dtype_name(dtype: np.dtype) -> str:
    return "string" if dtype == STRING else dtype.name


@dataclass(frozen=True)
class TensorType:
    dtype: np.dtype
    shape: Shape

    def __str__(self) -> str:
        return dtype_name(self.dtype) + ("" if self.shape == () else format_shape(self.shape))


@dataclass(frozen=True)
class ArrayType:
    """A tensor array.

    `shape` is true of every element. Until something is `written` it is only what the source
    `declared`, and so is `dtype`: the first write replaces both. `origins` names the nodes that
    may have created the array. `item` is set when the elements are arrays themselves.
    """

    dtype: np.dtype
    shape: Shape
    size: Dim
    written: bool = True
    declared: Shape = None
    origins: frozenset[str] = frozenset()
    item: ArrayType | None = None

    @property
    def element(self) -> Type:
        return self.item or TensorType(self.dtype, self.shape)

    def __str__(self) -> str:
        return f"array<{self.element}>"


Type: TypeAlias = TensorType | ArrayType


def join_types(a: Type, b: Type) -> Type:
    """Return the type of a value that is one of two, as after a branch or around a loop."""
    if isinstance(a, ArrayType) and isinstance(b, ArrayType):
        return join_arrays(a, b)
    if isinstance(a, TensorType) and isinstance(b, TensorType) and a.dtype == b.dtype:
        return TensorType(a.dtype, join(a.shape, b.shape))
    raise DTypeError(f"a value is {a} on one path and {b} on another; both must have one dtype")


def join_arrays(a: ArrayType, b: ArrayType) -> ArrayType:
    if a.written != b.written:
        contents = a if a.written else b
    elif a.item and b.item:
        contents = replace(a, item=join_arrays(a.item, b.item))
    elif a.written and (a.dtype != b.dtype or a.item or b.item):
        raise DTypeError(f"an array holds both {a.element} and {b.element}; it needs one dtype")
    else:
        contents = replace(a, shape=join(a.shape, b.shape))
    return replace(
        contents,
        size=a.size if a.size == b.size else None,
        declared=join(a.declared, b.declared),
        origins=a.origins | b.origins,
    )
