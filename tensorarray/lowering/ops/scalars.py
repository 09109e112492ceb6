"""Elementwise ops that take more than one instruction, on real elements."""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import reduce
from typing import TypeAlias

from ...loops import expressions as e
from ...loops.expressions import Scalar, Size, Term, as_term

Function: TypeAlias = Callable[..., Scalar]  # Of an element of each operand.


def instruction(name: str) -> Function:
    return lambda *operands: e.apply(name, *operands)


def routine(name: str) -> Function:
    return lambda *operands: e.routine(name, *operands)


def library(name: str) -> Function:
    return lambda *operands: e.library(name, *operands)


def rounding(name: str) -> Function:
    return lambda x: e.apply(name, x) if x.dtype.kind == "f" else x


def of_floats(test: Function, otherwise: bool) -> Function:
    return lambda x: test(x) if x.dtype.kind == "f" else otherwise


def erf(x: Term) -> Scalar:
    return e.routine("erf", x) if x.dtype.itemsize == 4 else e.library("erf", x)


def sign(x: Term) -> Scalar:
    zero = e.cast(0, x.dtype)
    rest = e.where(e.equal(x, 0), zero, x)
    return e.where(x > 0, e.cast(1, x.dtype), e.where(x < 0, e.cast(-1, x.dtype), rest))


def reciprocal(x: Term) -> Scalar:
    return 1 / x if x.dtype.kind in "fc" else e.divide(1, x)[0]


def fmod(x: Term, y: Term) -> Scalar:
    return e.library("fmod", x, y) if x.dtype.kind == "f" else e.divide(x, y)[1]


def _overshoots(rest: Size, y: Term) -> Scalar:
    return e.not_(e.equal(rest, 0)) & ((y < 0) ^ (rest < 0))


def mod(x: Term, y: Term) -> Scalar:
    if x.dtype.kind != "f":
        return x % y
    rest = fmod(x, y)
    rest = e.where(_overshoots(rest, y), rest + y, rest)
    return e.where(e.equal(rest, 0), e.apply("copysign", 0, y), rest)


def floor_div(x: Term, y: Term) -> Scalar:
    """For floats it goes by the exact remainder, so that 1 // 0.1 is 9."""
    if x.dtype.kind != "f":
        return x // y
    rest = fmod(x, y)
    ratio = (x - rest) / y
    ratio = e.where(_overshoots(rest, y), ratio - 1, ratio)
    whole = e.apply("floor", ratio)
    whole = e.where(ratio - whole > 0.5, whole + 1, whole)
    whole = e.where(e.equal(ratio, 0), e.apply("copysign", 0, x / y), whole)
    return e.where(e.equal(y, 0), x / y, whole)


def trunc_div(x: Term, y: Term) -> Scalar:
    return floor_div(as_term(x - fmod(x, y)), y) if x.dtype.kind == "f" else e.divide(x, y)[0]


def power(x: Term, y: Term) -> Scalar:
    exponent = e.number_of(y)
    if exponent in (1, 2, 3, 4):
        return reduce(operator.mul, [x] * int(exponent))
    if x.dtype.kind != "f":
        return e.routine("integer_power", x, y)
    if exponent in (0.5, -0.5):
        return e.apply("sqrt", x) if exponent > 0 else e.apply("div", 1, e.apply("sqrt", x))
    return 1 / x if exponent == -1 else e.library("pow", x, y)


def shift(name: str) -> Function:
    """A shift by the whole width or more leaves only the sign, and only to the right."""

    def function(x: Term, y: Term) -> Scalar:
        bits = 8 * x.dtype.itemsize
        keeps_sign = name == "shift_right" and x.dtype.kind == "i"
        emptied = x >> (bits - 1) if keeps_sign else e.cast(0, x.dtype)
        return e.where(e.below(y, bits), e.apply(name, x, y & (bits - 1)), emptied)

    return function
