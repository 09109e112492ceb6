"""exp, expm1, tanh and sigmoid without branches or calls, so that they run on vectors.

Each is within 4 units in the last place in float32 and in float64, and right for NaN, infinities
and huge inputs. A sigmoid below the smallest normal number may be 0.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial

from . import expressions as e
from .expressions import Operand, Scalar, Term, as_term

_SATURATED = 44.0  # exp(-44) is lost beside 1, in float64 too.
_TERMS = {4: 7, 8: 13}  # Of Taylor's series, on a range of ±ln(2)/2.
_LN2_HIGH = {4: 0.693359375, 8: 0.6931471803691238}  # Few bits, so that its multiples are exact.
_LN2_LOW = {4: -2.1219444005469057e-4, 8: 1.9082149292705877e-10}


def _fma(x: Operand, y: Operand, z: Operand) -> Scalar:
    return e.apply("fma", x, y, z)


def _clamp(x: Scalar, low: float, high: float) -> Term:
    """NaN stays."""
    x = e.where(x < low, low, x)
    return as_term(e.where(x > high, high, x))


def polynomial(at: Operand, coefficients: Sequence[float]) -> Scalar:
    """Estrin's scheme: a recurrent step waits for this, and it is half as deep as Horner's."""
    x: Scalar = as_term(at)
    terms: list[Scalar] = [as_term(k, as_term(x).dtype) for k in coefficients]
    while len(terms) > 1:
        odd = terms[-1:] * (len(terms) % 2)
        terms, x = [_fma(high, x, low) for low, high in zip(terms[::2], terms[1::2])] + odd, x * x
    return terms[0]


def _reduce(x: Term) -> tuple[Term, Scalar]:
    """Return (n, p) with exp(x) = 2**n * (1 + p). n is in the low bits of an integer."""
    size = x.dtype.itemsize
    rounder = 1.5 * 2.0 ** np.finfo(x.dtype).nmant  # Adding it leaves no fraction.
    shifted = _fma(x, 1 / math.log(2), rounder)
    n = shifted - rounder
    rest = _fma(n, -_LN2_LOW[size], _fma(n, -_LN2_HIGH[size], x))
    series = polynomial(rest, [1 / math.factorial(k) for k in range(2, _TERMS[size] + 1)])
    return e.bitcast(shifted, f"i{size}"), _fma(rest * rest, series, rest)


def _power_of_two(n: Scalar, dtype: np.dtype) -> Term:
    info = np.finfo(dtype)
    return e.bitcast((n + (info.maxexp - 1)) << info.nmant, dtype)


def exp(x: Term) -> Scalar:
    info = np.finfo(x.dtype)
    low, high = (info.minexp - info.nmant - 2) * math.log(2), (info.maxexp + 1) * math.log(2)
    n, p = _reduce(_clamp(x, low, high))
    half = n >> 1  # Two factors reach what one exponent cannot hold.
    first, second = _power_of_two(half, x.dtype), _power_of_two(n - half, x.dtype)
    return _fma(p, first, first) * second


def expm1(x: Term) -> Scalar:
    n, p = _reduce(_clamp(x, -_SATURATED, np.finfo(x.dtype).maxexp * math.log(2) + 0.1))
    half = _power_of_two(n - 1, x.dtype)  # The whole power may be past the largest.
    return e.apply("copysign", _fma(p, half, half - 0.5) * 2, x)


@functools.cache
def _half_expm1_series(size: int) -> list[float]:
    """Return (expm1(2r) / 2 - r) / r**2 for |r| <= ln(2) / 4, economised by one term."""
    taylor = Polynomial([2 ** (k - 1) / math.factorial(k) for k in range(2, _TERMS[size] + 3)])
    series = taylor.convert(kind=Chebyshev, domain=[-math.log(2) / 4, math.log(2) / 4])
    return series.truncate(_TERMS[size] - 2).convert(kind=Polynomial).coef.real.tolist()


def tanh(x: Term) -> Scalar:
    """h / (h + 1), where h = expm1(2|x|) / 2 has no cancellation near 0.

    One part of ln(2) is enough here: its error grows with |x| more slowly than tanh flattens.
    """
    info, size = np.finfo(x.dtype), abs(x)
    size = e.where(size > _SATURATED / 2, _SATURATED / 2, size)
    rounder = 1.5 * 2.0**info.nmant + (info.maxexp - 1)  # Leaves the exponent in the low bits.
    shifted = _fma(size, 2 / math.log(2), rounder)
    rest = _fma(shifted - rounder, -math.log(2) / 2, size)
    scale = e.bitcast(e.bitcast(shifted, f"i{x.dtype.itemsize}") << info.nmant, x.dtype)
    *lower, series = _half_expm1_series(x.dtype.itemsize)
    square, total = rest * rest, as_term(series, x.dtype)
    for low, high in reversed(list(zip(lower[::2], lower[1::2], strict=True))):
        total = as_term(_fma(total, square, _fma(rest, high, low)))
    half = _fma(_fma(square, total, rest), scale, _fma(scale, 0.5, -0.5))
    return e.apply("copysign", e.apply("div", half, half + 1), x)


def sigmoid(x: Term) -> Scalar:
    n, p = _reduce(_clamp(-x, -_SATURATED, np.finfo(x.dtype).maxexp * math.log(2)))
    return e.apply("div", 1, _fma(p + 1, _power_of_two(n, x.dtype), 1))
