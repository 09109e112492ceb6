"""Matrix products, matrices' diagonals, and Fourier transforms."""

from __future__ import annotations

import math
from functools import partial

import numpy as np

from ....base.dtypes import FLOAT64
from ....graph.ir import Value
from ... import matrices
from ...table import OpTable
from ...unsupported import Unsupported
from ..call import Call

op = OpTable()


def _flipped(c: Call, x: Value, flip: bool) -> Value:
    return matrices.flipped(c, x) if flip else x


def _adjoint(c: Call, x: Value, flip: bool) -> Value:
    return matrices.adjoint(c, x) if flip else x


@op("MatMul")
def _matmul(c: Call, x: Value, y: Value) -> Value:
    x = _flipped(c, c.ranked(x, 2), c["transpose_a"])
    return c("matmul", x, _flipped(c, c.ranked(y, 2), c["transpose_b"]))


@op("BatchMatMul BatchMatMulV2 BatchMatMulV3")
def _batch_matmul(c: Call, x: Value, y: Value) -> Value:
    x, y = (c.cast(operand, c.node.get("Tout", x.dtype)) for operand in (x, y))
    return c("matmul", _adjoint(c, x, c["adj_x"]), _adjoint(c, y, c["adj_y"]))


def _widened(c: Call, name: str, *operands: Value) -> Value:
    """NumPy cannot factor a matrix of 16-bit floats."""
    return c.cast(c(name, *map(c.full_precision, operands)), operands[0].dtype)


op("Einsum")(lambda c, xs: c("einsum", *xs, equation=c["equation"].replace(" ", "")))
op("MatrixDeterminant")(lambda c, x: _widened(c, "determinant", x))
op("Cholesky")(lambda c, x: _widened(c, "cholesky", x))
op("SelfAdjointEigV2")(lambda c, x: _if(c, "compute_v", *matrices.eigh(c, x, upper=False)))


@op("MatrixInverse MatrixSolve")
def _solve(c: Call, x: Value, *right: Value) -> Value:
    """One NaN reaches the whole solution, though LAPACK may spare some rows."""
    result = _widened(c, "solve" if right else "inverse", _adjoint(c, x, c["adjoint"]), *right)
    return c("where", c.reduce("any", c("isnan", x), -2, -1, keepdims=True), math.nan, result)


def _is_finite(c: Call, x: Value) -> Value:
    return c.reduce("all", c("isfinite", x), -2, -1)


@op("LogMatrixDeterminant")
def _log_determinant(c: Call, x: Value) -> list[Value]:
    sign, size = (c.cast(part, x.dtype) for part in c("log_determinant", c.full_precision(x)))
    return [c("where", c("isnan", size), math.nan, sign), size]


@op("Qr")
def _qr(c: Call, x: Value) -> tuple[Value, ...]:
    factors = matrices.qr(c, x, complete=c["full_matrices"])
    message = f"{c.b.origin!r} needs finite matrices, but one holds NaN or an infinity"
    c("assert", _is_finite(c, x), message=message)
    return factors


def _if(c: Call, flag: str, values: Value, *vectors: Value) -> list[Value]:
    return [values, *(x if c[flag] else c.b.constant([], x.dtype) for x in vectors)]


@op("Svd")
def _svd(c: Call, x: Value) -> list[Value]:
    left, values, right = matrices.svd(c, x, complete=c["full_matrices"])
    is_finite = c.expand(_is_finite(c, x), -1)
    vectors = (c("where", c.expand(is_finite, -1), part, math.nan) for part in (left, right))
    return _if(c, "compute_uv", c("where", is_finite, values, math.nan), *vectors)


