"""Elementwise ops on complex elements."""

from __future__ import annotations

import math

from ...loops import expressions as e
from ...loops.expressions import Scalar, Term, as_term
from .scalars import Function


def _times_i(z: Scalar, sign: int = 1) -> Term:
    real, imaginary = e.parts(z)
    return e.pair(-imaginary, real) if sign > 0 else e.pair(imaginary, -real)


def _turned(function: Function) -> Function:
    """Return the circular function that goes with a hyperbolic one."""
    return lambda z: _times_i(function(_times_i(z)), -1)


def conj(z: Scalar) -> Scalar:
    return e.pair(e.parts(z)[0], -e.parts(z)[1])


def angle(z: Scalar) -> Scalar:
    return e.library("atan2", *reversed(e.parts(z)))


def _polar(across: Scalar, up: Scalar, turn: Scalar) -> Term:
    return e.pair(across * e.library("cos", turn), up * e.library("sin", turn))


def exp(z: Scalar) -> Term:
    size = e.routine("exp", e.parts(z)[0])
    return _polar(size, size, e.parts(z)[1])


def expm1(z: Scalar) -> Scalar:
    x, y = e.parts(z)
    half = e.library("sin", y * 0.5)
    return e.pair(e.routine("expm1", x) * e.library("cos", y) - 2 * half * half, e.parts(exp(z))[1])


def log(z: Scalar) -> Term:
    return e.pair(e.routine("log", abs(z)), angle(z))


def sqrt(z: Scalar) -> Scalar:
    x, y = e.parts(z)
    large = e.apply("sqrt", abs(x) * 0.5 + abs(z) * 0.5)
    small = e.where(e.equal(large, 0), 0, abs(y) / (large + large))
    return e.pair(
        e.where(x < 0, small, large), e.apply("copysign", e.where(x < 0, large, small), y)
    )


def power(z: Scalar, w: Scalar) -> Scalar:
    real = e.parts(w)[0]
    pole = e.pair(e.cast(math.inf, real.dtype), e.cast(math.nan, real.dtype))
    of_zero = e.where(real > 0, 0, pole)
    of_zero = e.where(e.equal(w, 0), e.cast(1.0, as_term(z).dtype), of_zero)
    return e.where(e.equal(z, 0), of_zero, exp(w * log(z)))


def sinh(z: Scalar) -> Scalar:
    x, y = e.parts(z)
    return _polar(e.library("sinh", x), e.library("cosh", x), y)


def cosh(z: Scalar) -> Scalar:
    x, y = e.parts(z)
    return _polar(e.library("cosh", x), e.library("sinh", x), y)


def tanh(z: Scalar) -> Scalar:
    steep, turn = e.routine("tanh", e.parts(z)[0]), e.library("tan", e.parts(z)[1])
    return e.pair(steep, turn) / e.pair(e.cast(1.0, turn.dtype), steep * turn)


def arcsinh(z: Scalar) -> Scalar:
    """It is odd, and the formula cancels on the left."""
    is_left = e.parts(z)[0] < 0
    z = e.where(is_left, -z, z)
    result = log(z + sqrt(z * z + 1))
    return e.where(is_left, -result, result)


def arctanh(z: Scalar) -> Scalar:
    return e.apply("mul", log(1 + z) - log(1 - z), 0.5)


def _either(test: Function) -> Function:
    return lambda z: test(e.parts(z)[0]) | test(e.parts(z)[1])


isnan = _either(lambda x: e.not_(e.equal(x, x)))
isinf = _either(lambda x: e.equal(abs(x), math.inf))

# An op that is not here is one instruction on complex numbers too, or means nothing for them.
FUNCTIONS: dict[str, Function] = {
    "exp": exp,
    "expm1": expm1,
    "exp2": lambda z: exp(z * math.log(2)),
    "log": log,
    "log1p": lambda z: log(z + 1),
    "log2": lambda z: log(z) * (1 / math.log(2)),
    "log10": lambda z: log(z) * (1 / math.log(10)),
    "sqrt": sqrt,
    "pow": power,
    "sigmoid": lambda z: e.apply("div", 1, 1 + exp(-z)),
    "sinh": sinh,
    "cosh": cosh,
    "tanh": tanh,
    "sin": _turned(sinh),
    "cos": lambda z: cosh(_times_i(z)),
    "tan": _turned(tanh),
    "arcsinh": arcsinh,
    "arccosh": lambda z: log(z + sqrt(z + 1) * sqrt(z - 1)),
    "arctanh": arctanh,
    "arcsin": _turned(arcsinh),
    "arccos": lambda z: e.apply("sub", math.pi / 2, _turned(arcsinh)(z)),
    "arctan": _turned(arctanh),
    "sign": lambda z: e.where(e.equal(z, 0), z, z / e.cast(abs(z), as_term(z).dtype)),
    "rint": lambda z: e.pair(*(e.apply("rint", part) for part in e.parts(z))),
    "conj": conj,
    "real": lambda z: e.parts(z)[0],
    "imag": lambda z: e.parts(z)[1],
    "angle": angle,
    "isnan": isnan,
    "isinf": isinf,
    "isfinite": lambda z: e.not_(isnan(z) | isinf(z)),
}
