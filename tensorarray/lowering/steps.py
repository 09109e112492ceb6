"""A recurrent step: a product whose gates are applied while its sums are in registers.

The matrix's columns are reordered as it is packed, so that all the gates of a few units lie side by
side. Several rows are multiplied by tiles, which take all the registers, and then gated in a pass.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from ..loops import expressions as e
from ..loops.builder import Builder
from ..loops.expressions import Size, Term, Variable, as_term
from ..loops.folds import SHORT_SUM
from ..loops.indices import count_of, substitute
from ..loops.nests import early, narrowed, stored, unravel
from ..loops.tensors import AXES, Tensor
from ..loops.vectors import lanes
from ..loops.views import reshape
from .gates import interleaved, shortened
from .tiles import Panels, multiply_by_tiles, pack, sums_under_way

_MOST_SUMS = 12  # A layer that needs no more vectors than this is done all at once.
_MOST_SPLITS = 4  # Of one sum. Each doubling adds an addition to the wait.
_UNROLLED = 32  # Multiply-adds in one turn of the loop over the depth.
_UNROLLED_LOADS = 8  # The same, where each one's weight takes a register.
_NEARLY_CACHED = 4  # Times the first cache. Up to here, small groups keep much of a matrix in it.
_GATE_CYCLES = 12  # For one vector of one gate.


class _Run(NamedTuple):
    """Some units, which are gated as one vector."""

    unit: Size
    width: int
    column: Size  # Where its first gate is packed. The others follow.


@dataclass(frozen=True)
class _Layout:
    """The packed order: whole vectors of units, and then narrower runs that share vectors."""

    units: int
    gates: Sequence[int]
    width: int

    @property
    def whole(self) -> int:
        return self.units // self.width

    def run(self, number: Size) -> _Run:
        return _Run(number * self.width, self.width, number * self.width * len(self.gates))

    def runs_from(self, number: int) -> list[_Run]:
        return [*map(self.run, range(number, self.whole)), *self.tail]

    @cached_property
    def tail(self) -> list[_Run]:
        """The last run goes back over some units, as a masked store would stall the next step."""
        runs, unit = list[_Run](), self.whole * self.width
        column = unit * len(self.gates)
        while unit < self.units:
            width = max(narrowed(self.width, self.units - unit), 2)
            width //= 2 if width > self.units else 1
            runs.append(_Run(min(unit, self.units - width), width, column))
            unit, column = unit + width, column + width * len(self.gates)
        return runs

    @property
    def vectors(self) -> int:
        narrow = sum(run.width for run in self.tail) * len(self.gates)
        return self.whole * len(self.gates) + -(-narrow // self.width)

    def source(self, column: Size) -> Size:
        """Return the matrix's column that is packed here. Any serves for the padding."""
        number, rest = e.divide(column, self.width * len(self.gates))
        found = self._within(self.run(number), rest)
        for run in self.tail:
            found = e.where(column < run.column, found, self._within(run, column - run.column))
        return found

    def _within(self, run: _Run, place: Size) -> Size:
        gate, lane = e.divide(place, run.width)
        start: Size = self.gates[0]
        for number, own in enumerate(self.gates[1:], 1):
            start = e.where(e.equal(gate, number), own, start)
        return start + run.unit + lane


@dataclass(frozen=True)
class _Step:
    layout: _Layout
    panels: Panels
    left: Tensor  # As [rows, depth].
    sums: Sequence[Variable]
    terms: Sequence[Term]  # Of the sums and of the results' index.
    results: Sequence[Tensor]


