"""Matrix products, a tile of the result at a time in registers.

The right operand is packed into panels of a few vectors' width, so that a tile reads it straight
through. The left one is read where it lies: a convolution's patches are never copied.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any

from ..graph.types import BOOL, FLOAT32, INT32, INT64
from ..kernels.frames import Frame
from . import expressions as e
from .nests import SHORT_SUM, Cut, Loop, Nests, ceil, merged, narrowed
from .statements import Prefetch
from .tensors import AXES, Tensor, flat_index, own_index, same
from .terms import Buffer, Size, constant, estimate

HEADER = Buffer("frame", "header", 0)
_TILES_IN_A_TASK = 8
_SUMS_IN_A_ROW = 8  # Enough to hide the latency of a multiply-add.
_MOST_ROWS = 8  # Each takes a register for its address.
_FIRST_CACHE = 2**15
_STAGE_BYTES = 2**17  # Of a panel. This stage and the next stay in the second cache.


@dataclass
class _Plan:
    """The terms of one product over its loops. `right` also takes a panel and a column in it."""

    out: Any
    left: Any
    right: Any
    batch: list[Loop]
    rows: list[Loop]
    depth: list[Loop]
    columns: Size
    width: int
    vectors: int  # In a panel.
    step: Size
    way: str = ""  # How bytes are multiplied, if the operands are words of four.

    @property
    def span(self) -> int:
        return self.vectors * self.width

    @property
    def vector_bytes(self) -> int:
        return self.width * self.out.dtype.itemsize


_PANEL, _COLUMN = AXES[-2:]


class Tiles(Nests):
    step: Size = 0  # The counter of the innermost loop.

    def tiled(
        self,
        out: Tensor,
        a: Tensor,
        b: Tensor,
        batch: int,
        depth: int,
        *,
        without_vnni: str = "pairs",
    ) -> None:
        columns = b.dims[-1]
        width = narrowed(self.width(a.term), columns)
        most = 4 if self.target.registers > 16 else 2
        vectors = most
        if isinstance(columns, int):
            needed = ceil(columns, width)
            choices = range(most, 1 + (most > 2), -1) if needed > most else [needed]
            vectors = min(choices, key=lambda count: ceil(needed, count) * count)
        span = vectors * width
        own = [dim if AXES[k] in b.term.free else 1 for k, dim in enumerate(b.dims[:batch])]

        def element(*i: Size) -> Any:
            column = i[batch] * span + i[-1]
            item = b[(*i[:batch], *i[batch + 1 : -1], column)]
            return item if same(columns % span, 0) else e.guarded(column < columns, item, 0)

        panels = self.early(
            self.tensor((*own, ceil(columns, span), *b.dims[batch:-1], span), element)
        )
        index, first = own_index(a.dims), a.rank - depth
        terms = [
            out[(*index[:first], _COLUMN)],
            a.term,
            panels[(*index[:batch], _PANEL, *index[first:], _COLUMN)],
        ]

        def write(
            way: str, place: Any, left: Any, right: Any, columns: Size, step: Size, *dims: Size
        ) -> None:
            terms, loops, groups = [place, left, right], list(zip(AXES, dims)), []
            for group in (loops[:batch], loops[batch:first], loops[first:]):
                terms, group = merged(terms, group)
                groups.append(group)
            self._by_tiles(_Plan(*terms, *groups, columns, width, vectors, step, way))  # type: ignore[call-arg]

        def by(way: str) -> None:
            key = ("tiles", batch, first, way)
            self.once(partial(write, way), key, [*terms, columns, self.step, *a.dims])

        if a.dtype != INT32:
            return by("")
        if self.target.architecture != "x86_64" or width < 4:
            return by("bytes")
        if self.target.has_masks:
            with self.when(e.cast(e.load(HEADER, Frame.offsets["has_dots"], INT64), BOOL)):
                by("quads")
            with self.otherwise():
                return by(without_vnni)
        return by(without_vnni)

    def _by_tiles(self, plan: _Plan) -> None:
        rows = math.prod(length for _, length in plan.rows)
        spare = self.target.registers - plan.vectors - 1
        spare -= (plan.vectors + 3) * (plan.way in ("pairs", "bytes"))  # The operands' halves.
        spare -= 2 * (plan.way == "narrow")
        tall = min(spare // plan.vectors, _MOST_ROWS)
        if isinstance(rows, int):
            return self._tiles(plan, rows, ceil(rows, ceil(rows, tall)))
        short = tall * 2 // 3
        with self.when(e.equal(rows, 1)):
            self._tiles(plan, 1, 1)
        with self.otherwise():
            fits_better = (rows < 8 * tall) & (ceil(rows, short) * short < ceil(rows, tall) * tall)
            with self.when(fits_better):
                self._tiles(plan, rows, short)
            with self.otherwise():
                self._tiles(plan, rows, tall)
        return None

    def _tiles(self, plan: _Plan, rows: Size, tall: int) -> None:
        """A tile that would reach past the end repeats the last row or panel."""
        panels, wide = self.size(ceil(plan.columns, plan.span)), 1
        if isinstance(panels, int):
            wide = max(1, _SUMS_IN_A_ROW // (tall * plan.vectors))
            if (
                estimate(math.prod(n for _, n in plan.depth)) * plan.span * panels * 4
                > _FIRST_CACHE
                and plan.vectors > 3
            ):
                wide = 1  # It waits for the cache anyway, and a narrow group stays there longer.
            wide = ceil(panels, ceil(panels, wide))
        depth = [length for _, length in plan.depth]
        most = SHORT_SUM if plan.out.dtype == FLOAT32 else None
        # Two multiply-adds a cycle, and the panels come from the second cache.
        steps = math.prod(n for _, n in (*plan.batch, *plan.depth)) * panels * plan.vectors
        work = steps * (rows + 3) // 2
        is_large = isinstance(steps, int) and steps * plan.vector_bytes > _STAGE_BYTES
        is_streamed = is_large and wide == 1 and not same(rows, tall)
        if is_streamed:
            cached = _STAGE_BYTES // (plan.vectors * plan.vector_bytes)
            most = min(most or cached, cached)
        stages = self.cut(depth, most)
        while wide > 1 and panels % wide and not all(same(x.count, 1) for x in stages):
            wide -= 1  # Two tasks that shared a panel would each add their stages to it.
        block = tall * _TILES_IN_A_TASK
        lengths = [*(n for _, n in plan.batch), ceil(rows, block), ceil(panels, wide)]
        lengths = [self.size(length) for length in lengths]
        # Odd steps read the panels backwards, to meet the cache's newest lines.
        is_odd = same(rows, 1) and e.not_(e.equal(plan.step & 1, 0))
        with self.nest(work, math.prod(lengths), is_odd) as task:
            *batch, top, group = self.unravel(task, lengths)
            first = self.size(self.minimum(group * wide, panels - wide))
            position = {axis: at for (axis, _), at in zip(plan.batch, batch)}
            top = 0 if same(lengths[-2], 1) else top * block
            stop = self.size(self.minimum(top + block, rows))
            with self.blocks(stages) as stage, self.range(stop, top, tall) as row:
                numbers = [row + k for k in range(tall)]
                if not same(rows % tall, 0):
                    numbers[1:] = [self.size(self.minimum(at, rows - 1)) for at in numbers[1:]]
                places = [position | self._row(plan.rows, number) for number in numbers]
                turn = ((row - top) // tall, ceil(stop - top, tall)) if is_streamed else None
                self._tile(plan, places, [first + k for k in range(wide)], stage, stages, turn)

    def _row(self, loops: Sequence[Loop], number: Size) -> dict[Any, Size]:
        return dict(zip((axis for axis, _ in loops), self.unravel(number, [n for _, n in loops])))

    def _tile(
        self,
        plan: _Plan,
        rows: list[dict[Any, Size]],
        panels: list[Size],
        stage: tuple[list[Size], list[Size]],
        stages: list[Cut],
        turn: tuple[Size, Size] | None,
    ) -> None:
        """Add one stage of the depth. The tiles of a stage take turns to prefetch the next.

        Each stage sums from zero, since the error of a running sum grows with its length.
        """
        width, span = plan.width, plan.span
        lanes: Size = e.lanes(width)
        columns = [(panel, k * width) for panel in panels for k in range(plan.vectors)]
        places = [
            [e.substitute(plan.out, row | {_COLUMN: column}) for row in rows]
            for column in (self._column(plan, *pair) for pair in columns)
        ]
        zero = constant(0, plan.out.dtype)
        sums = [[self.variable(zero, lanes) for _ in rows] for _ in columns]
        kept = list(zip(chain(*places), chain(*sums)))
        starts, lengths = dict(zip((axis for axis, _ in plan.depth), stage[0])), stage[1]
        if turn:
            pace = self.size(self.minimum(e.divide(span - 1, turn[1])[0] + 1, width))
            own = e.substitute(plan.right, rows[0] | starts | {_PANEL: panels[0], _COLUMN: 0})
            steps = math.prod(x.part for x in stages)
            ahead = self.size(steps * (span + self.size(turn[0]) * pace))
        with self.grid(lengths) as index:
            at = {axis: start + k for (axis, start), k in zip(starts.items(), index)}
            right = e.substitute(plan.right, rows[0] | at)
            if turn:
                offset = own.args[0] + ahead + flat_index(index, lengths) * pace
                self.emit(Prefetch(e.load(own.data, offset, own.dtype)))
            weights = [
                self.let(e.substitute(right, {_PANEL: panel, _COLUMN: lanes + start}))
                for panel, start in columns
            ]
            for row, totals in zip(rows, zip(*sums)):
                factor: Any = self.let(e.substitute(plan.left, row | at))
                for total, weight in zip(totals, weights):
                    if plan.way:
                        self.set(total, e.dot(plan.way, total, factor, weight))
                    else:
                        self.set(total, e.apply("fma", factor, weight, total))
        if not all(same(x.count, 1) for x in stages):
            with self.when(sum(stage[0]) > 0):
                for place, total in kept:
                    self.set(total, total + place)
        for place, total in kept:
            self.store(place, total)

    def _column(self, plan: _Plan, panel: Size, start: int) -> Size:
        """Return the result's columns for one vector of a panel."""
        first, rest = panel * plan.span + start, plan.columns % plan.span
        # Only the last panel is short, so its leading vectors may be whole in all.
        is_whole = isinstance(rest, int) and (rest == 0 or start + plan.width <= rest)
        return first + e.lanes(plan.width, None if is_whole else plan.columns - first)
