"""exp, expm1, tanh and sigmoid without branches or calls, so that they run on vectors.

Each is within 4 units in the last place in float32 and in float64, and right for NaN, infinities
and huge inputs. A sigmoid below the smallest normal number may be 0.
"""

from __future__ import annotations

import math
from typing import Any, TypeAlias

import numpy as np

Math: TypeAlias = Any  # Arithmetic in one dtype, on terms of the loop IR.

_TERMS = {4: 7, 8: 13}  # Of Taylor's series, on a range of ±ln(2)/2.
_LN2_HIGH = {4: 0.693359375, 8: 0.6931471803691238}  # Few bits, so that its multiples are exact.
_LN2_LOW = {4: -2.1219444005469057e-4, 8: 1.9082149292705877e-10}


def polynomial(m: Math, x: Any, coefficients: list[Any]) -> Any:
    """Estrin's scheme: a recurrent step waits for this, and it is half as deep as Horner's."""
    while len(coefficients) > 1:
        pairs = zip(coefficients[::2], coefficients[1::2])
        odd = coefficients[-1:] * (len(coefficients) % 2)
        coefficients, x = [m.fma(high, x, low) for low, high in pairs] + odd, m.mul(x, x)
    return coefficients[0]


def _reduce(m: Math, x: Any) -> tuple[Any, Any]:
    """Return (n, p) with exp(x) = 2**n * (1 + p). n is in the low bits of an integer."""
    size = m.dtype.itemsize
    rounder = 1.5 * 2.0 ** np.finfo(m.dtype).nmant  # Adding it leaves no fraction.
    shifted = m.fma(x, 1 / math.log(2), rounder)
    n = m.sub(shifted, rounder)
    rest = m.fma(n, -_LN2_LOW[size], m.fma(n, -_LN2_HIGH[size], x))
    series = polynomial(m, rest, [1 / math.factorial(k) for k in range(2, _TERMS[size] + 1)])
    return m.integers().from_bits(shifted), m.fma(m.mul(rest, rest), series, rest)


def _power_of_two(m: Math, n: Any) -> Any:
    whole, info = m.integers(), np.finfo(m.dtype)
    return m.from_bits(whole.shift_left(whole.add(n, info.maxexp - 1), info.nmant))


def exp(m: Math, x: Any) -> Any:
    info, whole = np.finfo(m.dtype), m.integers()
    low, high = (info.minexp - info.nmant - 2) * math.log(2), (info.maxexp + 1) * math.log(2)
    n, p = _reduce(m, m.clamp(x, low, high))
    half = whole.shift_right(n, 1)  # Two factors reach what one exponent cannot hold.
    first, second = _power_of_two(m, half), _power_of_two(m, whole.sub(n, half))
    return m.mul(m.fma(p, first, first), second)


def expm1(m: Math, x: Any) -> Any:
    info = np.finfo(m.dtype)
    n, p = _reduce(m, m.clamp(x, -44.0, info.maxexp * math.log(2) + 0.1))
    half = _power_of_two(m, m.integers().sub(n, 1))  # The whole power may be past the largest.
    return m.copysign(m.mul(m.fma(p, half, m.sub(half, 0.5)), 2), x)


def tanh(m: Math, x: Any) -> Any:
    n, p = _reduce(m, m.clamp(m.add(x, x), -44.0, 44.0))
    scale = _power_of_two(m, n)
    grown = m.fma(p, scale, m.sub(scale, 1))  # exp(2x) - 1, with no cancellation near 0.
    return m.copysign(m.div(grown, m.add(grown, 2)), x)


def sigmoid(m: Math, x: Any) -> Any:
    n, p = _reduce(m, m.clamp(m.neg(x), -44.0, np.finfo(m.dtype).maxexp * math.log(2)))
    return m.div(1, m.fma(m.add(p, 1), _power_of_two(m, n), 1))
