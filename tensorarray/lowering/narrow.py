"""Products with narrow weights, which are read where they are stored and widened in registers.

`runtime.narrow` has the layout. A block's codes are multiplied as they are, and its zero and its
scale are applied once, to its sums. Where the weights allow, x86 rounds each block of the other
operand to 16 bits and multiplies integers, two for each lane.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np

from ..base.dtypes import BOOL, FLOAT32, INT32
from ..graph.composites.quantized import ROUNDER
from ..loops import expressions as e
from ..loops.buffers import header_word
from ..loops.builder import Builder
from ..loops.expressions import Scalar, Size, Term, as_term
from ..loops.folds import SHORT_SUM
from ..loops.indices import ceil, count_of, same
from ..loops.nests import contiguous, early, unravel
from ..loops.statements import Prefetch
from ..loops.templates import once_for_tensors
from ..loops.tensors import Tensor, flat_index, packed
from ..loops.vectors import PairDot, across, extended, lanes, pair_dot
from ..loops.views import reshape
from ..runtime.narrow import PANEL, shift_of
from .tiles import sums_under_way

_TALL = 4  # Rows in a tile. More would leave no registers to widen in.
_TILES_IN_A_TASK = 16  # They reuse one panel while it is cached.
_HELD = 2  # Vectors of weights that are widened at a time, for each 16 registers.
_CACHED = (
    4  # Times the second cache. Much of a matrix of this size is still there at the next step.
)
_AHEAD = 1024  # Bytes by which a prefetch leads.
_LONGEST_ROUNDED = 128  # A longer block's sums could overflow an int32.


@dataclass(eq=False, kw_only=True)
class NarrowMatrix(Tensor):
    """It is the formula of its elements, like any tensor. A product reads its parts instead."""

    parts: Sequence[Tensor]  # The panels, then any scales and zeros.
    bits: int
    may_round: bool


def narrow_matrix(
    n: Builder, parts: Sequence[Tensor], shape: Sequence[int], bits: int, may_round: bool
) -> NarrowMatrix:
    panels, *blocks = parts = [early(n, x) if x.start() is None else x for x in parts]

    def element(*i: Size) -> Scalar:
        at, (panel, column) = flat_index(i[:-1], shape), e.divide(i[-1], PANEL)
        if panels.dtype != INT32:
            return e.cast(panels[panel, at, column], FLOAT32)
        word, place = e.divide(at, 32 // bits)
        if not blocks:
            first, second = _bfloat16s(panels[panel, word, column])
            return e.where(e.equal(place, 0), first, second)
        pair, half = e.divide(place, 2)
        code = panels[panel, word, column] >> e.cast(16 * half + bits * pair, INT32) & 2**bits - 1
        block = e.divide(at, _block_of(parts, bits))[0]
        scale, *zero = (e.cast(x[panel, block, column], FLOAT32) for x in blocks)
        return (e.cast(code, FLOAT32) - (zero[0] if zero else 2 ** (bits - 1))) * scale

    whole = n.tensor(shape, element)
    return NarrowMatrix(whole.dims, whole.term, parts=parts, bits=bits, may_round=may_round)


def _bfloat16s(word: Term) -> list[Scalar]:
    return [e.bitcast(word << 16, FLOAT32), e.bitcast(word & -(2**16), FLOAT32)]


def _block_of(parts: Sequence[Tensor], bits: int) -> int:
    return _number(parts[0].dims[1]) * 32 // bits // _number(parts[1].dims[1])


def _number(size: Size) -> int:
    assert isinstance(size, int)
    return size


@dataclass(frozen=True)
class _Product:
    out: Tensor  # [rows, columns]
    left: Tensor  # [rows, depth], or words of two 16-bit integers.
    parts: Sequence[Tensor]
    # For integers, [rows, blocks, 2]: the sum of each block of `left`, and its step.
    sums: Tensor | None
    bits: int
    width: int  # Of a vector.
    pairs_by: PairDot | None = None


def narrow_product(n: Builder, a: Tensor, b: NarrowMatrix) -> Tensor:
    """Multiply [*rows, *depth] by [*depth, columns], in float32."""
    dims, width = (*a.dims[: a.rank - b.rank + 1], b.dims[-1]), n.target.vector_bytes // 4
    rows, result = n.size(count_of(dims[:-1])), n.new(FLOAT32, dims)
    if same(rows, 0):
        return result
    left = reshape(n, contiguous(n, a), (rows, count_of(b.dims[:-1])))
    p = _Product(reshape(n, result, (rows, dims[-1])), left, b.parts, None, b.bits, width)
    if b.bits < 16:
        block = _block_of(b.parts, b.bits)
        rounds = b.may_round and n.target.has_byte_pairs and block <= _LONGEST_ROUNDED
        p = _in_blocks(n, replace(p, pairs_by=PairDot.PLAIN if rounds else None), block)
    if p.pairs_by and n.target.may_have_vnni:
        with n.when(e.cast(header_word("has_dots"), BOOL)):
            _multiply(n, replace(p, pairs_by=PairDot.VNNI))
        with n.otherwise():
            _multiply(n, p)
    else:
        _multiply(n, p)
    return result


def _in_blocks(n: Builder, p: _Product, block: int) -> _Product:
    """Fill the rows out to whole blocks, in the form that suits the codes, and sum each block."""
    (rows, depth), blocks, width = p.left.dims, _number(p.parts[1].dims[1]), p.width
    left = n.new(np.int16 if p.pairs_by else FLOAT32, (rows, blocks, block))
    sums = n.new(FLOAT32, (rows, blocks, 2))

    def write(x: Tensor, own: Tensor, totals: Tensor) -> None:
        with n.nest(own.count * 4 // width, own.dims[0]) as row, n.range(blocks) as number:
            places = [lanes(width) + start for start in range(0, block, width)]
            is_whole, items = same(depth, blocks * block), []
            for at in (number * block + place for place in places):
                items.append(as_term(n.let(e.guarded(is_whole or at < depth, x[row, at], 0))))
            if p.pairs_by:
                step, items = _as_integers(n, items)
                n.store(totals[row, number, 1], step)
            total = across("add", as_term(sum(items[1:], items[0])))
            n.store(totals[row, number, 0], e.cast(total, FLOAT32))
            for place, item in zip(places, items):
                new = e.cast(item, np.int16) if p.pairs_by else item * _worth(place, p.bits)
                n.store(own[row, number, place], new)

    once_for_tensors(n, write, ("blocks", p.bits, p.pairs_by), [p.left, left, sums])
    each = blocks * block // (2 if p.pairs_by else 1)
    words = packed(left.buffer, INT32 if p.pairs_by else FLOAT32, (rows, each))
    return replace(p, left=words, sums=sums)


def _as_integers(n: Builder, items: Sequence[Term]) -> tuple[Scalar, list[Term]]:
    """Return a step, and the nearest multiples of it, which fit 16 bits. NaN spoils the step."""
    largest: Scalar = e.bitcast(e.constant(2.0**-100, FLOAT32), INT32)
    for item in items:
        largest = e.maximum(e.bitcast(abs(item), INT32), largest)
    peak = n.let(e.bitcast(across("maximum", as_term(largest)), FLOAT32))
    factor, rounder = n.let(32767.0 / as_term(peak)), e.constant(ROUNDER, FLOAT32)
    shifted = (e.bitcast(e.apply("fma", x, factor, rounder), INT32) for x in items)
    return as_term(peak) * (1 / 32767), [
        as_term(n.let(x - e.bitcast(rounder, INT32))) for x in shifted
    ]


def _worth(place: Size, bits: int) -> Term:
    """A code is masked where it lies, which saves a shift, so its factor is made that much smaller.

    The last in a word is shifted instead, as its top bit would be a sign.
    """
    count, own = 32 // bits, e.cast(place, INT32)
    own = own & count - 1
    shift = e.where(e.equal(own, count - 1), 0, (own & 1) * 16 + (own >> 1) * bits)
    return e.bitcast((127 - shift) << 23, FLOAT32)


def _multiply(n: Builder, p: _Product) -> None:
    def write(steps: Tensor, out: Tensor, left: Tensor, *others: Tensor) -> None:
        step, parts = e.plain(steps.term), list(others)
        sums = parts.pop() if p.sums else None
        own, rows = replace(p, out=out, left=left, parts=parts, sums=sums), out.dims[0]
        if isinstance(rows, int):
            return _tiles(n, own, rows, -(-rows // -(-rows // _TALL)), step)
        with n.when(e.equal(rows, 1)):
            _tiles(n, own, 1, 1, step)
        with n.otherwise():
            _tiles(n, own, rows, _TALL, step)
        return None

    tensors = [Tensor((), as_term(n.step)), p.out, p.left, *p.parts, *filter(None, [p.sums])]
    once_for_tensors(n, write, ("narrow", p.bits, p.pairs_by, len(p.parts)), tensors)


def _tiles(n: Builder, p: _Product, rows: Size, tall: int, step: Size) -> None:
    """A tile that would reach past the end repeats the last row or panel.

    A short tile takes several panels. They lie far apart, since memory gives more to a few long
    streams than to one.
    """
    (panels, words), depth = map(_number, p.parts[0].dims[:2]), _number(p.left.dims[1])
    vectors = min(n.target.registers // 2 // tall, sums_under_way(n))
    span = min(2 ** (vectors.bit_length() - 1) * p.width, PANEL)  # Of each of a tile's panels.
    groups = -(-panels // max(vectors * p.width // PANEL, 1))
    work = (rows + 2) * (panels * depth * PANEL // p.width) // 2
    block = tall * _TILES_IN_A_TASK
    lengths = [n.size(ceil(rows, block)), groups]
    # Odd steps read the panels backwards, to meet the cache's newest lines.
    is_cached = (
        panels * words * PANEL * p.parts[0].dtype.itemsize <= _CACHED * n.target.second_cache
    )
    is_odd = is_cached and same(rows, 1) and e.not_(e.equal(step & 1, 0))
    with n.nest(work, count_of(lengths), is_odd) as task:
        top, group = unravel(n, task, lengths)
        top = 0 if same(lengths[0], 1) else top * block
        stop = n.size(e.minimum(top + block, rows))
        own = [group + first for first in range(0, panels, groups)]
        own[-1] = n.size(e.minimum(own[-1], panels - 1)) if panels % groups else own[-1]
        with n.range(stop, top, tall) as row, n.range(PANEL, 0, span) as first:
            numbers = [row + k for k in range(tall)]
            if not same(rows % tall, 0):
                numbers[1:] = [n.size(e.minimum(at, rows - 1)) for at in numbers[1:]]
            columns = [(panel, first + k) for panel in own for k in range(0, span, p.width)]
            tile = _Tile(n, p, numbers, columns)
            tile.store(tile.of_codes() if p.sums else tile.of_floats())


@dataclass(frozen=True)
class _Tile:
    """Every tile sums in one order, so a row's result does not depend on the rows beside it."""

    n: Builder
    p: _Product
    rows: Sequence[Size]
    columns: Sequence[tuple[Size, Size]]  # Each vector's panel, and where it starts in that.

    def _sums(self, dtype: np.dtype) -> list[list[Term]]:
        """Return a variable for each vector, and in it for each row."""
        zero, own = e.constant(0, dtype), lanes(self.p.width)
        return [[self.n.variable(zero, own) for _ in self.rows] for _ in self.columns]

    def _vectors(self, part: Tensor, at: Size) -> list[Term]:
        return [part[panel, at, lanes(self.p.width) + first] for panel, first in self.columns]

    def _prefetch(self, part: Tensor, at: Size) -> None:
        for panel in dict.fromkeys(panel for panel, _ in self.columns):
            ahead = part[panel, at, 0].args[0] + _AHEAD // part.dtype.itemsize
            self.n.emit(Prefetch(e.load(part.buffer, ahead, part.dtype)))

    def _add(self, sums: Sequence[Sequence[Term]], at: Size, weights: Iterable[Scalar]) -> None:
        n, p = self.n, self.p
        weights = [n.let(x) for x in weights]
        for row, totals in zip(self.rows, zip(*sums)):
            factor = n.let(p.left[row, at])
            for total, weight in zip(totals, weights):
                if p.pairs_by:
                    n.set(total, pair_dot(p.pairs_by, total, factor, weight))
                else:
                    n.set(total, e.apply("fma", factor, weight, total))

    def _few_at_a_time(self) -> list[slice]:
        count = _HELD * self.n.target.registers // 16
        return [slice(k, k + count) for k in range(0, len(self.columns), count)]

    def of_floats(self) -> list[list[Term]]:
        """Each stage of the depth sums from zero, as a running sum's error grows with it."""
        n, (panels,), totals = self.n, self.p.parts, self._sums(FLOAT32)
        depth = _number(self.p.left.dims[1])

        def add(sums: list[list[Term]], pair: Size, count: int) -> None:
            """Add two neighbouring places of the depth, which fill a cache line, or the first."""
            for some in self._few_at_a_time():
                weights: Iterable[Sequence[Scalar]]
                if panels.dtype == INT32:
                    words = (as_term(n.let(x)) for x in self._vectors(panels, pair)[some])
                    weights = zip(*map(_bfloat16s, words))
                else:
                    rows = (self._vectors(panels, 2 * pair + k)[some] for k in range(count))
                    weights = ([extended(n.target, x) for x in row] for row in rows)
                for k, own in zip(range(count), weights):
                    self._add(sums[some], 2 * pair + k, own)

        with n.range(depth // 2, 0, SHORT_SUM // 2) as start:
            sums = self._sums(FLOAT32)
            with n.range(e.minimum(start + SHORT_SUM // 2, depth // 2), start) as pair:
                self._prefetch(panels, pair if panels.dtype == INT32 else 2 * pair)
                add(sums, pair, 2)
            for total, own in zip(chain(*totals), chain(*sums)):
                n.set(total, total + own)
        if depth % 2:
            add(totals, depth // 2, 1)
        return totals

    def of_codes(self) -> list[list[Term]]:
        n, p, totals = self.n, self.p, self._sums(FLOAT32)
        panels, blocks = p.parts[0], _number(p.parts[1].dims[1])
        words, fields = _number(panels.dims[1]) // blocks, 32 // p.bits // (2 if p.pairs_by else 1)
        with n.range(blocks) as block:
            self._prefetch(p.parts[1], block)
            sums = self._sums(INT32 if p.pairs_by else FLOAT32)
            with n.range(words) as word:
                self._prefetch(panels, at := block * words + word)
                for some in self._few_at_a_time():
                    loaded = [as_term(n.let(x)) for x in self._vectors(panels, at)[some]]
                    for field in range(fields):
                        codes = (self._codes(x, field) for x in loaded)
                        self._add(sums[some], at * fields + field, codes)
            self._add_block(totals, sums, block)
        return totals

    def _codes(self, word: Term, field: int) -> Scalar:
        bits, mask = self.p.bits, 2**self.p.bits - 1
        if self.p.pairs_by:
            return (word >> field * bits if field else word) & mask * 0x10001
        if (shift := shift_of(field, bits)) + bits == 32:
            return e.cast(e.bitcast(e.bitcast(word, np.uint32) >> shift, INT32), FLOAT32)
        return e.cast(word & mask << shift, FLOAT32)

    def _add_block(self, totals: list[list[Term]], sums: list[list[Term]], block: Size) -> None:
        n, p = self.n, self.p
        assert p.sums
        for k, parts in enumerate(zip(*(self._vectors(x, block) for x in p.parts[1:]))):
            scale, *zero = (n.let(extended(n.target, x)) for x in parts)
            for row, total, own in zip(self.rows, totals[k], sums[k]):
                less = -(zero[0] if zero else 2 ** (p.bits - 1))
                centred = e.apply("fma", p.sums[row, block, 0], less, e.cast(own, FLOAT32))
                worth = scale * p.sums[row, block, 1] if p.pairs_by else scale
                n.set(total, e.apply("fma", centred, worth, total))

    def store(self, totals: list[list[Term]]) -> None:
        out, width = self.p.out, self.p.width
        for (panel, start), vectors in zip(self.columns, totals):
            first = panel * PANEL + start
            limit = None if same(out.dims[1] % PANEL, 0) else out.dims[1] - first
            for row, total in zip(self.rows, vectors):
                self.n.store(out[row, first + lanes(width, limit)], total)
