"""Exact functions of a number of steps, such as a layer's output length for each input length.

Sums, multiples, rounded quotients, minima and comparisons of such a number all settle into a cycle
that gains the same amount at each turn. So a `Count` is a table up to the end of its first cycle,
and whatever is asked of it, such as its largest value, is answered for every length.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from typing import TypeAlias

import numpy as np

MAX_TABLE = 2**22  # Steps that a count may take to settle and to make one turn.
_MAX_VALUE = 2**40  # Keeps every product of a value and a unit within int64.


class Irregular(Exception):
    """The function has no cycle that gains one amount, or takes too long to reach it."""


@dataclass(frozen=True, eq=False)
class Count:
    """Its value at n is `table[n] / unit`. The table's last `period` items repeat, plus `gain`."""

    table: np.ndarray
    period: int
    gain: int
    unit: int = 1

    @property
    def start(self) -> int:
        """Where the cycle begins."""
        return len(self.table) - self.period

    @property
    def slope(self) -> Fraction:
        return Fraction(self.gain, self.period * self.unit)

    @property
    def final(self) -> int | None:
        """The whole number at which it stays from some point on, if there is one."""
        return int(self.table[-1]) if (self.period, self.gain, self.unit) == (1, 0, 1) else None

    @property
    def constant(self) -> int | None:
        return None if self.start else self.final

    @property
    def is_linear(self) -> bool:
        return len(self.table) == self.unit == 1

    @property
    def most(self) -> float:
        return math.inf if self.gain > 0 else int(self.table.max()) / self.unit

    @property
    def least(self) -> float:
        return -math.inf if self.gain < 0 else int(self.table.min()) / self.unit

    def numerators(self, n: np.ndarray, unit: int | None = None) -> np.ndarray:
        turns = np.maximum(n - self.start, 0) // self.period
        own = self.table[n - turns * self.period] + turns * self.gain
        return own * ((unit or self.unit) // self.unit)

    def at(self, n: int) -> int:
        return int(self.numerators(np.array(n))) // self.unit

    def _key(self) -> tuple[bytes, int, int, int]:
        return self.table.tobytes(), self.period, self.gain, self.unit

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Count) and self._key() == other._key()

    def __hash__(self) -> int:
        return hash((len(self.table), self.period, self.gain, int(self.table[-1])))

    def __add__(self, other: Term) -> Count:
        return _joined(np.add, self, as_count(other))

    def __sub__(self, other: Term) -> Count:
        return _joined(np.subtract, self, as_count(other))

    def __mul__(self, other: Term) -> Count:
        other = as_count(other)
        start, period = max(self.start, other.start), math.lcm(self.period, other.period)
        if max(self._reach(), 1) * max(other._reach(), 1) > _MAX_VALUE**1.5:
            raise Irregular
        unit = self.unit * other.unit
        return _tabulated(lambda n: self.numerators(n) * other.numerators(n), start, period, unit)

    def __floordiv__(self, divisor: int) -> Count:
        return (self * Fraction(1, divisor)).floor()

    def _reach(self) -> int:
        return int(np.abs(self.table).max()) + abs(self.gain)

    def floor(self) -> Count:
        period = self.period * (self.unit // math.gcd(self.gain, self.unit))
        return _tabulated(lambda n: self.numerators(n) // self.unit, self.start, period)

    def ceil(self) -> Count:
        return (self * -1).floor() * -1

    def is_below(self, other: Term) -> Count:
        """Return 1 where it is less than `other`, and 0 elsewhere."""
        gap = self - other
        return _tabulated(lambda n: gap.numerators(n) < 0, gap._last_crossing(), gap.period)

    def _last_crossing(self) -> int:
        """Return a place from which on its signs repeat with its period."""
        if not self.gain:
            return self.start
        behind = int((self.table[self.start :] * -np.sign(self.gain)).max())
        return self.start + max(behind // abs(self.gain) + 1, 0) * self.period

    def of(self, inner: Count) -> Count:
        """Return its value at each value of `inner`, a whole number. A negative one counts as 0."""
        inner = maximum(inner, 0) if inner.least < 0 else inner
        period = inner.period * (self.period // math.gcd(inner.gain, self.period))
        start = (inner - self.start)._last_crossing()
        return _tabulated(lambda n: self.numerators(inner.numerators(n)), start, period, self.unit)

    def least_ahead(self) -> Count:
        """Return the least value from each place on. It must not fall for ever."""

        def values(n: np.ndarray) -> np.ndarray:
            further = self.numerators(np.arange(len(n) + self.period))
            return np.minimum.accumulate(further[::-1])[::-1][: len(n)]

        return _tabulated(values, self.start, self.period, self.unit)

    def run_below(self) -> Count:
        """Return for each m how many of its first values are all below m. It must grow."""
        if self.gain <= 0 or self.unit != 1:
            raise Irregular
        start = max(int(self.table.max()) + self.gain + 1, 0)

        def values(m: np.ndarray) -> np.ndarray:
            enough = (self - len(m))._last_crossing() + self.period
            if enough > 4 * MAX_TABLE:
                raise Irregular
            return np.searchsorted(np.maximum.accumulate(self.numerators(np.arange(enough))), m)

        return _tabulated(values, start, self.gain)


Term: TypeAlias = Count | int | Fraction
STEPS = Count(np.zeros(1, np.int64), 1, 1)  # The number itself.


def as_count(x: Term) -> Count:
    if isinstance(x, Count):
        return x
    if max(abs(x.numerator), x.denominator) > _MAX_VALUE:
        raise Irregular
    return Count(np.array([x.numerator], np.int64), 1, 0, x.denominator)


def _tabulated(
    values_at: Callable[[np.ndarray], np.ndarray], start: int, period: int, unit: int = 1
) -> Count:
    """Return a function in its one normal form, given a start and a period that hold for it."""
    if start + period > MAX_TABLE:
        raise Irregular
    values = values_at(np.arange(start + 3 * period)).astype(np.int64)
    divisors = [k for k in range(1, math.isqrt(period) + 1) if period % k == 0]
    rises = np.diff(values[start : start + 2 * period])
    probes = start + np.array([0, rises.argmax(), rises.argmax() + 1, rises.argmin()])
    for cycle in (*divisors, *(period // k for k in reversed(divisors))):
        if np.ptp(values[probes + cycle] - values[probes]):  # Rules most out at little cost.
            continue
        gains = values[cycle:] - values[:-cycle]
        (uneven,) = np.nonzero(gains != gains[-1])
        if not len(uneven) or uneven[-1] < start:
            table = values[: (uneven[-1] + 1 if len(uneven) else 0) + cycle]
            common = math.gcd(unit, int(gains[-1]), int(np.gcd.reduce(table))) if unit > 1 else 1
            if unit > _MAX_VALUE:
                break
            return Count(table // common, cycle, int(gains[-1]) // common, unit // common)
    raise Irregular


def _joined(function: Callable[..., np.ndarray], *counts: Count) -> Count:
    unit, period = math.lcm(*(x.unit for x in counts)), math.lcm(*(x.period for x in counts))
    start = max(x.start for x in counts)
    return _tabulated(
        lambda n: function(*(x.numerators(n, unit) for x in counts)), start, period, unit
    )


def choose(condition: Count, then: Term, otherwise: Term) -> Count:
    return _joined(np.where, condition, as_count(then), as_count(otherwise))


def minimum(first: Count, *others: Term) -> Count:
    for other in map(as_count, others):
        first = first if first == other else choose(first.is_below(other), first, other)
    return first


def maximum(first: Count, other: Term) -> Count:
    return choose(first.is_below(other), other, first)


def differ(first: Count, other: Term) -> Count:
    return first.is_below(other) + as_count(other).is_below(first)


def from_nothing(count: Count) -> Count:
    """Return `count`, but at most 0 before any step has come."""
    return count if count.at(0) <= 0 else choose(STEPS.is_below(1), 0, count)
