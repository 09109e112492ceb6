"""The arithmetic of a cell's gates, arranged so that the next step waits less for it.

In float32 a sigmoid or a tanh is a ratio of short polynomials, so a product of two needs only one
division. Each is within 4 units in the last place, and right for NaN and infinities.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from typing import TypeAlias

from ..base.dtypes import FLOAT32, INT32
from ..loops import expressions as e
from ..loops.builder import Builder
from ..loops.expressions import Operand, Scalar, Term, Variable, as_term

Ratio: TypeAlias = tuple[Scalar, Scalar]

_LN2 = math.log(2)
_LN2_HIGH = 0.693359375  # Few bits, so that its multiples are exact.
_ROUNDER = 1.5 * 2**23 + 127  # Adding it leaves no fraction, and an exponent in the low bits.
_SATURATED = 20.0  # exp(-20) is lost beside 1.


def _fma(x: Operand, y: Operand, z: Operand) -> Scalar:
    return e.apply("fma", x, y, z)


def _nearest_power(x: Scalar, factor: float) -> tuple[Scalar, Term]:
    """Return the integer n that is nearest to `x * factor`, and 2**n."""
    shifted = _fma(x, factor, _ROUNDER)
    return e.apply("sub", shifted, _ROUNDER), e.bitcast(e.bitcast(shifted, INT32) << 23, FLOAT32)


def _sigmoid(x: Term) -> Ratio:
    """exp(-x) = 2**n * exp(-rest), and Padé's form of that is (even - odd) / (even + odd)."""
    x = as_term(e.where(x < -128 * _LN2, -128 * _LN2, x))  # There 2**n is infinite. NaN stays.
    x = as_term(e.where(x > _SATURATED, _SATURATED, x))
    n, power = _nearest_power(x, -1 / _LN2)
    rest = _fma(n, _LN2 - _LN2_HIGH, _fma(n, _LN2_HIGH, x))
    square = rest * rest
    even, slope = _fma(square, 1 / 10, 1), _fma(square, 1 / 120, 1 / 2)
    above = _fma(rest, slope, even)
    return above, _fma(power, _fma(-rest, slope, even), above)


def _tanh(x: Term) -> Ratio:
    """exp(-2|x|) = 2**n * exp(-2 * rest), and Padé's form of that is gap / (gap + 2 * odd)."""
    size = as_term(abs(x))
    size = as_term(e.where(size > _SATURATED / 2, _SATURATED / 2, size))
    n, power = _nearest_power(size, -2 / _LN2)
    rest = _fma(n, _LN2 / 2, size)
    square = rest * rest
    odd = _fma(e.apply("mul", rest, 1 / 15), square, rest)
    gap = _fma(square, _fma(rest, -1 / 15, 2 / 5), 1 - rest)
    above, below = (_fma(_fma(power, half, 0.5), gap, odd) for half in (-0.5, 0.5))
    return e.apply("copysign", above, x), below


_RATIOS = {"sigmoid": _sigmoid, "tanh": _tanh}


def _is_arithmetic(term: Term, sums: Collection[Variable]) -> bool:
    """Whether it is an instruction that waits for the sums. A polynomial holds its own operands."""
    return term.op not in ("var", "poly") and not term.free.isdisjoint(sums)


def shortened(terms: Sequence[Term], sums: Collection[Variable]) -> list[Term]:
    """Return terms that differ only in rounding, with fewer instructions after the sums."""
    done, ratios = dict[Term, Term](), dict[Term, Ratio]()

    def divided(above: Scalar, below: Scalar) -> Term:
        ratios[result := as_term(e.apply("div", above, below))] = above, below
        return result

    def added(x: Term, y: Term) -> Scalar:
        late, other = sorted((x, y), key=lambda z: (z.free.isdisjoint(sums), -z.cost))
        if late.op == "add" and other.free.isdisjoint(sums) and late.args[0] in sums:
            if late.args[1].free.isdisjoint(sums):  # The biases are added up meanwhile.
                return late.args[0] + (late.args[1] + other)
        for product, rest in ((late, other), (other, late)):
            if product.op == "mul" and _is_arithmetic(product, sums):
                return _fma(product.args[0], product.args[1], rest)
        return late + other

    def rebuilt(term: Term) -> Scalar:
        args = tuple(map(visit, term.args))
        if term.op == "routine" and term.dtype == FLOAT32 and term.data in _RATIOS:
            return divided(*_RATIOS[str(term.data)](*args))
        if term.op == "mul" and all(x in ratios for x in args):
            (a, b), (c, d) = (ratios[x] for x in args)
            return divided(a * c, b * d)  # If that overflows, the result is not a normal number.
        if term.op == "add" and term.dtype.kind == "f":
            return added(*args)
        return e.make(term.op, term.dtype, args, term.data)

    def visit(term: Term) -> Term:
        if term not in done:
            done[term] = as_term(rebuilt(term)) if _is_arithmetic(term, sums) else term
        return done[term]

    return list(map(visit, terms))


def interleaved(n: Builder, terms: Sequence[Term], sums: Collection[Variable]) -> list[Term]:
    """Compute terms level by level, since a CPU looks too short a way ahead to overlap them."""
    levels: dict[Term, int] = {}

    def level(term: Term) -> int:
        if term not in levels and _is_arithmetic(term, sums):
            levels[term] = 1 + max(map(level, term.args))
        return levels.get(term, 0)

    for term in terms:
        level(term)
    named: dict[Term, Term] = {}
    for term in sorted(levels, key=levels.__getitem__):
        args = tuple(named.get(x, x) for x in term.args)
        own = e.make(term.op, term.dtype, args, term.data)
        # A test stays with its choice, which lets the two become one instruction.
        named[term] = own if term.dtype.kind == "b" else as_term(n.let(own))
    return [named.get(term, term) for term in terms]
