"""Functions of elements that have no instruction, written without branches to run on vectors."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from ..base.dtypes import as_dtype
from . import activations
from . import expressions as e
from .activations import polynomial
from .expressions import Scalar, Term, as_term

_U16, _U32, _F32 = map(np.dtype, ("u2", "u4", "f4"))


def _log(x: Term) -> Scalar:
    """x = m * 2**n with m near 1, and log(m) = 2 * atanh((m - 1) / (m + 1))."""
    info, whole = np.finfo(x.dtype), np.dtype(f"i{x.dtype.itemsize}")
    is_tiny = x < float(info.tiny)
    bits = e.bitcast(e.where(is_tiny, x * 2.0**info.nmant, x), whole)
    n = (bits - int(np.array(math.sqrt(0.5), x.dtype).view(whole))) >> info.nmant
    near = e.bitcast(bits - (n << info.nmant), x.dtype)
    power = e.cast(n, x.dtype) - e.where(is_tiny, e.cast(info.nmant, x.dtype), 0)
    gap = near - 1
    ratio = gap / (near + 1)
    square = ratio * ratio
    tail = square * polynomial(square, [2 / k for k in range(3, 11 if info.bits == 32 else 23, 2)])
    result = e.apply("fma", power, math.log(2), gap - ratio * (gap - tail))
    special = e.where(x < 0, math.nan, e.where(e.equal(x, 0), -math.inf, x))
    return e.where((x > 0) & (x < math.inf), result, special)


def _log1p(x: Term) -> Scalar:
    """The ratio makes up for what rounding 1 + x loses."""
    above = x + 1
    corrected = e.routine("log", above) * (x / (above - 1))
    return e.where(e.equal(above, 1) | e.equal(x, math.inf), x, corrected)


def _softplus(x: Term) -> Scalar:
    return e.maximum(x, 0) + e.routine("log1p", e.routine("exp", -abs(x)))


def _fitted(
    function: Callable[[float], float], low: float, high: float, degree: int
) -> list[float]:
    """Return a polynomial in `x - (low + high) / 2` that is nearly the best on that range."""
    middle = (low + high) / 2
    shifted = np.vectorize(lambda x: function(x + middle))
    series = np.polynomial.Chebyshev.interpolate(shifted, degree, [low - middle, high - middle])
    return series.convert(kind=np.polynomial.Polynomial).coef.real.tolist()


def _erf(x: Term) -> Scalar:
    """For float32. Past 4 the result rounds to 1."""
    inner = _fitted(lambda square: math.erf(square**0.5) / square**0.5, 0, 1, 6)
    outer = _fitted(lambda size: math.log(math.erfc(size)) + size * size, 1, 4, 8)
    size = e.minimum(abs(x), 4)
    tail = e.routine("exp", polynomial(size - 2.5, outer) - size * size)
    return e.where(size < 1, x * polynomial(x * x - 0.5, inner), e.apply("copysign", 1 - tail, x))


def _hypot(x: Term, y: Term) -> Scalar:
    if x.dtype != _F32:
        return e.library("hypot", x, y)
    first, second = e.cast(x, float), e.cast(y, float)
    length = e.cast(e.apply("sqrt", first * first + second * second), _F32)
    return e.where(e.equal(abs(x), math.inf) | e.equal(abs(y), math.inf), math.inf, length)


def _integer_power(base: Term, exponent: Term) -> Scalar:
    """By unsigned squaring, which wraps round as NumPy's does."""
    dtype = base.dtype
    exponent = e.bitcast(exponent, f"u{dtype.itemsize}")
    square: Scalar = e.bitcast(base, exponent.dtype)
    result: Scalar = as_term(1, exponent.dtype)
    for bit in range(8 * dtype.itemsize):
        result = e.where(e.equal(exponent >> bit & 1, 0), result, result * square)
        square = square * square
    return e.bitcast(result, dtype)


def _from_float16(x: Term) -> Scalar:
    bits = e.cast(e.bitcast(x, _U16), _U32)
    size = (bits & 0x7FFF) << 13
    # No float here is subnormal, since 32-bit ARM's vectors take those for zero.
    tiny = e.apply("sub", e.bitcast(size + (113 << 23), _F32), 2.0**-14)
    scaled = e.where(size < 1 << 23, e.bitcast(tiny, _U32), size + (112 << 23))
    return e.bitcast(
        e.where(size >= 0x7C00 << 13, size | 0x7F800000, scaled) | bits >> 15 << 31, _F32
    )


def _to_float16(x: Term) -> Scalar:
    bits = e.bitcast(abs(x), _U32)
    normal = (bits - (112 << 23) + 0xFFF + (bits >> 13 & 1)) >> 13
    tiny = e.apply("sub", e.bitcast(abs(x) + 0.5, _U32), 0x3F000000)  # The addition rounds it.
    size = e.where(bits < 113 << 23, tiny, e.minimum(normal, 0x7C00))
    size = e.where(bits > 0x7F800000, 0x7E00, size)
    sign = e.apply("shift_right", e.bitcast(x, _U32), 31) << 15
    return e.bitcast(e.cast(size | sign, _U16), np.float16)


def _from_bfloat16(x: Term) -> Scalar:
    return e.bitcast(e.cast(e.bitcast(x, _U16), _U32) << 16, _F32)


def _to_bfloat16(x: Term) -> Scalar:
    bits = e.bitcast(x, _U32)
    rounded = e.where(e.equal(x, x), (bits + 0x7FFF + (bits >> 16 & 1)) >> 16, 0x7FC0)
    return e.bitcast(e.cast(rounded, _U16), as_dtype("bfloat16"))


ROUTINES: dict[str, Callable[..., Scalar]] = {
    "exp": activations.exp,
    "expm1": activations.expm1,
    "tanh": activations.tanh,
    "sigmoid": activations.sigmoid,
    "log": _log,
    "log1p": _log1p,
    "softplus": _softplus,
    "erf": _erf,
    "hypot": _hypot,
    "integer_power": _integer_power,
    "from_float16": _from_float16,
    "to_float16": _to_float16,
    "from_bfloat16": _from_bfloat16,
    "to_bfloat16": _to_bfloat16,
}