@op("MatrixTriangularSolve")
def _triangular_solve(c: Call, x: Value, y: Value) -> Value:
    wide = np.dtype(np.complex128) if x.dtype.kind == "c" else FLOAT64
    a, side = c.cast(_adjoint(c, x, c["adjoint"]), wide), c.b.dim(x, -1)
    fits = c("and", c("equal", c.b.dim(x, -2), side), c("equal", c.b.dim(y, -2), side))
    c("assert", fits, message=f"{c.b.origin!r} needs square matrices, as high as the right side")
    batch = c.reduce("sum", c.full_like(a, 0), -1, keepdims=True)
    y = c("add", c.cast(y, wide), batch)
    return c.cast(matrices.substituted(c, a, y, lower=c["lower"] != c["adjoint"]), x.dtype)


@op("MatrixBandPart")
def _band(c: Call, x: Value, lower: Value, upper: Value) -> Value:
    numbers, lower, upper = matrices.diagonal_numbers(c, x), c.cast(lower), c.cast(upper)
    below = c("or", c("less", lower, 0), c("less_equal", c("neg", numbers), lower))
    above = c("or", c("less", upper, 0), c("less_equal", numbers, upper))
    return c("where", c("and", below, above), x, c.like(x, 0))


def _require_main_diagonal(c: Call, k: Value | None) -> None:
    if k is not None and any(c.integers(k, "a diagonal")):
        raise Unsupported("a diagonal other than the main one")


@op("MatrixDiag MatrixDiagV2 MatrixDiagV3")
def _diagonal_matrix(c: Call, x: Value, k: Value | None = None, *rest: Value) -> Value:
    _require_main_diagonal(c, k)
    if any(size.as_dim != -1 and size is not c.b.dim(x, -1) for size in rest[:2]):
        raise Unsupported("a given number of rows or columns")
    on_diagonal = c("equal", matrices.diagonal_offsets(c, *[c.b.dim(x, -1)] * 2), 0)
    return c("where", on_diagonal, c.expand(x, -1), rest[2] if rest else c.like(x, 0))


@op("MatrixDiagPart MatrixDiagPartV2 MatrixDiagPartV3")
def _diagonal(c: Call, x: Value, k: Value | None = None, _padding: Value | None = None) -> Value:
    _require_main_diagonal(c, k)
    return matrices.diagonal(c, x)


@op("MatrixSetDiag MatrixSetDiagV2 MatrixSetDiagV3")
def _set_diagonal(c: Call, x: Value, diagonal: Value, k: Value | None = None) -> Value:
    _require_main_diagonal(c, k)
    rows = c("minimum", c.arange(c.b.dim(x, -2)), c("sub", c.b.dim(diagonal, -1), 1))
    column = c.expand(c("take", diagonal, rows, axis=-1), -1)
    return c("where", c("equal", matrices.diagonal_numbers(c, x), 0), column, x)


@op("Diag")
def _outer_diagonal(c: Call, x: Value) -> Value:
    return c("reshape", _diagonal_matrix(c, c("reshape", x, [-1])), c.dims(x) * 2)


@op("DiagPart")
def _outer_diagonal_part(c: Call, x: Value) -> Value:
    letters = "abcdefgh"[: c.rank(x) // 2]
    return c("einsum", x, equation=f"{letters}{letters}->{letters}")


@op("Cross")
def _cross(c: Call, x: Value, y: Value) -> Value:
    def turned(value: Value, steps: int) -> Value:
        return c("take", value, c.b.constant([(i + steps) % 3 for i in range(3)]), axis=-1)

    return c("sub", c("mul", turned(x, 1), turned(y, 2)), c("mul", turned(x, 2), turned(y, 1)))


def _transform(kind: str, count: int, c: Call, x: Value, lengths: Value | None = None) -> Value:
    dims = c.items(lengths, count) if lengths else [c.b.dim(x, a) for a in range(-count, 0)]
    return c("fft", x, dims, kind=kind)


for _kind in ("FFT", "IFFT", "RFFT", "IRFFT"):
    for _count, _suffix in enumerate(("", "2D", "3D"), 1):
        op(_kind + _suffix)(partial(_transform, _kind.lower(), _count))
