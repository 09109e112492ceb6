"""Sizes that are known only at run time, as formulas of a model's free dims."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial, reduce
from typing import NamedTuple, TypeAlias, TypeVar

from . import polynomials
from .polynomials import Monomials, Polynomial

T = TypeVar("T")


class Axis(NamedTuple):
    """One free axis of one of a model's inputs."""

    input: str
    position: int

    @property
    def sort_key(self) -> str:
        return f"{self.input}.{self.position}"


@dataclass(frozen=True)
class Floor:
    """A quotient, rounded down. The dividend is never negative."""

    dividend: Symbol
    divisor: int

    @cached_property
    def sort_key(self) -> str:
        text = str(self.dividend)
        return f"{f'({text})' if len(self.dividend.monomials) > 1 else text} // {self.divisor}"


@dataclass(frozen=True)
class Positive:
    """A formula, or 0 where that is negative."""

    formula: Symbol

    @cached_property
    def sort_key(self) -> str:
        return f"max({self.formula}, 0)"


Atom: TypeAlias = Axis | Floor | Positive  # None of them is ever negative.


@dataclass(frozen=True)
class Symbol:
    """A polynomial that is not a constant. `+`, `-`, `*` and `//` work, and may give an int."""

    monomials: Monomials[Atom]

    @staticmethod
    def of(atom: Atom) -> Symbol:
        return Symbol((((atom,), 1),))

    @property
    def axis(self) -> Axis | None:
        """The axis whose length it is, if it is no more than that."""
        atom, constant = _shifted_atom(self)
        return atom if isinstance(atom, Axis) and not constant else None

    @property
    def is_product(self) -> bool:
        """Whether it only multiplies axes and a number."""
        (atoms, _), *others = self.monomials
        return not others and all(isinstance(atom, Axis) for atom in atoms)

    def axes(self) -> Iterator[Axis]:
        for atom in (atom for atoms, _ in self.monomials for atom in atoms):
            if isinstance(atom, Axis):
                yield atom
            else:
                yield from (atom.dividend if isinstance(atom, Floor) else atom.formula).axes()

    def evaluate(self, measure: Callable[[Axis | int], T], apply: Callable[[str, T, T], T]) -> T:
        """Compute it in other terms. `apply` is given add, sub, mul, floor_div or maximum."""

        def value(atom: Atom | int) -> T:
            if isinstance(atom, Floor):
                return apply(
                    "floor_div", atom.dividend.evaluate(measure, apply), measure(atom.divisor)
                )
            if isinstance(atom, Positive):
                return apply("maximum", atom.formula.evaluate(measure, apply), measure(0))
            return measure(atom)

        total = measure(0)
        for factors, sign in self._signed():
            term = reduce(partial(apply, "mul"), map(value, factors))
            total = apply("add" if sign > 0 else "sub", total, term)
        return total

    def _signed(self) -> Iterator[tuple[tuple[Atom | int, ...], int]]:
        """Yield each monomial's factors and sign as a person would write them, the number last."""
        for atoms, factor in sorted(self.monomials, key=lambda item: (item[1] < 0, not item[0])):
            yield atoms if atoms and abs(factor) == 1 else (abs(factor), *atoms), factor

    def __str__(self) -> str:
        def text(factor: Atom | int, is_alone: bool) -> str:
            if isinstance(factor, int):
                return str(factor)
            return (
                factor.sort_key
                if is_alone or not isinstance(factor, Floor)
                else f"({factor.sort_key})"
            )

        return " ".join(
            ("+ " if sign > 0 else "- ")
            + "*".join(text(x, len(factors) == 1 and sign > 0) for x in factors)
            for factors, sign in self._signed()
        ).removeprefix("+ ")

    def __add__(self, other: Formula) -> Formula:
        polynomials.add_into(total := _expanded(self), _expanded(other))
        return _collected(total)

    def __mul__(self, other: Formula) -> Formula:
        return _collected(polynomials.multiplied(_expanded(self), _expanded(other)))

    def __sub__(self, other: Formula) -> Formula:
        return self + other * -1

    def __rsub__(self, other: int) -> Formula:
        return self * -1 + other

    __radd__, __rmul__ = __add__, __mul__

    def __floordiv__(self, divisor: int) -> Formula:
        """The divisor must be above 0."""
        whole, rest = polynomials.divided(_expanded(self), divisor)
        if not any(rest):  # Only a constant is left, which is below the divisor.
            return _collected(whole)
        common = math.gcd(divisor, *(factor for atoms, factor in rest.items() if atoms))
        dividend = _collected({atoms: factor // common for atoms, factor in rest.items()})
        assert isinstance(dividend, Symbol)
        inner, constant = _shifted_atom(dividend)
        divisor //= common
        if isinstance(inner, Floor):  # Two strides in a row are one.
            dividend = inner.dividend + constant * inner.divisor
            return _collected(whole) + dividend // (inner.divisor * divisor)
        return _collected(whole) + Symbol.of(Floor(dividend, divisor))


Formula: TypeAlias = int | Symbol


def _expanded(x: Formula) -> Polynomial[Atom]:
    return dict(x.monomials) if isinstance(x, Symbol) else {(): x} if x else {}


def _collected(x: Polynomial[Atom]) -> Formula:
    monomials = polynomials.in_order(x)
    return Symbol(monomials) if any(atoms for atoms, _ in monomials) else x.get((), 0)


def _shifted_atom(x: Symbol) -> tuple[Atom | None, int]:
    """Return the atom and the constant whose sum `x` is, if it is no more than that."""
    parts = _expanded(x)
    constant, (atoms, factor) = parts.pop((), 0), parts.popitem()
    return atoms[0] if not parts and factor == 1 and len(atoms) == 1 else None, constant


def is_size(x: Formula) -> bool:
    """Whether `x` is sure not to be negative."""
    return all(factor > 0 for factor in _expanded(x).values())


def positive(x: Formula) -> Formula:
    """Return the larger of `x` and 0."""
    if is_size(x) or is_size(0 - x):
        return x if is_size(x) else 0
    assert isinstance(x, Symbol)
    atom, constant = _shifted_atom(x)
    if isinstance(atom, Positive):  # Trimming twice is trimming once by the sum.
        return positive(atom.formula + constant)
    if isinstance(atom, Floor):
        return positive(atom.dividend + constant * atom.divisor) // atom.divisor
    return Symbol.of(Positive(x))


def exact_quotient(x: Formula, y: Formula) -> Formula | None:
    quotient = polynomials.exact_quotient(_expanded(x), _expanded(y))
    return None if quotient is None else _collected(quotient)
