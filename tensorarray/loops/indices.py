"""How an index depends on the variables in it, and putting other values in their place."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from functools import reduce
from typing import TypeAlias

from ..base.dtypes import INT64
from ..base.limits import MAX_DIM
from ..base.polynomials import Polynomial, add_into
from . import expressions as e
from .expressions import Leaf, Scalar, Size, Term, as_term, collected, expanded

Visit: TypeAlias = Callable[[Term], Scalar]
_USUAL_DIM = 17  # Any number serves that is more than the few channels of an image or a sound.


def same(a: Size, b: Size) -> bool:
    """Whether two sizes are sure to be equal."""
    return a is b or (isinstance(a, int) and a == b)


def count_of(dims: Iterable[Size]) -> Size:
    total: Size = 1
    for dim in dims:
        total = total * dim
    return total


def ceil(a: Size, b: Size) -> Size:
    return (a + b - 1) // b


@e.remembered
def slope(x: Size, atom: Term) -> tuple[Size, Size] | None:
    """Return (a, b) with `x = a * atom + b`, or None if `x` is not linear in `atom`."""
    steep: Polynomial[Term] = {}
    flat: Polynomial[Term] = {}
    for monomial, factor in expanded(x).items():
        others = tuple([other for other in monomial if other is not atom])
        if len(monomial) - len(others) > 1 or any(_holds(other, atom) for other in others):
            return None
        (steep if len(others) < len(monomial) else flat)[others] = factor
    return collected(steep), collected(flat)


def _holds(x: Term, atom: Term) -> bool:
    return x.lanes is not None if atom.op == "lanes" else atom in x.free


def split_off(index: Size, is_fixed: Callable[[Term], bool]) -> tuple[Size, Size, int]:
    """Return the part of an index whose atoms are all fixed, the rest, and the rest's constant."""
    moving = expanded(index)
    fixed = {m: moving.pop(m) for m in list(moving) if m and all(map(is_fixed, m))}
    return collected(fixed), collected(moving), moving.get((), 0)


def estimate(x: Size) -> int:
    """Return a size's likely magnitude, to choose among layouts."""
    return sum(abs(factor) * _USUAL_DIM ** len(atoms) for atoms, factor in expanded(x).items())


def as_data(x: Scalar) -> Scalar:
    """Return the result of a model's own arithmetic, which may wrap round as an index never does.

    Unless it is too small for that, it is hidden from the rules that simplify sizes.
    """
    if not isinstance(x, Term) or x.op != "poly":
        return x
    largest = sum(abs(factor) * MAX_DIM ** len(atoms) for atoms, factor in x.monomials)
    return x if largest < 2**63 else e.make("bitcast", INT64, (x,))


def leaves(terms: Iterable[Scalar]) -> frozenset[Leaf]:
    return frozenset[Leaf]().union(*(x.free for x in terms if isinstance(x, Term)))


@e.remembered
def _with_atoms(polynomial: Term, *new: Size) -> Size:
    values = dict(zip(polynomial.args, new))
    total: Polynomial[Term] = {}
    for atoms, factor in polynomial.monomials:
        product = reduce(e.multiply_sizes, [values[x] for x in atoms]) if atoms else 1
        add_into(total, expanded(product), factor)
    return collected(total)


def substitute(
    x: Scalar,
    values: Mapping[e.Variable, Scalar],
    on_load: Callable[[Term, Visit], Scalar] | None = None,
) -> Scalar:
    """Return `x` with some variables replaced. `on_load(load, visit)` makes each load anew."""
    done: dict[Term, Scalar] = dict(values.items())

    def visit(term: Term) -> Scalar:
        found = done.get(term)
        if found is None:
            is_kept = not term.free if on_load else term.free.isdisjoint(values)
            found = done[term] = term if is_kept or term.op == "var" else rebuilt(term)
        return found

    def rebuilt(term: Term) -> Scalar:
        if term.op == "poly":
            return _with_atoms(term, *map(visit, term.args))
        if term.op == "load" and on_load:
            return on_load(term, visit)
        args = tuple([as_term(visit(arg)) for arg in term.args])
        if term.op in ("where", "guard"):
            return e.where(args[0], args[1], args[2], term.op)
        if term.op in e.FOLDS:
            return e.apply(term.op, *args)
        return e.make(term.op, term.dtype, args, term.data)

    return e.plain(visit(x)) if isinstance(x, Term) else x
