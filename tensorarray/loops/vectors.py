"""The terms that make and combine vectors. A lane is one of a vector's places."""

from __future__ import annotations

from enum import Enum, auto

import numpy as np

from ..base.dtypes import BOOL, FLOAT32, INT32, INT64
from ..targets import Target
from .expressions import Scalar, Size, Term, as_term, cast, for_dtype, make


class ByteDot(Enum):
    """The instructions that multiply bytes and add four products to an int32."""

    PORTABLE = auto()  # Shifts and whole multiplications.
    WIDENED = auto()  # x86's `pmaddwd`, on bytes widened to 16 bits: see `byte_pair`.
    SEVEN_BIT = auto()  # x86's `pmaddubsw`, which saturates if two weights add up past ±128.
    VNNI = auto()  # x86's `vpdpbusd`.


class PairDot(Enum):
    """The instructions that multiply 16-bit integers and add two products to an int32."""

    PLAIN = auto()  # x86's `pmaddwd`.
    VNNI = auto()  # x86's `vpdpwssd`.


def lanes(width: int, limit: Size | None = None) -> Term:
    """The vector 0, 1, ... An access by it leaves out the lanes from `limit` on."""
    if limit is None or (isinstance(limit, int) and limit >= width):
        return make("lanes", INT64, (), width)
    return make("lanes", INT64, (as_term(limit),), width)


def width_of(term: Term) -> int:
    """Return how many lanes a term has, or 0 for a scalar."""
    return term.lanes.number if term.lanes else 0


def active(vector: Term) -> Scalar:
    """Whether each of `lanes` is below its limit."""
    return make("active", BOOL, (vector,)) if vector.args else True


def across(op: str, x: Term) -> Term:
    """Combine a vector's lanes."""
    return make("across", x.dtype, (x,), for_dtype(op, x.dtype))


def dot(method: ByteDot, total: Scalar, left: Scalar, right: Scalar) -> Scalar:
    """Add to an int32 the products of a word's four unsigned bytes and another's signed ones."""
    if method is not ByteDot.PORTABLE:
        return make("dot", INT32, (as_term(total), as_term(left), as_term(right)), method)
    for place in range(0, 32, 8):
        total = total + (left >> place & 255) * (right << 24 - place >> 24)
    return total


def pair_dot(method: PairDot, total: Scalar, left: Scalar, right: Scalar) -> Term:
    """Add to an int32 the products of two words' signed halves."""
    return make("pair_dot", INT32, (as_term(total), as_term(left), as_term(right)), method)


def byte_pair(word: Scalar, first: int) -> Term:
    """Return a word's signed bytes `first` and `first + 2` as the halves that `pair_dot` takes."""
    return make("byte_pair", INT32, (as_term(word),), first)


def extended(target: Target, x: Term) -> Scalar:
    """Return a 16-bit float as float32, by one instruction if the target has it."""
    if x.dtype == np.float16 and target.extends_float16:
        return make("extend", FLOAT32, (x,))
    return cast(x, FLOAT32)
