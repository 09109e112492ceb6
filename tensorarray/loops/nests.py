"""The vector loops that store a tensor, and when to store one."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeAlias

from . import expressions as e
from .builder import Builder
from .expressions import LIBRARY_COST, Scalar, Size, Term, Variable, as_term
from .indices import ceil, count_of, leaves, same, substitute
from .statements import Statement
from .templates import once
from .tensors import AXES, Tensor
from .vectors import lanes

Loop: TypeAlias = tuple[Variable, Size]  # One of AXES, and its length.
Position: TypeAlias = dict[Variable, Size]  # A value for some of AXES.

_VECTORS_IN_A_TASK = 8  # Fewer do not pay for finding the task's place.
_INLINE_COST = 8  # A lone element that is cheaper than this is not worth a function.
_CHEAP_COST = 2  # A load and one instruction: no dearer than reading a stored copy.


def merged(terms: Sequence[Scalar], loops: Sequence[Loop]) -> tuple[list[Scalar], list[Loop]]:
    """Join neighbouring loops through which all the terms step evenly."""
    terms, kept = list(terms), list[Loop]()
    for axis, length in loops:
        if same(length, 1):
            continue
        if kept:
            outer, count = kept[-1]
            joined = [substitute(x, {outer: 0}) for x in terms]
            back = {axis: outer * length + axis}
            if all(same(substitute(new, back), old) for new, old in zip(joined, terms)):
                terms, kept[-1] = joined, (axis, count * length)
                continue
        kept.append((axis, length))
    return terms, kept


def at_position(x: Scalar, position: Position) -> Term:
    return as_term(substitute(x, position))


def vector_width(n: Builder, term: Term) -> int:
    """Return how many elements one vector takes. Narrow ones are computed on in 32 bits."""
    if term.cost >= LIBRARY_COST:
        return 1
    return n.target.vector_bytes // max(min(term.dtype.itemsize, 8), 4)


def narrowed(width: int, length: Size) -> int:
    """Return the least vector width that covers a short loop."""
    while isinstance(length, int) and width >= 2 * max(length, 1):
        width //= 2
    return width


def work_of(n: Builder, count: Size, term: Term) -> Size:
    """Return the cycles to compute and store this many elements, at two instructions a cycle."""
    cycles = 40 if term.cost >= LIBRARY_COST else (2 + term.cost / 2) / vector_width(n, term)
    return count * math.ceil(cycles * 64) // 64


def in_vectors(
    n: Builder, length: Size, width: int, body: Callable[[Size, Term | None], None]
) -> None:
    """Call `body(index, lanes)` to cover `length`. `lanes` is None for single elements."""
    if width == 1:
        with n.range(length) as at:
            return body(at, None)
    whole = length // width * width
    if n.target.has_masks and not same(whole, length):
        with n.range(length, 0, width) as at:
            return body(at + (tail := lanes(width, length - at)), tail)
    whole = n.size(whole)
    if not same(whole, 0):
        with n.range(whole, 0, width) as at:
            body(at + lanes(width), lanes(width))
    if not same(whole, length):
        with n.when(whole < length):
            body(whole + (tail := lanes(width, length - whole)), tail)
    return None


def unravel(n: Builder, number: Size, lengths: Sequence[Size]) -> list[Size]:
    index = []
    for length in reversed(lengths[1:]):
        number, rest = map(n.size, e.divide(number, length))
        index.append(rest)
    return [number, *reversed(index)][: len(lengths)]


def each(
    n: Builder,
    loops: Sequence[Loop],
    work: Size,
    width: int,
    body: Callable[[Position, Term | None], None],
) -> None:
    """Call `body(position, lanes)` for independent elements, in vectors along the last loop."""
    axes, lengths = [axis for axis, _ in loops], [length for _, length in loops]
    if not loops:
        with n.nest(work):
            return body({}, None)
    *outer, last = lengths
    width, shared, block = narrowed(width, last), 0, None
    if n.may_share(work):
        # A task is a row, or several where rows are short, or a block of a lone row.
        is_short = isinstance(last, int) and last < _VECTORS_IN_A_TASK * width
        shared = len(outer) - (len(outer) > 1 and is_short)
        block = None if outer else 2 * _VECTORS_IN_A_TASK * width
    with n.nest(work, ceil(last, block) if block else count_of(outer[:shared])) as task:
        index, start = unravel(n, task, outer[:shared]), task * block if block else 0
        last = n.size(e.minimum(last - start, block)) if block else last
        with n.grid(outer[shared:]) as rest:
            return in_vectors(
                n,
                last,
                width,
                lambda at, own: body(dict(zip(axes, [*index, *rest, start + at])), own),
            )


def assign(n: Builder, target: Tensor, x: Tensor) -> None:
    """Store `x` into a view of the same dims."""
    if same(target.count, 0):
        return
    if same(target.count, 1) and x.term.cost < _INLINE_COST:
        n.store(target[[0] * x.rank], x[[0] * x.rank])
    else:
        once(
            n, partial(_assign, n, target.order), target.order, [target.term, x.term, *target.dims]
        )


def _assign(n: Builder, order: Sequence[int], terms: Sequence[Scalar]) -> None:
    place, value, dims = as_term(terms[0]), as_term(terms[1]), terms[2:]
    pair, loops = merged([place, value], [(AXES[k], dims[k]) for k in order])

    def body(position: Position, _lanes: Term | None) -> None:
        n.store(*(at_position(x, position) for x in pair))

    each(n, loops, work_of(n, count_of(dims), value), vector_width(n, value), body)


def copy(n: Builder, x: Tensor, order: Sequence[int] | None = None) -> Tensor:
    result = n.new(x.dtype, x.dims, x.order if order is None else order)
    assign(n, result, x)
    return result


def stored(n: Builder, x: Tensor) -> Tensor:
    return x if x.is_view else copy(n, x)


def cheap(n: Builder, x: Tensor) -> Tensor:
    """Return `x` in a form whose elements may be read many times."""
    return x if x.term.cost <= _CHEAP_COST else copy(n, x)


def contiguous(n: Builder, x: Tensor) -> Tensor:
    return copy(n, x, range(x.rank)) if x.start() is None else x


def is_invariant(n: Builder, x: Tensor) -> bool:
    """Whether `x` is the same at every call, or at every step of the open loop."""
    return _earliest(n, x) is not None


def _earliest(n: Builder, x: Tensor) -> tuple[list[Statement], int] | None:
    depth = max((leaf.depth for leaf in leaves([x.term, *x.dims])), default=-1)
    if depth < 0:
        return n.preparation, -1
    before = n.scopes[-1].before
    return (before, n.depth - 1) if before is not None and depth < n.depth else None


def early(n: Builder, x: Tensor) -> Tensor:
    """Store `x` in C order: as the model is opened, or ahead of the loop, if it is invariant.

    It must be safe to read there, so its indices must not come from data.
    """
    if (place := _earliest(n, x)) is None:
        return copy(n, x, range(x.rank))
    key = (x.term, x.dims, id(place[0]))
    if key not in n.stored_early:
        with n.ahead(*place):
            n.stored_early[key] = copy(n, x, range(x.rank))
    return n.stored_early[key]
