"""Dense linear algebra on the last two axes. The loop forms work in double precision."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np

from ...loops import expressions as e
from ...loops.builder import Builder
from ...loops.expressions import Scalar, Size, Term
from ...loops.nests import copy
from ...loops.tensors import Tensor, astype
from ...loops.views import broadcast, broadcast_dims, pick
from ..form import Forms
from . import scalars

form = Forms()
Row: TypeAlias = Callable[[Size], Term]  # Gives the place of an element, to read or store to.
Matrix: TypeAlias = Callable[[Size, Size], Term]


def working_copy(n: Builder, x: Tensor) -> Tensor:
    return copy(n, astype(x, np.complex128 if x.dtype.kind == "c" else float), range(x.rank))


def _side(n: Builder, x: Tensor) -> Scalar:
    is_square = x.rank > 1 and e.equal(x.dims[-1], x.dims[-2])
    n.check(is_square, "shape", "expected square matrices, but the shape is {}", x.dims)
    return x.dims[-1]


def _eliminate(n: Builder, a: Matrix, side: Size, others: list[tuple[Matrix, Size]]) -> Term:
    """Make `a(row, column)` upper triangular, and do the same to `others`.

    Give -1 if it swapped rows an odd number of times, and else 1.
    """
    sign = n.variable(e.cast(1.0, a(0, 0).dtype))
    with n.range(side) as step:
        n.poll(side * sum((width for _, width in others), side))
        best = n.variable(step)
        with n.range(side, step + 1) as row:
            n.set(best, e.where(abs(a(row, step)) > abs(a(best, step)), row, best))
        for matrix, width in [(a, side), *others]:
            with n.range(width) as column:
                kept = n.let(matrix(step, column))
                n.store(matrix(step, column), matrix(best, column))
                n.store(matrix(best, column), kept)
        pivot = n.let(a(step, step))
        n.set(sign, e.where(e.equal(best, step), sign, -sign))
        with n.when(e.not_(e.equal(pivot, 0))), n.range(side, step + 1) as row:
            factor = n.let(a(row, step) / pivot)
            for matrix, width in [(a, side), *others]:
                with n.range(width) as column:
                    n.store(
                        matrix(row, column), matrix(row, column) - factor * matrix(step, column)
                    )
    return sign


def row_of(x: Tensor, outer: Sequence[Size]) -> Row:
    return lambda k: x[(*outer, k)]


def matrix_of(x: Tensor, batch: Sequence[Size]) -> Matrix:
    return lambda row, column: x[(*batch, row, column)]


@form("solve")
def _solve(n: Builder, x: Tensor, y: Tensor) -> Tensor:
    if y.rank == 1:
        solved = _solve(n, x, n.tensor((*y.dims, 1), lambda k, _: y[k]))
        return pick(n, solved, solved.rank - 1, 0)
    side, width = _side(n, x), y.dims[-1]
    n.check_dims(y.dims, (*y.dims[:-2], side, width))
    outer = broadcast_dims(n, x.dims[:-2], y.dims[:-2])
    left, right = (working_copy(n, broadcast(n, t, (*outer, *t.dims[-2:]))) for t in (x, y))
    with n.nest(left.count * (side + width)), n.grid(outer) as batch:
        a, b = matrix_of(left, batch), matrix_of(right, batch)
        _eliminate(n, a, side, [(b, width)])
        with n.range(side) as back:
            n.poll(side * width)
            row = side - 1 - back
            n.check(e.not_(e.equal(a(row, row), 0)), "model", "Singular matrix")
            with n.range(width) as column:
                rest = n.variable(b(row, column))
                with n.range(side, row + 1) as k:
                    n.set(rest, rest - a(row, k) * b(k, column))
                n.store(b(row, column), rest / a(row, row))
    return astype(right, x.dtype)


@form("inverse")
def _inverse(n: Builder, x: Tensor) -> Tensor:
    side = _side(n, x)
    return _solve(n, x, n.tensor((side, side), lambda i, j: e.cast(e.equal(i, j), x.dtype)))


@form("determinant")
def _determinant(n: Builder, x: Tensor) -> Tensor:
    side, work = _side(n, x), working_copy(n, x)
    result = n.new(work.dtype, x.dims[:-2])
    with n.nest(x.count * side), n.grid(x.dims[:-2]) as batch:
        product = _eliminate(n, a := matrix_of(work, batch), side, [])
        with n.range(side) as k:
            n.set(product, product * a(k, k))
        n.store(result[batch], product)
    return astype(result, x.dtype)


@form("log_determinant")
def _log_determinant(n: Builder, x: Tensor) -> tuple[Tensor, Tensor]:
    side, work = _side(n, x), working_copy(n, x)
    signs, sizes = n.new(work.dtype, x.dims[:-2]), n.new(float, x.dims[:-2])
    with n.nest(x.count * side), n.grid(x.dims[:-2]) as batch:
        sign, total = (
            _eliminate(n, a := matrix_of(work, batch), side, []),
            n.variable(e.cast(0.0, float)),
        )
        with n.range(side) as k:
            size = n.let(abs(a(k, k)))
            unit = a(k, k) / e.cast(e.where(size > 0, size, 1.0), work.dtype)
            n.set(sign, sign * (unit if x.dtype.kind == "c" else scalars.sign(a(k, k))))
            n.set(total, total + e.routine("log", size))
        n.store(signs[batch], sign)
        n.store(sizes[batch], total)
    return astype(signs, x.dtype), astype(sizes, np.finfo(x.dtype).dtype)


@form("cholesky")
def _cholesky(n: Builder, x: Tensor) -> Tensor:
    side, work, is_complex = _side(n, x), working_copy(n, x), x.dtype.kind == "c"
    with n.nest(x.count * side), n.grid(x.dims[:-2]) as batch, n.range(side) as row:
        n.poll(row * row)
        a = matrix_of(work, batch)
        with n.range(row + 1) as column:
            rest = n.variable(a(row, column))
            with n.range(column) as k:
                other = a(column, k)
                other = e.pair(e.parts(other)[0], -e.parts(other)[1]) if is_complex else other
                n.set(rest, rest - a(row, k) * other)
            with n.when(column < row):
                n.store(a(row, column), rest / a(column, column))
                n.store(a(column, row), 0)
            with n.otherwise():
                square = e.cast(rest, float)
                n.check(e.not_(square <= 0), "model", "Matrix is not positive definite")
                n.store(a(row, row), e.cast(e.apply("sqrt", square), work.dtype))
    return astype(work, x.dtype)
