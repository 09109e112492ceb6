"""Partly known shapes, and the ways two of them combine."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable
from functools import lru_cache
from itertools import zip_longest
from typing import TypeAlias

from .errors import ShapeError
from .symbols import Formula, Symbol, exact_quotient, is_size

_LONGEST_FORMULA = 200  # Characters. A longer one tells no one anything, and is slow to work with.

Dim: TypeAlias = int | Symbol | None  # A symbol here is never negative.
Dims: TypeAlias = tuple[Dim, ...]
Shape: TypeAlias = Dims | None  # None is an unknown rank.


def format_shape(shape: Shape) -> str:
    """Return `[?, 16]` for a shape with a free dim, and `[...]` for an unknown rank."""
    if shape is None:
        return "[...]"
    return "[" + ", ".join(str(dim) if isinstance(dim, int) else "?" for dim in shape) + "]"


def static_shape(shape: Shape) -> tuple[int, ...] | None:
    """Return `shape` if every dim is a number, else None."""
    if shape is None:
        return None
    numbers = tuple(dim for dim in shape if isinstance(dim, int))
    return numbers if len(numbers) == len(shape) else None


def without_symbols(shape: Shape) -> tuple[int | None, ...] | None:
    return None if shape is None else tuple(d if isinstance(d, int) else None for d in shape)


def same_dim(a: Dim, b: Dim) -> bool:
    """Whether two dims are sure to be equal at run time."""
    return a is not None and a == b


def same_shape(a: Shape, b: Shape) -> bool:
    """Whether two shapes are sure to be equal at run time."""
    return a is not None and a == b and None not in a


def dim_of(x: Formula | None) -> Dim:
    """Return a formula as a dim, or None if it may be negative or has grown too long."""
    if isinstance(x, Symbol) and not (is_size(x) and len(str(x)) <= _LONGEST_FORMULA):
        return None
    return x


def _combined(op: Callable[[Formula, Formula], Formula], result: Dim, dims: Iterable[Dim]) -> Dim:
    for dim in dims:
        result = None if result is None or dim is None else dim_of(op(result, dim))
    return result


def product(dims: Iterable[Dim]) -> Dim:
    return _product(*dims)


@lru_cache(1024, typed=True)  # Every layer of a deep model reshapes alike.
def _product(*dims: Dim) -> Dim:
    return 0 if 0 in dims else _combined(operator.mul, 1, dims)


def total(dims: Iterable[Dim]) -> Dim:
    return _combined(operator.add, 0, dims)


def quotient(a: Dim, b: Dim) -> Dim:
    """Return `a / b` where the division is sure to be exact."""
    return None if a is None or b is None or not is_size(b) else dim_of(exact_quotient(a, b))


def join(a: Shape, b: Shape) -> Shape:
    """Return the most exact shape that is true of a value that has either shape."""
    if a is None or b is None or len(a) != len(b):
        return None
    return tuple(x if x == y else None for x, y in zip(a, b))


def merge_dim(a: Dim, b: Dim) -> Dim:
    """Return what is known of a dim that must equal both."""
    if isinstance(a, int) and isinstance(b, int) and a != b:
        raise ShapeError(f"dims {a} and {b} must be equal")
    return b if a is None or isinstance(b, int) else a


def merge(a: Shape, b: Shape) -> Shape:
    """Return what is known of a value that has both shapes."""
    if a is None or b is None:
        return b if a is None else a
    try:
        return tuple(merge_dim(x, y) for x, y in zip(a, b, strict=True))
    except ValueError:
        raise ShapeError(f"shapes {format_shape(a)} and {format_shape(b)} must match") from None


def broadcast(*shapes: Shape) -> Shape:
    """Return the shape of an elementwise op: `?` with 1 is `?`, and `?` with n > 1 is n."""
    if shapes and shapes.count(shapes[0]) == len(shapes):
        return shapes[0]
    known = [shape for shape in shapes if shape is not None]
    dims: list[Dim] = []
    for column in zip_longest(*map(reversed, known), fillvalue=1):
        sizes = set(column) - {1}
        numbers = {size for size in sizes if isinstance(size, int)}
        if len(numbers) > 1:
            raise ShapeError(f"shapes {' and '.join(map(format_shape, known))} do not broadcast")
        choices = numbers or sizes or {1}
        dims.append(next(iter(choices)) if len(choices) == 1 else None)
    return tuple(reversed(dims)) if len(known) == len(shapes) else None


def normal_axis(axis: int, rank: int) -> int:
    """Return `axis` counted from the front. Also compiles under numba."""
    if not -rank <= axis < rank:
        raise ShapeError("axis {} is out of range for {} dimensions", axis, rank)
    return axis + rank if axis < 0 else axis
