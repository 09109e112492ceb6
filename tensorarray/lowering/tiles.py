"""Matrix products, a tile of the result at a time in registers.

The right operand is packed into panels of a few vectors' width, so that a tile reads it straight
through. The left one is read where it lies: a convolution's patches are never copied.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import NamedTuple

from ..base.dtypes import FLOAT32, INT64
from ..loops import expressions as e
from ..loops.builder import Builder
from ..loops.expressions import Scalar, Size, Term, as_term
from ..loops.folds import SHORT_SUM, Cut, cut, in_blocks, is_whole
from ..loops.indices import ceil, count_of, estimate, same, substitute
from ..loops.nests import (
    Loop,
    Position,
    at_position,
    early,
    merged,
    narrowed,
    unravel,
    vector_width,
)
from ..loops.statements import Prefetch
from ..loops.templates import once
from ..loops.tensors import AXES, Tensor, flat_index, own_index
from ..loops.vectors import ByteDot, PairDot, byte_pair, dot, lanes, pair_dot

SUMS_IN_A_ROW = 8  # Enough to hide the latency of a multiply-add.
_TILES_IN_A_TASK = 8  # They reuse one panel while it is cached.
_MOST_ROWS = 8  # Each takes a register for its address.
_PANEL, _COLUMN = AXES[-2:]


class Excess(NamedTuple):
    """Vectors of byte weights that are multiplied besides the panels' own."""

    starts: Tensor  # The first entry of each vector of the columns, and then their end.
    places: Tensor  # [entries, axes of the depth]
    words: Tensor  # [entries, width]


@dataclass(frozen=True)
class Panels:
    """A right operand as [*batch, panels, *depth, span], with zeros past its last column."""

    tensor: Tensor
    columns: Size
    width: int  # Of a vector.
    vectors: int  # In a panel's span.
    excess: Excess | None = None


def sums_under_way(n: Builder) -> int:
    """An engine does a body's loads before its arithmetic, so fewer fit in its registers."""
    return SUMS_IN_A_ROW // 2 if n.target.is_virtual else SUMS_IN_A_ROW


