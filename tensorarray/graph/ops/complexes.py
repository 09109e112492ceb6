"""The loop forms of elementwise ops on complex elements."""

from __future__ import annotations

import math
from typing import Any

from .rules import Loops
from .scalars import Form


def _times_i(n: Loops, z: Any, sign: int = 1) -> Any:
    real, imaginary = n.parts(z)
    return n.pair(-imaginary, real) if sign > 0 else n.pair(imaginary, -real)


def _turned(form: Form) -> Form:
    """Return the circular function that goes with a hyperbolic one."""
    return lambda n, z: _times_i(n, form(n, _times_i(n, z)), -1)


def conj(n: Loops, z: Any) -> Any:
    return n.pair(n.parts(z)[0], -n.parts(z)[1])


def angle(n: Loops, z: Any) -> Any:
    return n.library("atan2", *reversed(n.parts(z)))


def _polar(n: Loops, across: Any, up: Any, turn: Any) -> Any:
    return n.pair(across * n.library("cos", turn), up * n.library("sin", turn))


def exp(n: Loops, z: Any) -> Any:
    size = n.routine("exp", n.parts(z)[0])
    return _polar(n, size, size, n.parts(z)[1])


def expm1(n: Loops, z: Any) -> Any:
    x, y = n.parts(z)
    half = n.library("sin", y * 0.5)
    return n.pair(
        n.routine("expm1", x) * n.library("cos", y) - 2 * half * half, n.parts(exp(n, z))[1]
    )


def log(n: Loops, z: Any) -> Any:
    return n.pair(n.routine("log", abs(z)), angle(n, z))


def sqrt(n: Loops, z: Any) -> Any:
    x, y = n.parts(z)
    large = n.apply("sqrt", abs(x) * 0.5 + abs(z) * 0.5)
    small = n.where(n.equal(large, 0), 0, abs(y) / (large + large))
    return n.pair(
        n.where(x < 0, small, large), n.apply("copysign", n.where(x < 0, large, small), y)
    )


def power(n: Loops, z: Any, w: Any) -> Any:
    real = n.parts(w)[0]
    pole = n.pair(n.cast(math.inf, real.dtype), n.cast(math.nan, real.dtype))
    of_zero = n.where(real > 0, 0, pole)
    of_zero = n.where(n.equal(w, 0), n.cast(1.0, z.dtype), of_zero)
    return n.where(n.equal(z, 0), of_zero, exp(n, w * log(n, z)))


def sinh(n: Loops, z: Any) -> Any:
    x, y = n.parts(z)
    return _polar(n, n.library("sinh", x), n.library("cosh", x), y)


def cosh(n: Loops, z: Any) -> Any:
    x, y = n.parts(z)
    return _polar(n, n.library("cosh", x), n.library("sinh", x), y)


def tanh(n: Loops, z: Any) -> Any:
    steep, turn = n.routine("tanh", n.parts(z)[0]), n.library("tan", n.parts(z)[1])
    return n.pair(steep, turn) / n.pair(n.cast(1.0, turn.dtype), steep * turn)


def arcsinh(n: Loops, z: Any) -> Any:
    """It is odd, and the formula cancels on the left."""
    is_left = n.parts(z)[0] < 0
    z = n.where(is_left, -z, z)
    result = log(n, z + sqrt(n, z * z + 1))
    return n.where(is_left, -result, result)


def arctanh(n: Loops, z: Any) -> Any:
    return (log(n, 1 + z) - log(n, 1 - z)) * 0.5


def _either(test: Form) -> Form:
    return lambda n, z: test(n, n.parts(z)[0]) | test(n, n.parts(z)[1])


isnan = _either(lambda n, x: n.not_(n.equal(x, x)))
isinf = _either(lambda n, x: n.equal(abs(x), math.inf))

# An op that is not here is one instruction on complex numbers too, or means nothing for them.
FORMS: dict[str, Form] = {
    "exp": exp,
    "expm1": expm1,
    "exp2": lambda n, z: exp(n, z * math.log(2)),
    "log": log,
    "log1p": lambda n, z: log(n, z + 1),
    "log2": lambda n, z: log(n, z) * (1 / math.log(2)),
    "log10": lambda n, z: log(n, z) * (1 / math.log(10)),
    "sqrt": sqrt,
    "pow": power,
    "sigmoid": lambda n, z: 1 / (1 + exp(n, -z)),
    "sinh": sinh,
    "cosh": cosh,
    "tanh": tanh,
    "sin": _turned(sinh),
    "cos": lambda n, z: cosh(n, _times_i(n, z)),
    "tan": _turned(tanh),
    "arcsinh": arcsinh,
    "arccosh": lambda n, z: log(n, z + sqrt(n, z + 1) * sqrt(n, z - 1)),
    "arctanh": arctanh,
    "arcsin": _turned(arcsinh),
    "arccos": lambda n, z: math.pi / 2 - _turned(arcsinh)(n, z),
    "arctan": _turned(arctanh),
    "sign": lambda n, z: n.where(n.equal(z, 0), z, z / n.cast(abs(z), z.dtype)),
    "rint": lambda n, z: n.pair(*(n.apply("rint", part) for part in n.parts(z))),
    "conj": conj,
    "real": lambda n, z: n.parts(z)[0],
    "imag": lambda n, z: n.parts(z)[1],
    "angle": angle,
    "isnan": isnan,
    "isinf": isinf,
    "isfinite": lambda n, z: n.not_(isnan(n, z) | isinf(n, z)),
}
