"""Orthogonal factors of real matrices. The loop forms work in double precision."""

from __future__ import annotations

from collections.abc import Sequence

from ...base.dtypes import FLOAT64
from ...loops import expressions as e
from ...loops.builder import Builder
from ...loops.expressions import Scalar, Size
from ...loops.tensors import Tensor, astype
from ..form import Forms
from .solving import Matrix, Row, matrix_of, working_copy

form = Forms()
_MOST_SWEEPS = 60  # Each one about squares the error, so under ten are usual.
_ORTHOGONAL = 1e-15


def _identity(n: Builder, dims: Sequence[Size]) -> Tensor:
    return working_copy(n, n.tensor(dims, lambda *i: e.cast(e.equal(i[-2], i[-1]), float)))


def _dot(n: Builder, x: Row, y: Row, stop: Size, start: Size = 0) -> Scalar:
    total = n.variable(e.cast(0.0, float))
    with n.range(stop, start) as k:
        n.set(total, total + x(k) * y(k))
    return total


@form("qr")
def _qr(n: Builder, x: Tensor, *, complete: bool) -> tuple[Tensor, Tensor]:
    """Householder's reflections, with LAPACK's signs."""
    *outer, rows, columns = x.dims
    least = n.size(e.minimum(rows, columns))
    inner = rows if complete else least
    work, basis = working_copy(n, x), _identity(n, (*outer, rows, inner))
    normals, scales = n.new(FLOAT64, (*outer, least, rows)), n.new(FLOAT64, (*outer, least))
    with n.nest(2 * x.count * inner), n.grid(outer) as batch:
        a, normal = matrix_of(work, batch), matrix_of(normals, batch)

        def reflect(matrix: Matrix, k: Size, width: Size) -> None:
            n.poll(rows * width)
            with n.range(width, k) as j:
                along = _dot(n, lambda i: normal(k, i), lambda i: matrix(i, j), rows, k)
                along = n.let(along * scales[(*batch, k)])
                with n.range(rows, k) as i:
                    n.store(matrix(i, j), matrix(i, j) - along * normal(k, i))

        with n.range(least) as k:
            below, first = _dot(n, lambda i: a(i, k), lambda i: a(i, k), rows, k + 1), a(k, k)
            length = n.let(e.apply("copysign", e.apply("sqrt", below + first * first), first))
            with n.range(rows, k) as i:
                n.store(normal(k, i), e.where(e.equal(i, k), first + length, a(i, k)))
            scale = e.where(e.equal(below, 0), 0.0, 1.0 / (length * normal(k, k)))
            n.store(scales[(*batch, k)], scale)
            reflect(a, k, columns)
        with n.range(least) as back:
            reflect(matrix_of(basis, batch), least - 1 - back, inner)
    upper = n.tensor((*outer, inner, columns), lambda *i: e.where(i[-2] <= i[-1], work[i], 0.0))
    return astype(basis, x.dtype), astype(upper, x.dtype)


@form("singular_vectors")
def _singular_vectors(n: Builder, x: Tensor) -> Tensor:
    """Jacobi's method: turn pairs of columns until they are all at right angles."""
    *outer, rows, columns = x.dims
    work, basis = working_copy(n, x), _identity(n, (*outer, columns, columns))
    with n.nest(20 * x.count * columns), n.grid(outer) as batch:
        a, sweeps_left, has_turned = (
            matrix_of(work, batch),
            n.variable(_MOST_SWEEPS),
            n.variable(True),
        )

        def dot(p: Size, q: Size) -> Scalar:
            return _dot(n, lambda i: a(i, p), lambda i: a(i, q), rows)

        with n.while_(has_turned & (sweeps_left > 0)):
            n.set(has_turned, False)
            n.set(sweeps_left, sweeps_left - 1)
            with n.range(columns) as p, n.range(columns, p + 1) as q:
                n.poll(8 * rows)
                left, right, both = dot(p, p), dot(q, q), dot(p, q)
                lengths = e.apply("sqrt", left) * e.apply("sqrt", right)
                with n.when(abs(both) > _ORTHOGONAL * lengths):
                    n.set(has_turned, True)
                    angle = n.let(0.5 * e.library("atan", 2.0 * both / (right - left)))
                    cos, sin = (n.let(e.library(name, angle)) for name in ("cos", "sin"))
                    for matrix, height in ((a, rows), (matrix_of(basis, batch), columns)):
                        with n.range(height) as i:
                            first, second = n.let(matrix(i, p)), n.let(matrix(i, q))
                            n.store(matrix(i, p), cos * first - sin * second)
                            n.store(matrix(i, q), sin * first + cos * second)
    return astype(basis, x.dtype)
