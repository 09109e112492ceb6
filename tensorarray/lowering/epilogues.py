"""Applies a bias, an activation or a residual to a convolution's sums while they are in registers.

The convolution's loops are put off. If the first thing to be stored from its result is a formula
of each element, and nothing else needs that result, the loops store the formula instead. Otherwise
they are written where the convolution was.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import permutations
from typing import NamedTuple

import numpy as np

from ..base.memory import CACHE_LINE
from ..graph.ir import Value
from ..graph.ops.rules import with_dim
from ..loops.buffers import Scratch
from ..loops.builder import Builder
from ..loops.expressions import LIBRARY_COST, Buffer, Size, Term, as_term
from ..loops.indices import ceil, leaves, same, slope
from ..loops.nests import assign, copy
from ..loops.statements import Allocate, If, Statement, buffers_of, walk
from ..loops.tensors import AXES, Tensor, in_layout, packed
from ..loops.views import head, sliced, transpose
from .context import Context, Postponed
from .ownership import needing
from .time_tiles import TimeConvolution

TIME_LAST = (0, 2, 1)


class _Fused(NamedTuple):
    own: Postponed
    axes: Sequence[int]  # The formula's, in the order of the result's.
    load: Term  # What it reads of the result,
    skipped: Size  # and from which step.


def is_adjacent(x: Tensor, axis: int) -> bool:
    """Whether `x` lies in memory with no gaps along an axis."""
    if not x.is_view:
        return False
    return same(x.dims[axis], 1) or same((slope(x.term.args[0], AXES[axis]) or (0,))[0], 1)


def _rows(n: Builder, dtype: np.dtype, dims: Sequence[Size]) -> tuple[Tensor, Allocate]:
    """Return [batch, steps, channels] with each channel in a row, and what allocates it.

    A row takes an odd number of cache lines, so that the rows fall in different sets of the cache.
    """
    line, length = CACHE_LINE // dtype.itemsize, dims[1]
    is_short = isinstance(length, int) and length <= 4 * line
    pitch = length if is_short else n.size((ceil(length, line) | 1) * line)
    buffer, room = Scratch(depth=n.depth), n.named(with_dim(tuple(dims), 1, pitch))
    allocation = Allocate(buffer, tuple(map(as_term, (dtype.itemsize, *room))))
    return head(n, packed(buffer, dtype, room, TIME_LAST), length, 1), allocation


def postpone(n: Context, convolution: TimeConvolution, channels: int) -> Tensor:
    """Return a convolution's result, whose loops are written by `n.settle` at the latest."""
    patches = convolution.patches
    result, allocation = _rows(n, patches.dtype, (*patches.dims[:2], channels))
    place, around = list[Statement]([allocation]), n.scopes[-1].statements
    n.emit(If(as_term(True), place))
    n.postponed[result.buffer] = Postponed(convolution, result, place, len(around), n.origin)
    if n.is_hoisting or n.share:
        n.settle()
    return result


def _loads(term: Term, buffer: Buffer) -> set[Term]:
    """Return a formula's loads from a buffer. A guard, which may skip some, counts as one."""
    if buffer not in term.free:
        return set()
    inner = set[Term]().union(*(_loads(arg, buffer) for arg in term.args))
    return inner | {term} if term.data is buffer or term.op == "guard" else inner


def _fused(n: Context, own: Postponed, x: Tensor, axes: Sequence[int]) -> _Fused | None:
    """Match a formula of the result's elements, perhaps from some step on."""
    result, (batch, length, channels) = own.result, (x.dims[axis] for axis in axes)
    fits = same(batch, result.dims[0]) and same(channels, result.dims[2])
    if not fits or same(length, 1) != same(result.dims[1], 1):
        return None
    load, *others = _loads(transpose(n, x, axes).term, result.buffer) or [x.term]
    if others or load.data is not result.buffer:
        return None
    skipped = load.args[0] - result.term.args[0]
    return _Fused(own, axes, load, skipped) if leaves([skipped]).isdisjoint(AXES) else None


def _match(n: Context, x: Tensor, replaced: Collection[Value]) -> _Fused | None:
    """Find the costliest convolution that can store `x`."""
    if x.rank != len(TIME_LAST) or x.term.cost >= LIBRARY_COST:
        return None
    read = [own for buffer, own in n.postponed.items() if buffer in x.term.free]
    for own in sorted(read, key=lambda own: -np.prod(own.convolution.filter[:2])):
        result, since = own.result, walk(n.scopes[-1].statements[own.position :])
        if (
            result.dtype != x.dtype
            or any(value not in replaced for value in needing(n, result.buffer))
            or any(result.buffer in buffers_of(statement) for statement in since)
        ):
            continue
        for axes in permutations(range(x.rank)):
            if found := _fused(n, own, x, axes):
                return found
    return None


def _write(n: Context, fused: _Fused, target: Tensor, x: Tensor) -> None:
    """Both are [batch, steps, channels]."""
    own = n.postponed.pop(fused.own.result.buffer)
    own.place.clear()
    patches = sliced(n, own.convolution.patches, 1, fused.skipped, x.dims[1])
    origin, n.origin = n.origin, own.origin
    replace(own.convolution, patches=patches).write(n, target, x, fused.load)
    n.origin = origin


def assign_fused(n: Context, target: Tensor, x: Tensor, replaced: Collection[Value]) -> None:
    """As `assign`. The caller binds the values in `replaced` anew, so they need no old memory."""
    found = _match(n, x, replaced)
    if found and is_adjacent(target, found.axes[1]):
        return _write(n, found, *(transpose(n, each, found.axes) for each in (target, x)))
    return assign(n, target, x)


def in_rows(n: Context, x: Tensor) -> Tensor:
    """Store [batch, steps, channels] with time as the fastest axis."""
    result, allocation = _rows(n, x.dtype, x.dims)
    n.emit(allocation)
    assign_fused(n, in_layout(result, TIME_LAST), x, ())
    return result


def copy_fused(n: Context, x: Tensor) -> Tensor:
    """As `copy`, but a convolution that can store `x` does, with time as the fastest axis."""
    if not (found := _match(n, x, ())):
        return copy(n, x)
    result = in_rows(n, transpose(n, x, found.axes))
    return transpose(n, result, np.argsort(found.axes).tolist())


def is_running_sum(n: Context, value: Value, x: Tensor) -> bool:
    """Whether a value adds up layers, as a WaveNet's skip path does, and so is best stored now.

    As one formula, it would keep every layer's result until the last.
    """
    progress = n.open[-1]
    if not value.made_by("add") or x.term.free.isdisjoint(n.postponed):
        return False
    stop = progress.reads.get(value, [0])[0]
    between = progress.block.nodes[progress.position : stop]
    return sum(node.op.name == "conv" for node in between) > 1
