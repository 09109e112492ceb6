"""Orthogonal factors of real matrices. The loop forms work in double precision."""

from __future__ import annotations

from typing import Any

from ...base.errors import DTypeError, ShapeError
from ..ir import Node, Op, Value
from ..types import FLOAT32, FLOAT64, TensorType
from .rules import Loops, Tensor
from .solving import matrix_of, working_copy

_MOST_SWEEPS = 60  # Each one about squares the error, so under ten are usual.
_ORTHOGONAL = 1e-15


def _dims(x: Value) -> tuple[Any, ...]:
    if x.dtype not in (FLOAT32, FLOAT64):
        raise DTypeError(f"expected float32 or float64, but got {x.type}")
    if x.shape is None or len(x.shape) < 2:
        raise ShapeError(f"expected matrices, but got {x.type}")
    return x.shape


def _qr_type(x: Value, *, complete: bool) -> tuple[TensorType, ...]:
    *outer, rows, columns = _dims(x)
    is_known = isinstance(rows, int) and isinstance(columns, int)
    inner = rows if complete or rows == columns else min(rows, columns) if is_known else None
    return tuple(TensorType(x.dtype, (*outer, *own)) for own in ((rows, inner), (inner, columns)))


def _qr_source(node: Node, x: str) -> str:
    return f"np.linalg.qr({x}, {'complete' if node.attributes['complete'] else 'reduced'!r})"


def _identity(n: Loops, dims: Any) -> Tensor:
    return working_copy(n, n.tensor(dims, lambda *i: n.cast(n.equal(i[-2], i[-1]), float)))


def _dot(n: Loops, x: Any, y: Any, stop: Any, start: Any = 0) -> Any:
    total = n.variable(n.cast(0.0, float))
    with n.range(stop, start) as k:
        n.set(total, total + x(k) * y(k))
    return total


def _qr_loops(n: Loops, x: Tensor, *, complete: bool) -> tuple[Tensor, Tensor]:
    """Householder's reflections, with LAPACK's signs."""
    *outer, rows, columns = x.dims
    least = n.size(n.minimum(rows, columns))
    inner = rows if complete else least
    work, basis = working_copy(n, x), _identity(n, (*outer, rows, inner))
    normals, scales = n.new(FLOAT64, (*outer, least, rows)), n.new(FLOAT64, (*outer, least))
    with n.nest(2 * x.count * inner), n.grid(outer) as batch:
        a, normal = matrix_of(work, batch), matrix_of(normals, batch)

        def reflect(matrix: Any, k: Any, width: Any) -> None:
            n.poll(rows * width)
            with n.range(width, k) as j:
                along = _dot(n, lambda i: normal(k, i), lambda i: matrix(i, j), rows, k)
                along = n.let(along * scales[(*batch, k)])
                with n.range(rows, k) as i:
                    n.store(matrix(i, j), matrix(i, j) - along * normal(k, i))

        with n.range(least) as k:
            below, first = _dot(n, lambda i: a(i, k), lambda i: a(i, k), rows, k + 1), a(k, k)
            length = n.let(n.apply("copysign", n.apply("sqrt", below + first * first), first))
            with n.range(rows, k) as i:
                n.store(normal(k, i), n.where(n.equal(i, k), first + length, a(i, k)))
            scale = n.where(n.equal(below, 0), 0.0, 1.0 / (length * normal(k, k)))
            n.store(scales[(*batch, k)], scale)
            reflect(a, k, columns)
        with n.range(least) as back:
            reflect(matrix_of(basis, batch), least - 1 - back, inner)
    upper = n.tensor((*outer, inner, columns), lambda *i: n.where(i[-2] <= i[-1], work[i], 0.0))
    return n.astype(basis, x.dtype), n.astype(upper, x.dtype)


def _vectors_type(x: Value) -> TensorType:
    *outer, _, columns = _dims(x)
    return TensorType(x.dtype, (*outer, columns, columns))


def _vectors_loops(n: Loops, x: Tensor) -> Tensor:
    """Jacobi's method: turn pairs of columns until they are all at right angles."""
    *outer, rows, columns = x.dims
    work, basis = working_copy(n, x), _identity(n, (*outer, columns, columns))
    with n.nest(20 * x.count * columns), n.grid(outer) as batch:
        a, sweeps_left, has_turned = (
            matrix_of(work, batch),
            n.variable(_MOST_SWEEPS),
            n.variable(True),
        )

        def dot(p: Any, q: Any) -> Any:
            return _dot(n, lambda i: a(i, p), lambda i: a(i, q), rows)

        with n.while_(has_turned & (sweeps_left > 0)):
            n.set(has_turned, False)
            n.set(sweeps_left, sweeps_left - 1)
            with n.range(columns) as p, n.range(columns, p + 1) as q:
                n.poll(8 * rows)
                left, right, both = dot(p, p), dot(q, q), dot(p, q)
                lengths = n.apply("sqrt", left) * n.apply("sqrt", right)
                with n.when(abs(both) > _ORTHOGONAL * lengths):
                    n.set(has_turned, True)
                    angle = n.let(0.5 * n.library("atan", 2.0 * both / (right - left)))
                    cos, sin = (n.let(n.library(name, angle)) for name in ("cos", "sin"))
                    for matrix, height in ((a, rows), (matrix_of(basis, batch), columns)):
                        with n.range(height) as i:
                            first, second = n.let(matrix(i, p)), n.let(matrix(i, q))
                            n.store(matrix(i, p), cos * first - sin * second)
                            n.store(matrix(i, q), sin * first + cos * second)
    return n.astype(basis, x.dtype)


OPS = [
    Op("qr", "x", _qr_type, _qr_source, loops=_qr_loops),
    # The right singular vectors as columns, in any order and of either sign.
    Op(
        "singular_vectors",
        "x",
        _vectors_type,
        "np.linalg.svd(np.nan_to_num({x}, True, 0, 0, 0))[2].mT",
        loops=_vectors_loops,
    ),
]
