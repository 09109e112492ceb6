"""Bounds on the elements of a mask, where keys lie some distance before or after their queries."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from .counts import Count

# Models hide a score by adding -10,000 or less, which the softmax turns into an exact zero.
HIDDEN = -9000.0
_VANISHES = -800.0  # Below it, the exponential is 0 even in float64.


class Region(NamedTuple):
    """The pairs for which the key's position less the query's is from `least` to `most`."""

    query: int | None  # The value's axes, where it has them.
    key: int | None
    least: float
    most: float


class Range(NamedTuple):
    """An element is `query` times its query's position, plus `key` times its key's, plus a
    number from `low` to `high`."""

    low: float = -math.inf
    high: float = math.inf
    query: Fraction = Fraction(0)
    key: Fraction = Fraction(0)


ANY, FLAG = Range(), Range(0, 1)


def of_constant(contents: np.ndarray | None) -> Range:
    if contents is None or not contents.size or contents.dtype.kind in "cOSU":
        return ANY
    low, high = float(contents.min()), float(contents.max())
    return Range(low, high) if low <= high else ANY


def of_positions(low: Count, high: Count, is_key: bool) -> Range:
    if low.slope != high.slope:
        return ANY
    line = Count(np.zeros(1, np.int64), 1, low.slope.numerator, low.slope.denominator)
    slopes = (Fraction(0), low.slope) if is_key else (low.slope, Fraction(0))
    return Range((low - line).least, (high - line).most, *slopes)


def of_table(table: np.ndarray, axes: tuple[int, int]) -> Callable[[Region], Range]:
    """A constant, such as a triangle of ones, that is cut to the input's length on two axes."""
    offsets = range(1 - table.shape[axes[0]], table.shape[axes[1]])

    @functools.cache
    def diagonals() -> np.ndarray:
        return np.array([of_constant(table.diagonal(k, *axes))[:2] for k in offsets])

    def bounds(region: Region) -> Range:
        distances = np.array(offsets) * (1 if region.query == axes[0] else -1)
        return of_constant(diagonals()[(distances >= region.least) & (distances <= region.most)])

    return bounds


def _times(x: float, y: float) -> float:
    return 0.0 if x == 0 or y == 0 else x * y


def flat(x: Range, region: Region) -> Range:
    """Return bounds that hold at every position in the region."""
    if not (x.query or x.key):
        return x
    ends = [_times(float(x.key), distance) for distance in (region.least, region.most)]
    drift = x.query + x.key
    return Range(
        x.low + min(ends) if drift >= 0 else -math.inf,
        x.high + max(ends) if drift <= 0 else math.inf,
    )


def _scaled(x: Range, factor: float) -> Range:
    low, high = sorted([_times(x.low, factor), _times(x.high, factor)])
    return Range(low, high, x.query * Fraction(factor), x.key * Fraction(factor))


def _number(x: Range) -> float | None:
    return x.low if x == Range(x.low, x.low) and math.isfinite(x.low) else None


def _add(region: Region, x: Range, y: Range) -> Range:
    for mask, score in ((x, y), (y, x)):
        if score.high == math.inf and flat(mask, region).high <= HIDDEN:
            return Range(high=flat(mask, region).high)
    low, high = x.low + y.low, x.high + y.high
    return Range(low, high, x.query + y.query, x.key + y.key) if low <= high else ANY


def _sub(region: Region, x: Range, y: Range) -> Range:
    return _add(region, x, _scaled(y, -1))


def _mul(region: Region, x: Range, y: Range) -> Range:
    for factor, other in ((_number(x), y), (_number(y), x)):
        if factor is not None:
            return _scaled(other, factor)
    x, y = flat(x, region), flat(y, region)
    ends = [_times(a, b) for a in x[:2] for b in y[:2]]
    return Range(min(ends), max(ends))


def _div(_region: Region, x: Range, y: Range) -> Range:
    divisor = _number(y)
    if not divisor:
        return x if _number(x) == 0 else ANY
    low, high = sorted([x.low / divisor, x.high / divisor])
    return Range(low, high, x.query / Fraction(divisor), x.key / Fraction(divisor))


def _less(region: Region, x: Range, y: Range) -> Range:
    x = flat(Range(x.low, x.high, x.query - y.query, x.key - y.key), region)
    return Range(float(x.high < y.low), float(x.low < y.high))


def _not(_region: Region, x: Range) -> Range:
    return Range(1 - x.high, 1 - x.low)


def _differ(region: Region, x: Range, y: Range) -> Range:
    return _maximum(region, _less(region, x, y), _less(region, y, x))


def _maximum(region: Region, x: Range, y: Range) -> Range:
    x, y = flat(x, region), flat(y, region)
    return Range(max(x.low, y.low), max(x.high, y.high))


def _minimum(region: Region, x: Range, y: Range) -> Range:
    return _scaled(_maximum(region, _scaled(x, -1), _scaled(y, -1)), -1)


def union(region: Region, *parts: Range) -> Range:
    ends = [flat(part, region) for part in parts]
    return Range(min(x.low for x in ends), max(x.high for x in ends))


def _where(region: Region, condition: Range, x: Range, y: Range) -> Range:
    return x if condition.low else union(region, x, y) if condition.high else y


_RULES: dict[str, Callable[..., Range]] = {
    "add": _add,
    "sub": _sub,
    "mul": _mul,
    "div": _div,
    "neg": lambda _, x: _scaled(x, -1),
    "abs": lambda r, x: _maximum(r, _maximum(r, x, _scaled(x, -1)), Range(0, 0)),
    "exp": lambda r, x: Range(0, 0 if flat(x, r).high < _VANISHES else math.inf),
    "less": _less,
    "greater": lambda r, x, y: _less(r, y, x),
    "less_equal": lambda r, x, y: _not(r, _less(r, y, x)),
    "greater_equal": lambda r, x, y: _not(r, _less(r, x, y)),
    "not_equal": _differ,
    "equal": lambda r, x, y: _not(r, _differ(r, x, y)),
    "not": _not,
    "and": _minimum,
    "or": _maximum,
    "minimum": _minimum,
    "maximum": _maximum,
    "where": _where,
}


def of_op(name: str, dtypes: tuple[np.dtype, np.dtype], region: Region, *operands: Range) -> Range:
    """`dtypes` are those of the first operand and of the result."""
    given, made = dtypes
    if name == "cast" and made.kind == "b":
        return _differ(region, operands[0], Range(0, 0))
    if name == "cast" and (made.kind == "f" or (given.kind != "f" and made.itemsize >= 4)):
        return operands[0]
    if name == "cast" and given.kind == "b":
        return operands[0]
    if made.kind == "b":
        name = name.removeprefix("bitwise_").replace("invert", "not")
    found = _RULES[name](region, *operands) if name in _RULES and made.kind != "u" else ANY
    return FLAG if made.kind == "b" and not 0 <= found.low <= found.high <= 1 else found
