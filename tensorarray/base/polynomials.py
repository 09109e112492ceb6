"""Integer polynomials: the algebra of sizes, for a graph's dims and for a loop's indices alike.

A polynomial maps each monomial to its factor. A monomial is a tuple of atoms in the order of their
`sort_key`, and the empty one holds the constant. What an atom stands for is its user's matter.
"""

from __future__ import annotations

from collections.abc import Mapping
from operator import attrgetter
from typing import Protocol, TypeAlias, TypeVar


class Atom(Protocol):
    @property
    def sort_key(self) -> int | str: ...


A = TypeVar("A", bound=Atom)
Polynomial: TypeAlias = dict[tuple[A, ...], int]
Monomials: TypeAlias = tuple[tuple[tuple[A, ...], int], ...]  # A polynomial in its one order.
_SORT_KEY = attrgetter("sort_key")


def _place(item: tuple[tuple[A, ...], int]) -> list[int | str]:
    return [atom.sort_key for atom in item[0]]


def in_order(x: Mapping[tuple[A, ...], int]) -> Monomials[A]:
    """Return the normal form, in which equal polynomials are equal tuples."""
    return tuple(sorted([item for item in x.items() if item[1]], key=_place))


def add_into(total: Polynomial[A], x: Mapping[tuple[A, ...], int], times: int = 1) -> None:
    for monomial, factor in x.items():
        total[monomial] = total.get(monomial, 0) + times * factor


def multiplied(x: Polynomial[A], y: Polynomial[A]) -> Polynomial[A]:
    total: Polynomial[A] = {}
    for first, a in x.items():
        for second, b in y.items():
            monomial = tuple(sorted(first + second, key=_SORT_KEY))
            total[monomial] = total.get(monomial, 0) + a * b
    return total


def _leading(x: Polynomial[A]) -> tuple[tuple[A, ...], int]:
    return max(x.items(), key=lambda item: (len(item[0]), _place(item)))


def exact_quotient(x: Polynomial[A], y: Polynomial[A]) -> Polynomial[A] | None:
    """Return `x / y` by long division, or None if that leaves a remainder."""
    if not y:
        return None
    (atoms, divisor), quotient = _leading(y), {}
    while x:
        monomial, factor = _leading(x)
        rest = list(monomial)
        for atom in atoms:
            if atom not in rest:
                return None
            rest.remove(atom)
        if factor % divisor:
            return None
        quotient[tuple(rest)] = factor // divisor
        add_into(x := dict(x), multiplied(y, {tuple(rest): factor // divisor}), -1)
        x = {key: left for key, left in x.items() if left}
    return quotient


def divided(x: Polynomial[A], divisor: int) -> tuple[Polynomial[A], Polynomial[A]]:
    """Return (q, r) with `x = q * divisor + r`, where r's factors are from 0 up to the divisor."""
    pairs = {monomial: divmod(factor, divisor) for monomial, factor in x.items()}
    whole, rest = ({m: pair[k] for m, pair in pairs.items() if pair[k]} for k in (0, 1))
    return whole, rest