def panel_shape(n: Builder, b: Tensor) -> tuple[int, int]:
    columns = b.dims[-1]
    width = narrowed(vector_width(n, b.term), columns)
    vectors = most = 4 if n.target.registers > 16 else 2
    if isinstance(columns, int):  # Choose the span that leaves the fewest vectors idle.
        needed = -(-columns // width)
        choices = range(most, 1 + (most > 2), -1) if needed > most else [needed]
        vectors = min(choices, key=lambda count: -(-needed // count) * count)
    return width, vectors


def pack(n: Builder, b: Tensor, batch: int, shape: tuple[int, int] | None = None) -> Panels:
    """Pack [*batch, *depth, columns], as early as it can be. `shape` is (width, vectors)."""
    width, vectors = shape or panel_shape(n, b)
    columns, span = b.dims[-1], vectors * width
    own = [dim if AXES[k] in b.term.free else 1 for k, dim in enumerate(b.dims[:batch])]

    def element(*i: Size) -> Scalar:
        column = i[batch] * span + i[-1]
        item = b[(*i[:batch], *i[batch + 1 : -1], column)]
        return item if same(columns % span, 0) else e.guarded(column < columns, item, 0)

    dims = (*own, ceil(columns, span), *b.dims[batch:-1], span)
    return Panels(early(n, n.tensor(dims, element)), columns, width, vectors)


@dataclass(frozen=True)
class _Product:
    """The terms of one product over its loops. `right` also takes a panel and a column in it."""

    out: Term
    left: Scalar
    right: Scalar
    batch: list[Loop]
    rows: list[Loop]
    depth: list[Loop]
    columns: Size
    width: int
    vectors: int
    step: Size  # The counter of the model's loop.
    bytes_by: ByteDot | None  # If the operands are words of four bytes.
    excess: Sequence[Scalar]  # By `_PANEL`: an `Excess`, with its places as offsets in `left`.

    @property
    def span(self) -> int:
        return self.vectors * self.width


@dataclass(frozen=True)
class _Stage:
    """One block of the depth."""

    cuts: list[Cut]
    starts: list[Size]
    lengths: list[Size]


def multiply_by_tiles(
    n: Builder,
    out: Tensor,
    a: Tensor,
    panels: Panels,
    batch: int,
    depth: int,
    bytes_by: ByteDot | None = None,
) -> None:
    index, first = own_index(a.dims), a.rank - depth
    right = panels.tensor[(*index[:batch], _PANEL, *index[first:], _COLUMN)]

    def write(given: Sequence[Scalar]) -> None:
        terms, (columns, step, *dims), own_excess = (
            given[:3],
            given[3 : 5 + a.rank],
            given[5 + a.rank :],
        )
        loops, groups = list(zip(AXES, dims)), []
        for group in (loops[:batch], loops[batch:first], loops[first:]):
            terms, group = merged(terms, group)
            groups.append(group)
        own = as_term(terms[0]), terms[1], terms[2], groups[0], groups[1], groups[2]
        shape = columns, panels.width, panels.vectors
        _choose_height(n, _Product(*own, *shape, step, bytes_by, own_excess))

    terms = [out[(*index[:first], _COLUMN)], a.term, right, panels.columns, n.step, *a.dims]
    if panels.excess:
        starts, places, words = panels.excess
        at = [e.cast(places[_PANEL, k], INT64) for k in range(depth)]
        offset = a[[0] * first + at].args[0] - a[[0] * a.rank].args[0]
        terms += [e.cast(starts[(_PANEL,)], INT64), offset, words[_PANEL, _COLUMN]]
    key = "tiles", batch, first, a.rank, panels.width, panels.vectors, bytes_by
    once(n, write, key, terms)


def _choose_height(n: Builder, p: _Product) -> None:
    """A tile is as tall as the registers allow, or shorter where that wastes fewer rows."""
    rows, spare = count_of(length for _, length in p.rows), n.target.registers - p.vectors - 1
    if p.bytes_by is ByteDot.PORTABLE:
        spare -= p.vectors + 3  # For the operands' parts.
    elif p.bytes_by is ByteDot.WIDENED:
        spare -= 1  # For the products.
    elif p.bytes_by is ByteDot.SEVEN_BIT:
        spare -= 2  # For a vector of ones, and the 16-bit sums.
    tall = min(spare // (p.vectors + n.target.is_virtual), _MOST_ROWS)
    if isinstance(rows, int):
        return _tiles(n, p, rows, -(-rows // -(-rows // tall)))
    short = tall * 2 // 3
    with n.when(e.equal(rows, 1)):
        _tiles(n, p, 1, 1)
    with n.otherwise():
        wastes_less = ceil(rows, short) * short < ceil(rows, tall) * tall
        with n.when((rows < _TILES_IN_A_TASK * tall) & wastes_less):
            _tiles(n, p, rows, short)
        with n.otherwise():
            _tiles(n, p, rows, tall)
    return None


def _panels_in_a_tile(n: Builder, p: _Product, panels: Size, tall: int) -> int:
    """A short tile takes several panels, so as to have enough sums under way."""
    if not isinstance(panels, int):
        return 1
    size = estimate(count_of(k for _, k in p.depth)) * p.span * panels * 4
    if size > n.target.first_cache and p.vectors > 3:
        return 1  # It waits for the cache anyway, and a narrow group stays there longer.
    groups = -(-panels // max(1, sums_under_way(n) // (tall * p.vectors)))
    return -(-panels // groups)


def _tiles(n: Builder, p: _Product, rows: Size, tall: int) -> None:
    """A tile that would reach past the end repeats the last row or panel."""
    panels, span_bytes = n.size(ceil(p.columns, p.span)), p.span * p.out.dtype.itemsize
    wide = _panels_in_a_tile(n, p, panels, tall)
    steps = count_of(length for _, length in (*p.batch, *p.depth)) * panels
    work = steps * p.vectors * (rows + 3) // 2  # Two multiply-adds a cycle, and the panel's loads.
    stage_bytes = n.target.second_cache // 2  # Of a panel. This stage and the next stay cached.
    is_large = isinstance(steps, int) and steps * span_bytes > stage_bytes
    is_streamed = is_large and wide == 1 and not same(rows, tall)
    most = SHORT_SUM if p.out.dtype == FLOAT32 else None
    if is_streamed:
        most = min(most or stage_bytes, stage_bytes // span_bytes)
    cuts = cut(n, [length for _, length in p.depth], most)
    while wide > 1 and panels % wide and not is_whole(cuts):
        wide -= 1  # Two tasks that shared a panel would each add their stages to it.
    block = tall * _TILES_IN_A_TASK
    lengths = [n.size(k) for k in (*(k for _, k in p.batch), ceil(rows, block), ceil(panels, wide))]
    # Odd steps read the panels backwards, to meet the cache's newest lines.
    is_odd = same(rows, 1) and e.not_(e.equal(p.step & 1, 0))
    with n.nest(work, count_of(lengths), is_odd) as task:
        *batch, top, group = unravel(n, task, lengths)
        first = n.size(e.minimum(group * wide, panels - wide))
        position = {axis: at for (axis, _), at in zip(p.batch, batch)}
        top = 0 if same(lengths[-2], 1) else top * block
        stop = n.size(e.minimum(top + block, rows))
        with in_blocks(n, cuts) as stage, n.range(stop, top, tall) as row:
            numbers = [row + k for k in range(tall)]
            if not same(rows % tall, 0):
                numbers[1:] = [n.size(e.minimum(at, rows - 1)) for at in numbers[1:]]
            places = [position | _position(n, p.rows, number) for number in numbers]
            turn = ((row - top) // tall, ceil(stop - top, tall)) if is_streamed else None
            _tile(n, p, places, [first + k for k in range(wide)], _Stage(cuts, *stage), turn)


def _position(n: Builder, loops: Sequence[Loop], number: Size) -> Position:
    return dict(zip((axis for axis, _ in loops), unravel(n, number, [k for _, k in loops])))


def _tile(
    n: Builder,
    p: _Product,
    rows: list[Position],
    panels: list[Size],
    stage: _Stage,
    turn: tuple[Size, Size] | None,
) -> None:
    """Add one stage of the depth. It sums from zero, as a running sum's error grows with it.

    Where panels stream from memory, `turn` is this tile's number and how many there are. Each
    prefetches its share of the next stage.
    """
    columns = [(panel, k * p.width) for panel in panels for k in range(p.vectors)]
    zero = e.constant(0, p.out.dtype)
    sums = [[n.variable(zero, lanes(p.width)) for _ in rows] for _ in columns]
    starts = dict(zip((axis for axis, _ in p.depth), stage.starts))
    if turn:
        pace = n.size(e.minimum(e.divide(p.span - 1, turn[1])[0] + 1, p.width))
        own = at_position(p.right, rows[0] | starts | {_PANEL: panels[0], _COLUMN: 0})
        ahead = n.size(count_of(x.part for x in stage.cuts) * (p.span + n.size(turn[0]) * pace))
    with n.grid(stage.lengths) as index:
        at = {axis: start + k for (axis, start), k in zip(starts.items(), index)}
        right = substitute(p.right, rows[0] | at)
        if turn:
            offset = own.args[0] + ahead + flat_index(index, stage.lengths) * pace
            n.emit(Prefetch(e.load(own.buffer, offset, own.dtype)))
        weights = [
            substitute(right, {_PANEL: panel, _COLUMN: lanes(p.width) + start})
            for panel, start in columns
        ]
        _add_products(n, p.bytes_by, sums, [at_position(p.left, row | at) for row in rows], weights)
    if p.excess:
        with n.when(is_whole(stage.cuts) or e.equal(sum(stage.starts), 0)):
            for (panel, start), totals in zip(columns, sums):
                _add_excess(n, p, rows, panel * p.vectors + start // p.width, totals)

    def store(vectors: Iterable[Size]) -> None:
        places = (at_position(p.out, row | {_COLUMN: at}) for at in vectors for row in rows)
        results = list(zip(places, chain(*sums)))
        if not is_whole(stage.cuts):
            with n.when(sum(stage.starts) > 0):
                for place, total in results:
                    n.set(total, total + place)
        for place, total in results:
            n.store(place, total)

    masked = (_result_columns(p, *pair) for pair in columns)
    is_lone = same(ceil(p.columns, p.span), len(panels))
    if n.target.has_masks or p.width == 1 or is_lone or same(p.columns % p.span, 0):
        return store(masked)
    # A masked store takes as long as a shallow tile's sums, and only the last panel needs it.
    with n.when((panels[-1] + 1) * p.span <= p.columns):
        store(panel * p.span + start + lanes(p.width) for panel, start in columns)
    with n.otherwise():
        store(masked)
    return None


def _add_excess(
    n: Builder, p: _Product, rows: list[Position], vector: Size, totals: Sequence[Term]
) -> None:
    starts, offsets, words = p.excess
    first, stop = (n.size(at_position(starts, {_PANEL: vector + k})) for k in (0, 1))
    lefts = [at_position(p.left, row | {axis: 0 for axis, _ in p.depth}) for row in rows]
    with n.range(stop, first) as entry:
        offset = n.let(at_position(offsets, {_PANEL: entry}))
        weight = at_position(words, {_PANEL: entry, _COLUMN: lanes(p.width)})
        factors = [e.load(x.buffer, x.args[0] + offset, x.dtype) for x in lefts]
        _add_products(n, p.bytes_by, [totals], factors, [weight])


def _add_products(
    n: Builder,
    method: ByteDot | None,
    sums: Sequence[Sequence[Term]],
    factors: Sequence[Term],
    weights: Sequence[Scalar],
) -> None:
    """Take one step along the depth. `sums` has a variable for each weight and factor."""

    def add(step: Callable[..., Scalar], left: Iterable[Scalar], right: Iterable[Scalar]) -> None:
        held = [n.let(x) for x in right]
        for item, totals in zip(left, zip(*sums)):
            factor = n.let(item)
            for total, weight in zip(totals, held):
                n.set(total, step(total, factor, weight))

    if method is ByteDot.WIDENED:
        for half in (0, 1):
            pairs = (e.load(x.buffer, x.args[0] + half, x.dtype) for x in factors)
            add(partial(pair_dot, PairDot.PLAIN), pairs, (byte_pair(x, half) for x in weights))
    elif method:
        add(partial(dot, method), factors, weights)
    else:
        add(lambda total, x, y: e.apply("fma", x, y, total), factors, weights)


def _result_columns(p: _Product, panel: Size, start: int) -> Size:
    """Return the result's columns for one vector of a panel."""
    first, rest = panel * p.span + start, p.columns % p.span
    # Only the last panel is short, so its leading vectors may be whole in all.
    is_full = isinstance(rest, int) and (rest == 0 or start + p.width <= rest)
    return first + lanes(p.width, None if is_full else p.columns - first)
