"""Dense linear algebra on the last two axes. The loop forms work in double precision."""

from __future__ import annotations

from typing import Any

import numpy as np

from ...base.shape import merge
from ..ir import Op, Value
from ..types import TensorType
from . import scalars
from .linalg import matmul_type
from .rules import Loops, Tensor, common_dtype


def _square_type(x: Value) -> TensorType:
    if x.shape is not None:
        merge(x.shape[-1:], (None,))
        merge(x.shape[-2:-1], x.shape[-1:])
    return TensorType(common_dtype(x), x.shape)


def working_copy(n: Loops, x: Tensor) -> Tensor:
    return n.copy(n.astype(x, np.complex128 if x.dtype.kind == "c" else float), range(x.rank))


def _side(n: Loops, x: Tensor) -> Any:
    is_square = x.rank > 1 and n.equal(x.dims[-1], x.dims[-2])
    n.check(is_square, "shape", "expected square matrices, but the shape is {}", x.dims)
    return x.dims[-1]


def _eliminate(n: Loops, a: Any, side: Any, others: list[tuple[Any, Any]]) -> Any:
    """Make `a(row, column)` upper triangular, and do the same to `others`.

    Give -1 if it swapped rows an odd number of times, and else 1.
    """
    sign = n.variable(n.cast(1.0, a(0, 0).dtype))
    with n.range(side) as step:
        n.poll(side * sum((width for _, width in others), side))
        best = n.variable(step)
        with n.range(side, step + 1) as row:
            n.set(best, n.where(abs(a(row, step)) > abs(a(best, step)), row, best))
        for matrix, width in [(a, side), *others]:
            with n.range(width) as column:
                kept = n.let(matrix(step, column))
                n.store(matrix(step, column), matrix(best, column))
                n.store(matrix(best, column), kept)
        pivot = n.let(a(step, step))
        n.set(sign, n.where(n.equal(best, step), sign, -sign))
        with n.when(n.not_(n.equal(pivot, 0))), n.range(side, step + 1) as row:
            factor = n.let(a(row, step) / pivot)
            for matrix, width in [(a, side), *others]:
                with n.range(width) as column:
                    n.store(
                        matrix(row, column), matrix(row, column) - factor * matrix(step, column)
                    )
    return sign


def matrix_of(x: Tensor, batch: list[Any]) -> Any:
    return lambda row, column: x[(*batch, row, column)]


def _solve_loops(n: Loops, x: Tensor, y: Tensor) -> Tensor:
    if y.rank == 1:
        solved = _solve_loops(n, x, n.tensor((*y.dims, 1), lambda k, _: y[k]))
        return n.pick(solved, solved.rank - 1, 0)
    side, width = _side(n, x), y.dims[-1]
    n.check_dims(y.dims, (*y.dims[:-2], side, width))
    outer = n.broadcast_dims(x.dims[:-2], y.dims[:-2])
    left, right = (working_copy(n, n.broadcast(t, (*outer, *t.dims[-2:]))) for t in (x, y))
    with n.nest(left.count * (side + width)), n.grid(outer) as batch:
        a, b = matrix_of(left, batch), matrix_of(right, batch)
        _eliminate(n, a, side, [(b, width)])
        with n.range(side) as back:
            n.poll(side * width)
            row = side - 1 - back
            n.check(n.not_(n.equal(a(row, row), 0)), "model", "Singular matrix")
            with n.range(width) as column:
                rest = n.variable(b(row, column))
                with n.range(side, row + 1) as k:
                    n.set(rest, rest - a(row, k) * b(k, column))
                n.store(b(row, column), rest / a(row, row))
    return n.astype(right, x.dtype)


def _inverse_loops(n: Loops, x: Tensor) -> Tensor:
    side = _side(n, x)
    return _solve_loops(n, x, n.tensor((side, side), lambda i, j: n.cast(n.equal(i, j), x.dtype)))


def _determinant_loops(n: Loops, x: Tensor) -> Tensor:
    side, work = _side(n, x), working_copy(n, x)
    result = n.new(work.dtype, x.dims[:-2])
    with n.nest(x.count * side), n.grid(x.dims[:-2]) as batch:
        product = _eliminate(n, a := matrix_of(work, batch), side, [])
        with n.range(side) as k:
            n.set(product, product * a(k, k))
        n.store(result[batch], product)
    return n.astype(result, x.dtype)


def _determinant_type(x: Value) -> TensorType:
    return TensorType(x.dtype, _square_type(x).shape and (x.shape or ())[:-2])


def _logarithm_type(x: Value) -> tuple[TensorType, TensorType]:
    sign = _determinant_type(x)
    return sign, TensorType(np.finfo(x.dtype).dtype, sign.shape)


def _logarithm_loops(n: Loops, x: Tensor) -> tuple[Tensor, Tensor]:
    side, work = _side(n, x), working_copy(n, x)
    signs, sizes = n.new(work.dtype, x.dims[:-2]), n.new(float, x.dims[:-2])
    with n.nest(x.count * side), n.grid(x.dims[:-2]) as batch:
        sign, total = (
            _eliminate(n, a := matrix_of(work, batch), side, []),
            n.variable(n.cast(0.0, float)),
        )
        with n.range(side) as k:
            size = n.let(abs(a(k, k)))
            unit = a(k, k) / n.cast(n.where(size > 0, size, 1.0), work.dtype)
            n.set(sign, sign * (unit if x.dtype.kind == "c" else scalars.sign(n, a(k, k))))
            n.set(total, total + n.routine("log", size))
        n.store(signs[batch], sign)
        n.store(sizes[batch], total)
    return n.astype(signs, x.dtype), n.astype(sizes, np.finfo(x.dtype).dtype)


def _cholesky_loops(n: Loops, x: Tensor) -> Tensor:
    side, work, is_complex = _side(n, x), working_copy(n, x), x.dtype.kind == "c"
    with n.nest(x.count * side), n.grid(x.dims[:-2]) as batch, n.range(side) as row:
        n.poll(row * row)
        a = matrix_of(work, batch)
        with n.range(row + 1) as column:
            rest = n.variable(a(row, column))
            with n.range(column) as k:
                other = a(column, k)
                other = n.pair(n.parts(other)[0], -n.parts(other)[1]) if is_complex else other
                n.set(rest, rest - a(row, k) * other)
            with n.when(column < row):
                n.store(a(row, column), rest / a(column, column))
                n.store(a(column, row), 0)
            with n.otherwise():
                square = n.cast(rest, float)
                n.check(n.not_(square <= 0), "model", "Matrix is not positive definite")
                n.store(a(row, row), n.cast(n.apply("sqrt", square), work.dtype))
    return n.astype(work, x.dtype)


OPS = [
    Op("inverse", "x", _square_type, "np.linalg.inv({x})", loops=_inverse_loops),
    Op("cholesky", "x", _square_type, "np.linalg.cholesky({x})", loops=_cholesky_loops),
    Op("solve", "x y", matmul_type, "np.linalg.solve({x}, {y})", loops=_solve_loops),
    Op("determinant", "x", _determinant_type, "np.linalg.det({x})", loops=_determinant_loops),
    # Gives the determinant's sign, and the logarithm of its size.
    Op("log_determinant", "x", _logarithm_type, "np.linalg.slogdet({x})", loops=_logarithm_loops),
]
