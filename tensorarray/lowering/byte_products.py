"""Exact products of unsigned bytes by signed ones, in int32.

Without VNNI, x86's fastest instruction adds two products in 16 bits, and saturates if both weights
are large and of one sign. Trained weights have few such pairs. So those are clipped, and what they
lose is multiplied apart. Other weights are widened to 16 bits, which takes half as long again.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ..base.dtypes import BOOL, INT32, INT64
from ..loops import expressions as e
from ..loops.buffers import Constant, header_word
from ..loops.builder import Builder
from ..loops.expressions import Scalar, Size, Term
from ..loops.indices import ceil, same, slope, substitute
from ..loops.nests import assign, early
from ..loops.tensors import AXES, Tensor, packed
from ..loops.vectors import ByteDot
from ..loops.views import mapped, reinterpreted
from .tiles import Excess, multiply_by_tiles, pack, panel_shape

_MOST_IN_A_PAIR = 128  # 255 times this fits an int16.
_MOST_EXCESS = 0.35  # Of the weights' vectors. With more, widening them all is faster.


def multiply_bytes(
    n: Builder,
    out: Tensor,
    a: Tensor,
    b: Tensor,
    batch: int,
    depth: int,
    patches: Callable[[Tensor], Tensor] = lambda x: x,
) -> None:
    """As `product`, of `patches(a)`. That must be a view which leaves the last axis as it is."""
    words, weights = _words(n, a), _words_of_columns(n, b)
    width, vectors = panel_shape(n, weights)
    has_pairs = n.target.has_byte_pairs and width >= 4
    method = ByteDot.SEVEN_BIT if _has_seven_bits(b) else ByteDot.WIDENED
    excess = None
    if method is ByteDot.WIDENED and has_pairs and not (batch or n.target.may_have_vnni):
        if excess := _excess(n, b, weights, width, vectors):
            method, weights = ByteDot.SEVEN_BIT, mapped(n, _clipped, weights)
    panels = replace(pack(n, weights, batch, (width, vectors)), excess=excess)

    def multiply(own: ByteDot) -> None:
        left = _widened(n, words) if own is ByteDot.WIDENED else words
        multiply_by_tiles(n, out, patches(left), panels, batch, depth, own)

    if not has_pairs:
        multiply(ByteDot.PORTABLE)
    elif n.target.may_have_vnni:
        with n.when(e.cast(header_word("has_dots"), BOOL)):
            multiply(ByteDot.VNNI)
        with n.otherwise():
            multiply(method)
    else:
        multiply(method)


def _has_seven_bits(weights: Tensor) -> bool:
    """Whether two of their products with any unsigned bytes add up within an int16."""
    if not isinstance(weights.buffer, Constant):
        return False
    known = weights.buffer.contents
    return known.dtype == np.int8 and known.min() >= -64 and known.max() <= 64


def _signed(word: Term, place: int) -> Scalar:
    return word << 24 - 8 * place >> 24


def _over(word: Term, place: int) -> Scalar:
    """Return how far a byte takes the sum of its pair past what `pmaddubsw` can hold."""
    total = _signed(word, place - 1) + _signed(word, place)
    return total - e.maximum(e.minimum(total, _MOST_IN_A_PAIR), -_MOST_IN_A_PAIR)


def _clipped(word: Term) -> Scalar:
    second, fourth = (_signed(word, k) - _over(word, k) & 255 for k in (1, 3))
    return word & 0x00FF00FF | second << 8 | fourth << 24


def _excess(n: Builder, b: Tensor, words: Tensor, width: int, vectors: int) -> Excess | None:
    """Return what `_clipped` takes from stored weights, if that is little."""
    if b.known is None or not isinstance(b.buffer, Constant):
        return None
    *outer, length, columns = b.known.shape
    count, steps = -(-columns // (width * vectors)) * vectors, -(-length // 4)
    pairs = np.zeros((*outer, 2 * steps, count * width), bool)
    totals = np.add(b.known[..., :-1:2, :], b.known[..., 1::2, :], dtype=np.int16)
    pairs[..., : length // 2, :columns] = np.abs(totals) > _MOST_IN_A_PAIR
    is_over = np.asarray(pairs.reshape(-1, 2, count, width).any(1).any(-1)).T
    if is_over.mean() > _MOST_EXCESS:
        return None
    # One more entry than is read, so that no table is empty.
    owners, places = (np.append(x, 0).astype(np.int32) for x in np.nonzero(is_over))
    bounds = np.searchsorted(owners[:-1], np.arange(count + 1)).astype(np.int32)
    starts, vector_of, place_of = (
        packed(Constant(x), INT32, x.shape) for x in (bounds, owners, places)
    )

    def index(entry: Size) -> list[Size]:
        at, found = e.cast(place_of[(entry,)], INT64), list[Size]()
        for dim in reversed(words.dims[:-1]):
            at, rest = e.divide(at, dim)
            found.insert(0, rest)
        return found

    def place(entry: Size, axis: Size) -> Scalar:
        return e.cast(
            sum(e.where(e.equal(axis, k), x, 0) for k, x in enumerate(index(entry))), INT32
        )

    def word(entry: Size, lane: Size) -> Scalar:
        column = e.cast(vector_of[(entry,)], INT64) * width + lane
        own = words[(*index(entry), e.minimum(column, columns - 1))]
        return (_over(own, 1) & 255) << 8 | _over(own, 3) << 24

    tables = n.tensor((len(places), words.rank - 1), place), n.tensor((len(places), width), word)
    return Excess(starts, *(early(n, x) for x in tables))


def _words_in_place(a: Tensor, axis: int) -> Tensor | None:
    """Return a view of bytes four at a time along an axis, if they lie so."""
    count, rest = e.divide(a.dims[axis], 4)
    if a.is_view and same(rest, 0) and same((slope(a.term.args[0], AXES[axis]) or (0,))[0], 1):
        start = e.exact_quotient(substitute(a.term.args[0], {AXES[axis]: 0}), 4)
        if start is not None:
            index = start + (0 if same(count, 1) else AXES[axis])
            dims = (*a.dims[:axis], count, *a.dims[axis + 1 :])
            return Tensor(dims, e.load(a.buffer, index, INT32))
    return None


def _words(n: Builder, a: Tensor) -> Tensor:
    """Return bytes four at a time along the last axis, which is filled out with zeros."""
    if view := _words_in_place(a, a.rank - 1):
        return view
    length, count = a.dims[-1], n.size(ceil(a.dims[-1], 4))
    whole = n.tensor(
        (*a.dims[:-1], 4 * count),
        lambda *i: e.guarded(same(4 * count, length) or i[-1] < length, a[i], 0),
    )
    return reinterpreted(n, whole, INT32, (*a.dims[:-1], count))


def _words_of_columns(n: Builder, b: Tensor) -> Tensor:
    """As `_words`, along the axis before the last."""
    if view := _words_in_place(b, b.rank - 2):
        return view
    length, count = b.dims[-2], n.size(ceil(b.dims[-2], 4))

    def word(*i: Size) -> Scalar:
        def byte(k: int) -> Scalar:
            item = e.bitcast(b[(*i[:-2], 4 * i[-2] + k, i[-1])], np.uint8)
            is_inside = same(4 * count, length) or 4 * i[-2] + k < length
            return e.cast(e.guarded(is_inside, item, 0), INT32) << 8 * k

        return byte(0) | byte(1) | byte(2) | byte(3)

    return n.tensor((*b.dims[:-2], count, b.dims[-1]), word)


def _widened(n: Builder, words: Tensor) -> Tensor:
    """Store each word as two of 16-bit integers, and return the first of each pair.

    It has the even bytes, and the next has the odd ones.
    """
    dims = [dim if AXES[k] in words.term.free else 1 for k, dim in enumerate(words.dims)]
    wide = n.new(np.int64, dims)

    def pair(*i: Size) -> Scalar:
        word = e.cast(e.bitcast(words[i], np.uint32), np.uint64)
        return e.bitcast((word | word << 24) & 0x00FF_00FF_00FF_00FF, np.int64)

    assign(n, wide, n.tensor(dims, pair))
    return Tensor(words.dims, e.load(wide.buffer, 2 * wide.term.args[0], INT32))