def gated_product(
    n: Builder, x: Tensor, matrix: Tensor, gates: dict[int, Variable], outputs: Sequence[Tensor]
) -> list[Tensor]:
    """Store `outputs`, in which each gate's variable stands for `(x @ matrix)[..., start + unit]`.

    `gates` has those variables by their starts. The matrix is invariant, and its dims are fixed.
    """
    (*dims, units), depth, itemsize = outputs[0].dims, matrix.dims[0], x.dtype.itemsize
    assert isinstance(units, int) and isinstance(depth, int)
    # Since a tail shares vectors, the full width wins even where it does not divide the units.
    width = narrowed(n.target.vector_bytes // itemsize, units * len(gates))
    layout, rows = _Layout(units, list(gates), width), n.size(count_of(dims))
    sources = early(n, n.tensor([layout.vectors * width], layout.source))
    ordered = n.tensor((depth, *sources.dims), lambda k, column: matrix[k, sources[column]])
    panels = pack(n, ordered, 0, (width, _vectors_in_a_panel(n, layout)))
    results = [n.new(output.dtype, output.dims) for output in outputs]
    terms = shortened([output.term for output in outputs], sums := list(gates.values()))
    step = _Step(layout, panels, reshape(n, stored(n, x), (rows, depth)), sums, terms, results)
    is_lone = depth <= SHORT_SUM and e.equal(rows, 1)
    if is_lone is True:
        _lone_row(n, step, depth, may_split=True)
    elif is_lone is False:
        _many_rows(n, step)
    else:
        with n.when(is_lone):  # In the tiles' order, so that threads do not change a result.
            _lone_row(n, step, depth, may_split=False)
        with n.otherwise():
            _many_rows(n, step)
    return results


def _vectors_in_a_panel(n: Builder, layout: _Layout) -> int:
    """As many as suit a tile, such that a panel or two hold all the gates of a few runs."""
    vectors = {3: 3, 5: 2, 6: 3}.get(len(layout.gates), 4) if n.target.registers > 16 else 2
    return min(vectors, layout.vectors)


def _runs_in_a_group(n: Builder, step: _Step, size: int, may_split: bool) -> int:
    """Return how many runs are summed together. They fill whole panels."""
    gates, vectors = len(step.sums), step.panels.vectors
    least = vectors // math.gcd(vectors, gates)
    if (may_split or vectors > 3) and 1 < size / n.target.first_cache <= _NEARLY_CACHED:
        return least
    return max(sums_under_way(n) // (gates * least), 1) * least


def _lone_row(n: Builder, step: _Step, depth: int, *, may_split: bool) -> None:
    layout, gates = step.layout, len(step.sums)
    size = layout.vectors * layout.width * depth * step.left.dtype.itemsize
    each = _runs_in_a_group(n, step, size, may_split)
    # The tail goes with the run that it overlaps, so that no two tasks write one unit.
    groups = 0 if layout.vectors <= _MOST_SUMS else max(layout.whole - bool(layout.tail), 0) // each
    last = layout.runs_from(groups * each)

    def group(runs: Sequence[_Run], first: Size, count: int) -> None:
        splits = min(-(-sums_under_way(n) // count), _MOST_SPLITS, depth) if may_split else 1
        totals = _summed(n, step, first // step.panels.vectors, count, depth, splits)

        def part(column: Size, width: int) -> Term:
            place = column - first * layout.width
            assert isinstance(place, int)
            return _part(totals[place // layout.width], place % layout.width, width)

        _gate(n, step, [0] * (step.results[0].rank - 1), runs, part)

    # Odd steps read the groups backwards, to meet the cache's newest lines.
    is_odd = groups > 0 and size > n.target.first_cache and e.not_(e.equal(n.step & 1, 0))
    with n.nest(layout.vectors * (2 * depth + _GATE_CYCLES), groups + bool(last), is_odd) as task:
        if groups:
            with n.when(not last or task < groups):
                runs = [layout.run(task * each + k) for k in range(each)]
                group(runs, task * each * gates, each * gates)
        if last:
            with n.when(e.equal(task, groups)):
                group(last, groups * each * gates, layout.vectors - groups * each * gates)


def _summed(
    n: Builder, step: _Step, panel: Size, count: int, depth: int, splits: int
) -> list[Term]:
    """Return `count` vectors of the product, from a panel on.

    Each is summed in `splits` parts, so that enough multiply-adds are under way.
    """
    panels, zero = step.panels, e.constant(0, step.left.dtype)
    own = lanes(panels.width)
    parts = [[n.variable(zero, own) for _ in range(count)] for _ in range(splits)]

    def add(first: Size, length: int) -> None:
        for k in range(length):
            factor = n.let(step.left[0, first + k])
            for number, total in enumerate(parts[k % splits]):
                further, place = divmod(number, panels.vectors)
                weight = panels.tensor[panel + further, first + k, own + place * panels.width]
                n.set(total, e.apply("fma", factor, weight, total))

    unrolled = _UNROLLED_LOADS if n.target.is_virtual else _UNROLLED
    stride = max(unrolled // (count * splits), 1) * splits
    if whole := depth // stride * stride:
        with n.range(whole, 0, stride) as first:
            add(first, stride)
    add(whole, depth - whole)
    while len(parts) > 1:
        first_part, second, *parts = parts
        parts.append([as_term(n.let(x + y)) for x, y in zip(first_part, second)])
    return parts[0]


def _part(vector: Term, first: int, width: int) -> Term:
    """Return some neighbouring lanes of a vector."""
    own = lanes(width)
    return vector if vector.lanes is own else e.make("part", vector.dtype, (own, vector), first)


def _many_rows(n: Builder, step: _Step) -> None:
    layout, rows = step.layout, step.left.dims[0]
    totals = n.new(step.left.dtype, (rows, step.panels.columns))
    multiply_by_tiles(n, totals, step.left, step.panels, 0, 1)
    with n.nest(rows * layout.vectors * _GATE_CYCLES, rows) as row:
        index = unravel(n, row, step.results[0].dims[:-1])

        def part(column: Size, width: int) -> Term:
            return totals[row, column + lanes(width)]

        if layout.whole:
            with n.range(layout.whole) as number:
                _gate(n, step, index, [layout.run(number)], part)
        _gate(n, step, index, layout.tail, part)


def _gate(
    n: Builder,
    step: _Step,
    row: Sequence[Size],
    runs: Sequence[_Run],
    part: Callable[[Size, int], Term],
) -> None:
    """Store the results of some runs. `part(column, width)` gives their sums."""
    places, terms, sums = list[Term](), list[Term](), list[Variable]()
    for run in runs:
        index = [*row, run.unit + lanes(run.width)]
        values: dict[Variable, Size] = dict(zip(AXES, index))
        for number, gate in enumerate(step.sums):
            total = n.variable(part(run.column + number * run.width, run.width))
            assert isinstance(total, Variable)
            values[gate] = total
            sums.append(total)
        places += [result[index] for result in step.results]
        terms += [as_term(substitute(term, values)) for term in step.terms]
    for place, value in zip(places, interleaved(n, terms, sums)):
        n.store(place, value)
