"""The vector loops that combine a tensor's elements along some axes."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple

import numpy as np

from ..base.dtypes import FLOAT32, FLOAT64
from ..runtime.reductions import extreme
from . import expressions as e
from .builder import Builder, Detail, FaultKind
from .expressions import Scalar, Size, Term, as_term
from .indices import count_of, same
from .nests import Position, at_position, each, in_vectors, merged, narrowed, vector_width, work_of
from .templates import once
from .tensors import AXES, Tensor, astype, own_index, widened
from .vectors import across, active, lanes

SHORT_SUM = 1024  # A float32 running sum this long is off by at most about 1e-5 of its value.
_SHORTEST_VECTOR = 4  # Along a shorter axis, combining the lanes costs more than they save.


class Cut(NamedTuple):
    """A loop in `blocks`. Each is `part` long, but the last may be shorter."""

    length: Size
    blocks: Size
    part: Size


def cut(n: Builder, lengths: Sequence[Size], most: Size | None) -> list[Cut]:
    """Cut nested loops into blocks of at most this many steps, equal ones if there are such."""
    cuts = []
    for length in reversed(lengths):
        if most is None or same(length, 0):
            cuts.append(Cut(length, 1, length))
            continue
        if isinstance(length, int) and isinstance(most, int):
            least = -(-length // most)
            count = next((k for k in range(least, 2 * least) if length % k == 0), least)
            cuts.append(Cut(length, count, -(-length // count)))
        else:
            blocks = e.maximum(e.divide(length + most - 1, most)[0], 1)
            cuts.append(Cut(length, n.size(blocks), most))
        most = n.size(e.maximum(e.divide(most, length)[0], 1))
    return cuts[::-1]


def is_whole(cuts: Sequence[Cut]) -> bool:
    return all(same(x.blocks, 1) for x in cuts)


@contextmanager
def in_blocks(n: Builder, cuts: Sequence[Cut]) -> Iterator[tuple[list[Size], list[Size]]]:
    """Loop over the blocks, and yield where one starts in each loop, and its lengths."""
    with n.grid([x.blocks for x in cuts]) as numbers:
        starts = [n.size(k * x.part) for k, x in zip(numbers, cuts)]
        lengths = [
            part if same(blocks * part, length) else n.size(e.minimum(part, length - at))
            for (length, blocks, part), at in zip(cuts, starts)
        ]
        yield starts, lengths


def identity(op: str, dtype: np.dtype) -> Term:
    """Return the identity element of add, mul, minimum or maximum."""
    if op in ("add", "mul"):
        return e.constant(int(op == "mul"), dtype)
    return e.constant(extreme(dtype, 1 if op == "minimum" else -1), dtype)


def fold(
    n: Builder, op: str, x: Tensor, axes: Sequence[int], *, is_product: bool = False
) -> Tensor:
    """Combine along `axes` by add, mul, minimum or maximum, and drop those axes.

    A long float32 sum is taken in float64. That of a matrix product is taken in float32, a block
    at a time, which is faster.
    """
    kept = [axis for axis in range(x.rank) if axis not in axes]
    order = [axis for axis in x.order if not same(x.dims[axis], 1)]
    layout = [kept.index(axis) for axis in x.order if axis in kept]
    result = n.new(x.dtype, [x.dims[axis] for axis in kept], layout)
    x, length = widened(x), count_of(x.dims[axis] for axis in axes)
    is_short = isinstance(length, int) and length <= SHORT_SUM
    if op == "add" and x.dtype.kind in "fc" and not is_product and not is_short:
        x = astype(x, np.result_type(x.dtype, FLOAT64))
    place, key = result[[own_index(x.dims)[k] for k in kept]], (op, tuple(axes), tuple(order))
    once(n, partial(_fold, n, *key), key, [place, x.term, *x.dims])
    return result


def _fold(
    n: Builder, op: str, axes: Sequence[int], order: Sequence[int], terms: Sequence[Scalar]
) -> None:
    x, dtype = Tensor(tuple(terms[2:]), as_term(terms[1])), as_term(terms[0]).dtype
    terms, outer = merged(terms[:2], [(AXES[k], x.dims[k]) for k in order if k not in axes])
    (place, value), inner = merged(terms, [(AXES[k], x.dims[k]) for k in order if k in axes])
    width, start = vector_width(n, x.term), identity(op, x.dtype)
    last = inner[-1][1] if inner else 1
    # Vectors run along whichever axis is fastest in memory, be it combined or kept.
    is_along = bool(inner) and order[-1] in axes and x.dtype.kind != "c"
    is_along = is_along and not (outer and isinstance(last, int) and last < _SHORTEST_VECTOR)
    inner_width = narrowed(width, last) if is_along else 1

    def step(total: Term, position: Position, first: Size, at: Size, own: Term | None) -> None:
        item = at_position(value, position | {inner[-1][0]: first + at} if inner else position)
        item = as_term(e.where(active(own), item, start)) if own else item
        if op == "add" and item.op == "mul" and item.dtype.kind == "f":
            n.set(total, e.apply("fma", *item.args, total))
        else:
            n.set(total, e.apply(op, total, item))

    def running(
        position: Position, own: Term | None, starts: list[Size], lengths: list[Size]
    ) -> Term:
        total = n.variable(start, own)
        with n.grid(lengths[:-1]) as index:
            position = position | {axis: k + at for (axis, _), k, at in zip(inner, starts, index)}
            first, length = (starts[-1], lengths[-1]) if inner else (0, 1)
            if index and not outer:  # What broadcasts may be far larger than memory.
                n.poll(length)
            in_vectors(n, length, inner_width, partial(step, total, position, first))
        return total

    def body(position: Position, own: Term | None) -> None:
        own = lanes(inner_width) if inner_width > 1 else own
        drifts = op == "add" and x.dtype in (FLOAT32, np.complex64)
        cuts = cut(n, [length for _, length in inner], SHORT_SUM * inner_width if drifts else None)
        total = None if is_whole(cuts) else n.variable(start, own)
        with in_blocks(n, cuts) as block:
            part = running(position, own, *block)
            if total is not None:
                n.set(total, total + part)
        total = total or part
        total = across(op, total) if inner_width > 1 else total
        n.store(at_position(place, position), e.cast(total, dtype))

    each(n, outer, work_of(n, x.count, x.term), 1 if is_along else width, body)


def fold_all(n: Builder, op: str, x: Tensor) -> Term:
    return fold(n, op, x, range(x.rank))[()] if x.rank else x.term


def check_all(n: Builder, x: Tensor, kind: FaultKind, template: str, *details: Detail) -> None:
    n.check(fold_all(n, "minimum", x), kind, template, *details)
