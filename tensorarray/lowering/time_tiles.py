"""One-dimensional convolutions of few channels, with vectors along time.

A tile is a few vectors of steps for each of a few output channels, in registers. Each weight is
broadcast, so no lane is idle however few the channels are.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ..base.dtypes import INT64
from ..loops import expressions as e
from ..loops.buffers import Scratch
from ..loops.builder import Builder
from ..loops.expressions import Scalar, Size, Term, as_term
from ..loops.folds import SHORT_SUM
from ..loops.indices import Visit, ceil, same, substitute
from ..loops.nests import at_position, early, narrowed, unravel
from ..loops.templates import once
from ..loops.tensors import AXES, Tensor, own_index
from ..loops.vectors import lanes
from ..targets import Target
from .tiles import SUMS_IN_A_ROW

_FEW_CHANNELS = 32  # Twice as many run along time if their input already does.
# A tile reads its taps again for every few channels. More than these, of two lines each, overflow
# the first cache, and then outputs that fill a product's tiles are better off as a product.
_CACHED_TAPS = 256
_UNROLLED_TAPS = 4
_BATCH, _TIME, _CHANNEL, _GROUP, _INPUT, _TAP = AXES[:6]
_SUM = Scratch()  # In a template, what is loaded from here is the finished sum.


class Filter(NamedTuple):
    """A kernel's sizes. `inputs` and `outputs` are those of one group."""

    taps: int
    inputs: int
    outputs: int
    groups: int
    stride: int

    def runs_along_time(self, width: int, length: Size, is_so: bool) -> bool:
        """Whether that beats vectors of channels. `is_so` tells how the input lies."""
        if self.taps * self.inputs > SHORT_SUM:  # It must be added in stages, to stay accurate.
            return False
        if self.taps * self.inputs > _CACHED_TAPS and self.outputs >= 4 * width:
            return False
        if self.inputs == self.outputs == 1:  # Depthwise: vectors may run across the groups.
            across = -(-self.groups // width) / self.groups
            is_few = is_so or self.groups <= _FEW_CHANNELS
        else:
            across = -(-self.outputs // width)
            most = _FEW_CHANNELS * (2 if is_so and self.inputs > 1 else 1)
            pays = is_so or self.inputs <= _FEW_CHANNELS or 2 * self.outputs <= width
            is_few = self.outputs <= most and pays
        # Both are in multiply-adds, for one tap and one step. A gather takes one for each lane.
        along = (self.outputs + (width if self.stride > 1 else 0)) / width
        if isinstance(length, int) and length:
            along *= -(-length // width) * width / length
        return is_few and along <= 1.25 * across


def filter_of(kernel: Sequence[object], groups: int, strides: Sequence[int]) -> Filter | None:
    """Return the sizes in a kernel's shape, if it has one dimension and they are known."""
    sizes = [dim for dim in kernel if isinstance(dim, int) and dim > 0]
    if len(strides) != 1 or len(sizes) != 3 or groups < 1:
        return None
    return Filter(sizes[0], sizes[1], sizes[2] // groups, groups, strides[0])


def width_for(target: Target, itemsize: int) -> int:
    return target.vector_bytes // itemsize


def _shape_of_tile(target: Target, f: Filter, finish: int) -> tuple[int, int]:
    """Return the fastest tile's vectors and channels. A sum takes `finish` steps to store."""
    channels = f.outputs

    def cycles(shape: tuple[int, int]) -> tuple[float, int]:
        vectors, rows = shape
        loads = 1.5 * vectors + rows  # A tap's vector often spans two cache lines.
        tap = max(vectors * rows, loads, SUMS_IN_A_ROW) + 1
        each = f.taps * f.inputs * tap + vectors * rows * finish
        return -(-channels // rows) * each / vectors, -vectors

    shapes = [(vectors, rows) for vectors in (2, 4) for rows in range(1, min(channels, 8) + 1)]
    return min((x for x in shapes if x[0] * (x[1] + 1) + 2 <= target.registers), key=cycles)


def _even_part(count: int, most: int) -> int:
    return -(-count // -(-count // most))


@dataclass(frozen=True)
class TimeConvolution:
    """`patches` is a view of [batch, steps, taps, channels], with adjacent steps."""

    patches: Tensor
    weights: Tensor  # As `packed_weights` gives them.
    filter: Filter

    def write(self, n: Builder, target: Tensor, value: Tensor, sums: Term) -> None:
        """Store `value` in a view of [batch, steps, channels]. Its load `sums` is the result."""
        f, (batch, length, _) = self.filter, value.dims
        row, step = own_index(value.dims)[:2]
        group = _GROUP if f.groups > 1 else 0

        def on_load(load: Term, visit: Visit) -> Term:
            if load is sums:
                return e.load(_SUM, 0, load.dtype)
            return e.load(load.buffer, visit(load.args[0]), load.dtype)

        marked = substitute(value.term, {}, on_load)
        channel = {_CHANNEL: group * f.outputs + _CHANNEL}
        terms = [
            at_position(target.term, channel),
            at_position(marked, channel),
            self.patches[row, step, _TAP, group * f.inputs + _INPUT],
            self.weights[group, _INPUT, _TAP, _CHANNEL],
            e.load(_SUM, 0, sums.dtype),
            batch,
            length,
        ]

        def write(given: Sequence[Scalar]) -> None:
            place, result, item, weight, total = map(as_term, given[:5])
            _Tiles(n, f, place, result, item, weight, total).write(*given[5:])

        once(n, write, ("time", f), terms)


def packed_weights(n: Builder, kernel: Tensor, f: Filter) -> Tensor:
    """Return [groups, inputs, taps, outputs], with the outputs filled out to whole vectors."""
    width = narrowed(width_for(n.target, kernel.dtype.itemsize), f.outputs)

    def element(group: Size, channel: Size, tap: Size, output: Size) -> Scalar:
        item = kernel[tap, channel, group * f.outputs + output]
        return e.guarded(f.outputs % width == 0 or output < f.outputs, item, 0)

    return early(n, n.tensor((f.groups, f.inputs, f.taps, ceil(f.outputs, width) * width), element))


@dataclass(frozen=True)
class _Tiles:
    n: Builder
    filter: Filter
    place: Term
    result: Term  # A formula of `total`.
    item: Term
    weight: Term
    total: Term

    def write(self, batch: Size, length: Size) -> None:
        n, f = self.n, self.filter
        width = width_for(n.target, self.total.dtype.itemsize)
        vectors, rows = _shape_of_tile(n.target, f, self.result.cost)
        span = vectors * width
        each = f.groups * f.outputs * (f.taps * f.inputs + self.result.cost)
        lengths = [batch, f.groups, n.size(ceil(length, span))]
        work = batch * lengths[2] * (each * vectors // 2)
        with n.nest(work, batch * f.groups * lengths[2]) as task:
            is_alone = same(batch * f.groups, 1)  # Then no division is needed.
            row, group, block = (0, 0, task) if is_alone else unravel(n, task, lengths)
            at, start = {_BATCH: row, _GROUP: group}, n.size(block * span)
            is_whole = same(length % span, 0) or length - start >= span
            if not isinstance(length, int) or length >= span:
                with n.when(is_whole):
                    # As one long vector, whose parts LLVM interleaves, an activation waits less.
                    self._by_channels(at | {_TIME: start + lanes(span)}, lanes(span), rows)
            if is_whole is not True:
                with n.when(e.not_(is_whole)), n.range(length, start, width) as first:
                    self._last_steps(at, first, n.size(e.minimum(length - first, width)), width)

    def _last_steps(self, at: dict[e.Variable, Size], first: Size, count: Size, width: int) -> None:
        """Take up to one vector of steps. Very few are taken singly, with vectors of channels."""
        n, outputs = self.n, self.filter.outputs
        rows = _even_part(outputs, n.target.registers // 2)
        # Targets of 16 bytes have no masked loads.
        has_masks = n.target.vector_bytes > 16
        most_singly = outputs // (2 * ceil(outputs, width) + 2) if has_masks else width - 1
        most_singly = 1 if same(count, 1) else most_singly  # A lone step may have no index.
        is_many = count > most_singly
        if is_many is not False:
            with n.when(is_many):
                vector = lanes(width, count if has_masks else None)
                self._by_channels(at | {_TIME: first + vector}, vector, rows)
        if most_singly and is_many is not True:
            with n.when(e.not_(is_many)), n.range(count) as step:
                self._one_step(at | {_TIME: first + step}, narrowed(width, outputs))

    def _by_channels(self, at: dict[e.Variable, Size], vector: Term, rows: int) -> None:
        """A last tile that would reach past the channels repeats some."""
        n, f = self.n, self.filter
        with n.range(f.outputs, 0, rows) as top:
            top = n.size(e.minimum(top, f.outputs - rows)) if f.outputs % rows else top
            sums = [self._zero(vector) for _ in range(rows)]
            unrolled = f.taps if f.taps <= _UNROLLED_TAPS and not n.target.is_virtual else 1
            with n.range(f.inputs) as channel, n.range(f.taps, 0, unrolled) as first:
                for tap in range(unrolled):
                    here = at | {_INPUT: channel, _TAP: first + tap}
                    item = n.let(substitute(self.item, here))
                    for row, total in enumerate(sums):
                        weight = substitute(self.weight, here | {_CHANNEL: top + row})
                        n.set(total, e.apply("fma", weight, item, total))
            for row, total in enumerate(sums):
                # In a variable, or the nest would take an argument for each row.
                self._finish(at | {_CHANNEL: n.variable(top + row)}, total)

    def _one_step(self, at: dict[e.Variable, Size], width: int) -> None:
        """Neighbouring taps add to different sums, which do not wait for one another."""
        n, f = self.n, self.filter
        unrolled = f.taps if f.taps <= _UNROLLED_TAPS**2 else 1
        with n.range(f.outputs, 0, width) as top:
            vector = lanes(width) if width > 1 else None
            sums = [self._zero(vector) for _ in range(min(unrolled, SUMS_IN_A_ROW))]
            with n.range(f.inputs) as channel, n.range(f.taps, 0, unrolled) as first:
                for tap in range(unrolled):
                    here = at | {_INPUT: channel, _CHANNEL: top + (vector or 0)}
                    here[_TAP] = n.variable(first + tap)
                    weight, item = (substitute(x, here) for x in (self.weight, self.item))
                    total = sums[tap % len(sums)]
                    n.set(total, e.apply("fma", weight, item, total))
            own = lanes(width, f.outputs - top) if f.outputs % width else vector
            total = n.variable(sum(sums[1:], sums[0]), own)
            self._finish(at | {_CHANNEL: top + (own or 0)}, total)

    def _zero(self, vector: Term | None) -> Term:
        return self.n.variable(e.constant(0, self.total.dtype), vector)

    def _finish(self, at: dict[e.Variable, Size], total: Term) -> None:
        def on_load(load: Term, visit: Visit) -> Term:
            if load is self.total:
                return total
            return e.load(load.buffer, visit(load.args[0]), load.dtype)

        self.n.store(at_position(self.place, at), substitute(self.result, at, on_load))


def as_variable(n: Builder, size: int) -> Size:
    """Hide a number from templates, so that layers which differ only in it share their code."""
    variable = e.Variable(INT64, n.depth, is_size=True)
    n.set(variable, size)
    return variable
