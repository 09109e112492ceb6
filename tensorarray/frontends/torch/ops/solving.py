"""Inverses, factors and linear systems."""

from __future__ import annotations

from functools import partial, reduce
from typing import Any

import numpy as np

from ....base.dtypes import INT32, is_half
from ....base.errors import DTypeError
from ....graph.ir import Value
from ... import matrices
from ...imperative.values import known
from ...matrices import adjoint, flipped
from ...table import OpTable
from ..call import Call
from .linalg import require_one_dtype

op = OpTable()


def _matrices(c: Call, x: Value) -> Value:
    if is_half(c.inexact(x).dtype):
        raise DTypeError(f"expected float32 or wider, but got {x.type}; convert it with .float()")
    c.axis(x, -2)
    return x


def _checked(c: Call, result: Value, x: Value) -> Any:
    """The `_ex` forms also give a status. Ours is always 0, since a failure ends the call."""
    return (result, c.full(c.dims(x)[:-2], 0, INT32)) if c.node.kind.endswith("_ex") else result


@op("inverse linalg_inv linalg_inv_ex", ignores="check_errors")
def inverse(c: Call, x: Value, /) -> Any:
    return _checked(c, c("inverse", _matrices(c, x)), x)


def _solved(c: Call, x: Value, y: Value, left: Any = True) -> Value:
    require_one_dtype(_matrices(c, x), y)
    if known(left):
        return c("solve", x, _matrices(c, y))
    return flipped(c, c("solve", flipped(c, x), flipped(c, y)))


@op("linalg_solve linalg_solve_ex", ignores="check_errors")
def solve(c: Call, x: Value, y: Value, /, left: Any = True) -> Any:
    if c.rank(y) == 1 or _are_vectors(c, x, y):
        return _checked(c, c.pick(_solved(c, x, c.expand(y, -1), left), -1, 0), x)
    return _checked(c, _solved(c, x, y, left), x)


def _are_vectors(c: Call, x: Value, y: Value) -> bool:
    """PyTorch tells by the sizes if `y` has a vector for each matrix. The rank cannot wait."""
    tests = [c("equal", *pair) for pair in zip(c.dims(x), c.dims(y))]
    if c.rank(y) != c.rank(x) - 1 or any(test.as_dim == 0 for test in tests):
        return False
    is_likely = c("equal", c.b.dim(y, -2), c.b.dim(x, -1)).as_dim != 1 or tests[-2].as_dim == 1
    fits = c("equal", reduce(partial(c, "and"), tests), is_likely)
    c.require(fits, "at these sizes its result has another rank; pin the input shapes")
    return is_likely


def _triangular(c: Call, x: Value, upper: Any, unit: Any = False) -> Value:
    edge = known(unit) * (1 if known(upper) else -1)
    part = matrices.triangle(c, _matrices(c, x), upper=upper, edge=edge)
    return c("add", part, matrices.identity_like(c, x)) if unit else part


@op("linalg_solve_triangular")
def solve_triangular(
    c: Call, x: Value, y: Value, /, upper: Any, left: Any = True, unitriangular: Any = False
) -> Value:
    return _solved(c, _triangular(c, x, upper, unitriangular), y, left)


@op("triangular_solve")
def triangular_solve(
    c: Call, y: Value, x: Value, upper: Any, transpose: Any, unit: Any, /
) -> tuple[Value, Value]:
    part = _triangular(c, x, upper, unit)
    result = _solved(c, flipped(c, part) if known(transpose) else part, y)
    return result, c("broadcast_to", x, [*c.dims(result)[:-2], *c.dims(x)[-2:]])


@op("cholesky linalg_cholesky linalg_cholesky_ex", ignores="check_errors")
def cholesky(c: Call, x: Value, /, upper: Any = False) -> Any:
    x = _matrices(c, x)
    factor = adjoint(c, c("cholesky", adjoint(c, x))) if known(upper) else c("cholesky", x)
    return _checked(c, factor, x)


@op("cholesky_solve")
def cholesky_solve(c: Call, y: Value, factor: Value, upper: Any, /) -> Value:
    lower = _triangular(c, factor, upper)
    lower = adjoint(c, lower) if upper else lower
    return _solved(c, adjoint(c, lower), _solved(c, lower, y))


@op("cholesky_inverse")
def cholesky_inverse(c: Call, factor: Value, upper: Any, /) -> Value:
    return cholesky_solve(c, matrices.identity_like(c, factor), factor, upper)


@op("det linalg_det")
def determinant(c: Call, x: Value, /) -> Value:
    return c("determinant", _matrices(c, x))


@op("slogdet linalg_slogdet")
def signed_log_determinant(c: Call, x: Value, /) -> tuple[Value, Value]:
    return c("log_determinant", _matrices(c, x))


@op("logdet")
def log_determinant(c: Call, x: Value, /) -> Value:
    sign, size = signed_log_determinant(c, x)
    return c("add", c("log", sign), c.cast(size, x.dtype))


@op("matrix_power linalg_matrix_power")
def matrix_power(c: Call, x: Value, n: Any, /) -> Value:
    result = matrices.identity_like(c, x)
    base = inverse(c, x) if known(n, "the power") < 0 else x
    for position, bit in enumerate(f"{abs(n):b}" if n else ""):
        result = c("matmul", result, result) if position else base
        result = c("matmul", result, base) if position and bit == "1" else result
    return result


@op("matrix_exp linalg_matrix_exp")
def matrix_exp(c: Call, x: Value, /) -> Value:
    return matrices.exponential(c, _matrices(c, x))


@op("linalg_qr")
def qr(c: Call, x: Value, mode: str, /) -> tuple[Value, Value]:
    q, r = matrices.qr(c, _matrices(c, x), complete=mode == "complete")
    return c.b.constant([], x.dtype) if mode == "r" else q, r


@op("linalg_eigh linalg_eigvalsh")
def eigh(c: Call, x: Value, side: str, /) -> Any:
    both = matrices.eigh(c, _matrices(c, x), upper=side.upper() == "U")
    return both if c.node.kind == "aten::linalg_eigh" else both[0]


@op("linalg_svd linalg_svdvals")
def svd(c: Call, x: Value, /, full_matrices: Any = False) -> Any:
    left, values, right = matrices.svd(c, _matrices(c, x), complete=known(full_matrices))
    return (left, values, flipped(c, right)) if c.node.kind == "aten::linalg_svd" else values


@op("pinverse linalg_pinv")
def pseudo_inverse(
    c: Call,
    x: Value,
    /,
    atol: Any = None,
    rtol: Any = None,
    rcond: Any = None,
    hermitian: Any = False,
) -> Value:
    x = matrices.symmetric(c, x, upper=False) if known(hermitian) else x
    absolute, relative = c.as_float(atol or 0.0), rtol if rcond is None else rcond
    if relative is None:
        longest = c.as_float(c("maximum", c.b.dim(_matrices(c, x), -2), c.b.dim(x, -1)))
        usual = c("mul", longest, float(np.finfo(x.dtype).eps))
        relative = c("where", c("greater", absolute, 0), 0, usual)
    return matrices.pseudo_inverse(c, _matrices(c, x), absolute, c.as_float(relative))
