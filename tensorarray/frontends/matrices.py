"""Dense linear algebra on the last two axes, as the frameworks share it."""

from __future__ import annotations

from typing import Any

from ..base.dtypes import FLOAT64
from ..graph.ir import Value
from .call import WHOLE, Call
from .unsupported import Unsupported

_TERMS = 14  # Of the exponential's series, at a norm of a half: enough for float64.


def flipped(c: Call, x: Value) -> Value:
    return c("einsum", x, equation="...ij->...ji") if x.rank is None else c.move_axis(x, -1, -2)


def adjoint(c: Call, x: Value) -> Value:
    return c("conj", flipped(c, x)) if x.dtype.kind == "c" else flipped(c, x)


def diagonal_numbers(c: Call, x: Value) -> Value:
    """Return column minus row, for each place."""
    return c("sub", c.arange(c.b.dim(x, -1)), c.expand(c.arange(c.b.dim(x, -2)), 1))


def identity_like(c: Call, x: Value) -> Value:
    ones = c.cast(c("equal", diagonal_numbers(c, x), 0), x.dtype)
    return c("broadcast_to", ones, c("shape", x))


def diagonal(c: Call, x: Value) -> Value:
    span = slice(c("minimum", c.b.dim(x, -1), c.b.dim(x, -2)))
    return c("einsum", c.b.index(x, ..., span, span), equation="...ii->...i")


def triangle(c: Call, x: Value, *, upper: bool, strict: bool = False) -> Value:
    test = ("greater" if upper else "less") + ("" if strict else "_equal")
    return c("where", c(test, diagonal_numbers(c, x), 0), x, c.like(x, 0))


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
