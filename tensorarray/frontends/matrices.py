"""Dense linear algebra on the last two axes, as the frameworks share it."""

from __future__ import annotations

from typing import Any

from ..base.dtypes import FLOAT64
from ..graph.ir import Value
from ..graph.ops.indexing import WHOLE
from .call import Call
from .unsupported import Unsupported

_TERMS = 14  # Of the exponential's series, at a norm of a half: enough for float64.


def flipped(c: Call, x: Value) -> Value:
    return c("einsum", x, equation="...ij->...ji") if x.rank is None else c.move_axis(x, -1, -2)


def conjugate(c: Call, x: Value) -> Value:
    return c("conj", x) if x.dtype.kind == "c" else x


def adjoint(c: Call, x: Value) -> Value:
    return conjugate(c, flipped(c, x))


def diagonal_offsets(c: Call, rows: Value, columns: Value) -> Value:
    """Return column minus row, for each place in a matrix of this size."""
    return c("sub", c.arange(columns), c.expand(c.arange(rows), 1))


def diagonal_numbers(c: Call, x: Value) -> Value:
    return diagonal_offsets(c, c.b.dim(x, -2), c.b.dim(x, -1))


def identity_like(c: Call, x: Value) -> Value:
    ones = c.cast(c("equal", diagonal_numbers(c, x), 0), x.dtype)
    return c("broadcast_to", ones, c("shape", x))


def diagonal(c: Call, x: Value) -> Value:
    span = slice(c("minimum", c.b.dim(x, -1), c.b.dim(x, -2)))
    return c("einsum", c.b.index(x, ..., span, span), equation="...ii->...i")


def triangle(c: Call, x: Value, *, upper: bool, edge: Value | int = 0) -> Value:
    """Keep the diagonal of this number, and all on one side of it."""
    kept = c("greater_equal" if upper else "less_equal", diagonal_numbers(c, x), edge)
    return c("where", kept, x, c.like(x, 0))


def substituted(c: Call, a: Value, y: Value, *, lower: bool, unit: bool = False) -> Value:
    """Solve a triangular system. A NaN or a zero pivot spoils only the rows that need it."""
    side = c.b.dim(a, -1)
    rows = c.expand(c.arange(side), 1)

    def substitute(step: Value, x: Value) -> list[Any]:
        k = step if lower else c("sub", c("sub", side, 1), step)
        column, solved = c.b.index(a, ..., k, None), c.b.index(x, ..., k, None, WHOLE)
        solved = solved if unit else c("div", solved, c.b.index(column, ..., k, None, WHOLE))
        is_ahead = c("greater" if lower else "less", rows, k)
        rest = c("where", is_ahead, c("sub", x, c("mul", column, solved)), x)
        return [True, c("where", c("equal", rows, k), solved, rest)]

    return c.b.loop(substitute, [y], trips=side)[0]


def symmetric(c: Call, x: Value, *, upper: bool) -> Value:
    """Mirror one triangle onto the other."""
    x = c("ensure_shape", x, [*c.dims(x)[:-2], *[c.b.dim(x, -1)] * 2])
    return c(
        "where", c("less" if upper else "greater", diagonal_numbers(c, x), 0), adjoint(c, x), x
    )


def _in_double(c: Call, x: Value) -> Value:
    if x.dtype.kind == "c":
        raise Unsupported("on complex numbers")
    c.rank(x)
    return c.cast(x, FLOAT64)


def qr(c: Call, x: Value, *, complete: bool) -> tuple[Value, ...]:
    return tuple(c.cast(part, x.dtype) for part in c("qr", _in_double(c, x), complete=complete))


def _lengths(c: Call, x: Value) -> Value:
    return c("sqrt", c.reduce("sum", c("square", x), -2))


def _in_order(c: Call, values: Value, vectors: Value, *, largest: bool) -> tuple[Value, Value]:
    values, order = c("top_k", values, c.b.dim(values, -1), axis=-1, largest=largest)
    return values, c("take_along", vectors, c.expand(order, -2), axis=-1, wrap=False)


def svd(c: Call, x: Value, *, complete: bool) -> tuple[Value, ...]:
    """Return u, s and v, such that x is `u * s @ v.T`. A pair of vectors may have either sign."""
    wide = _in_double(c, x)
    right = c("singular_vectors", wide)
    values, right = _in_order(c, _lengths(c, c("matmul", wide, right)), right, largest=True)
    # Dividing by the values would give no vector for a zero.
    left, upper = c("qr", c("matmul", wide, right), complete=complete)
    least = c("minimum", c.b.dim(x, -2), c.b.dim(x, -1))
    is_turned = c.reduce("sum", c("where", c("equal", diagonal_numbers(c, upper), 0), upper, 0), -1)
    left = c("where", c.expand(c("less", is_turned, 0), -2), c("neg", left), left)
    right = right if complete else c.pick(right, -1, slice(least))
    return tuple(c.cast(part, x.dtype) for part in (left, c.pick(values, -1, slice(least)), right))


def eigh(c: Call, x: Value, *, upper: bool) -> tuple[Value, ...]:
    """Return the rising eigenvalues and the vectors of the symmetric matrix with this triangle."""
    whole = _in_double(c, symmetric(c, x, upper=upper))
    # Once no eigenvalue is negative, the singular vectors are the eigenvectors.
    shift = c("mul", c("sqrt", c.reduce("sum", c("square", whole), -2, -1, keepdims=True)), 2)
    vectors = c("singular_vectors", c("add", whole, c("mul", shift, identity_like(c, whole))))
    values = c.reduce("sum", c("mul", vectors, c("matmul", whole, vectors)), -2)
    return tuple(c.cast(part, x.dtype) for part in _in_order(c, values, vectors, largest=False))


def pseudo_inverse(c: Call, x: Value, absolute: Value, relative: Value) -> Value:
    """A singular value counts as zero up to the larger of the two tolerances."""
    left, values, right = svd(c, _in_double(c, x), complete=False)
    largest = c.pick(values, -1, slice(1))
    bar = c("maximum", c.expand(absolute, -1), c("mul", c.expand(relative, -1), largest))
    inverted = c("where", c("less_equal", values, bar), 0, c("div", 1, values))
    scaled = c("mul", right, c.b.index(inverted, ..., None, WHOLE))
    return c.cast(c("matmul", scaled, flipped(c, left)), x.dtype)


def exponential(c: Call, x: Value) -> Value:
    """Halve each matrix until its series converges fast, and square the sum as often."""
    wide = _in_double(c, x)
    norm = c.reduce("sum", c("abs", wide), -2, -1, keepdims=True)
    halvings = c("ceil", c("log2", c("maximum", c("mul", norm, 2), 1)))
    halvings = c("where", c("isfinite", halvings), halvings, 0)
    small, one = c("div", wide, c("exp2", halvings)), identity_like(c, wide)

    def add_term(step: Value, total: Value) -> list[Any]:
        divisor = c.cast(c("sub", _TERMS, step), FLOAT64)
        return [True, c("add", one, c("div", c("matmul", small, total), divisor))]

    def square(step: Value, power: Value) -> list[Any]:
        is_due = c("less", c.cast(step, FLOAT64), halvings)
        return [True, c("where", is_due, c("matmul", power, power), power)]

    most = c("maximum", c("max", halvings, axes=None, keepdims=False), 0)
    (power,) = c.b.loop(square, c.b.loop(add_term, [one], trips=_TERMS), trips=most)
    return c.cast(power, x.dtype)
