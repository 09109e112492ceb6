"""Matrix products: which way each is taken, and a loop's products for many steps at once."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ..graph.types import INT32
from . import expressions as e
from .nests import ceil
from .tensors import AXES, Tensor, packed, same
from .terms import Size, exact_quotient, slope
from .tiles import Tiles

_CHUNK_BYTES = 2**17  # Well within the second cache,
_CHUNK_ROWS = 48  # unless that has too few rows to pay for reading the matrix.


def _has_seven_bits(weights: Tensor) -> bool:
    """Whether two of their products with any unsigned bytes add up within an int16."""
    if weights.term.data.kind != "constant":
        return False
    known = weights.term.data.place
    return known.dtype == np.int8 and known.min() >= -64 and known.max() <= 64


class Products(Tiles):
    def product(
        self, a: Tensor, b: Tensor, batch: int = 0, depth: int = 1, out: Tensor | None = None
    ) -> Tensor:
        """Multiply [*batch, *rows, *depth] by [*batch, *depth, columns]. Their dims must fit.

        uint8 by int8 gives int32.
        """
        if (a.dtype, b.dtype) == (np.uint8, np.int8):
            return self._of_bytes(a, self.stored(b), batch, depth, out)
        dims, dtype = (*a.dims[: a.rank - depth], b.dims[-1]), a.dtype
        rows, length = math.prod(dims[batch:-1]), math.prod(b.dims[batch:-1])
        a, b = self.widened(a), self.widened(self.stored(b))
        is_thin = same(dims[-1], 1) or same(length, 1) or (same(rows, 1) and not self.lasts(b))
        if a.dtype.kind != "f" or is_thin or same(length, 0) or same(math.prod(dims), 0):
            result = self.astype(self._by_sums(a, b, batch, depth), dtype)
        else:
            result = out if out and out.dtype == a.dtype else self.new(a.dtype, dims)
            self.tiled(result, self.stored(a), b, batch, depth)
            result = self.astype(result, dtype)
        if out and result is not out:
            self.assign(out, result)
        return out or result

    def _of_bytes(self, a: Tensor, b: Tensor, batch: int, depth: int, out: Tensor | None) -> Tensor:
        dims, length = (*a.dims[: a.rank - depth], b.dims[-1]), a.dims[-1]
        if same(dims[-1], 1) or any(same(dim, 0) for dim in (*a.dims, *dims)):
            return self.product(self.astype(a, INT32), self.astype(b, INT32), batch, depth, out)
        count = self.size(ceil(length, 4))

        def word(*i: Size) -> Any:
            def byte(k: int) -> Any:
                item = e.bitcast(b[(*i[:-2], 4 * i[-2] + k, i[-1])], np.uint8)
                is_inside = same(4 * count, length) or 4 * i[-2] + k < length
                return e.cast(e.guarded(is_inside, item, 0), INT32) << 8 * k

            return byte(0) | byte(1) | byte(2) | byte(3)

        right = self.tensor((*b.dims[:-2], count, b.dims[-1]), word)
        out, way = out or self.new(INT32, dims), "narrow" if _has_seven_bits(b) else "pairs"
        self.tiled(out, self._words(a, count), right, batch, depth, without_vnni=way)
        return out

    def _words(self, a: Tensor, count: Size) -> Tensor:
        """Return bytes four at a time along the last axis, which is filled out with zeros."""
        length, last = a.dims[-1], AXES[a.rank - 1]
        if a.is_view and same(4 * count, length) and (slope(a.term.args[0], last) or (0,))[0] == 1:
            start = exact_quotient(e.substitute(a.term.args[0], {last: 0}), 4)
            if start is not None:
                index = start + (0 if same(count, 1) else last)
                return Tensor((*a.dims[:-1], count), e.load(a.term.data, index, INT32))
        whole = self.tensor(
            (*a.dims[:-1], 4 * count),
            lambda *i: e.guarded(same(4 * count, length) or i[-1] < length, a[i], 0),
        )
        return self.reinterpreted(whole, INT32, (*a.dims[:-1], count))

    def _by_sums(self, a: Tensor, b: Tensor, batch: int, depth: int) -> Tensor:
        a = a if same(b.dims[-1], 1) else self.cheap(a)
        inner = range(a.rank - depth, a.rank)
        terms = self.tensor(
            (*a.dims, b.dims[-1]),
            lambda *i: e.apply("mul", a[i[:-1]], b[(*i[:batch], *i[inner.start :])]),
        )
        # Vectors run along whichever axis `b` has fastest.
        if not same(b.dims[-1], 1):
            fastest = next(k for k in reversed(b.order) if not same(b.dims[k], 1))
            rest = tuple(range(inner.start))
            last = (*inner, a.rank) if fastest == b.rank - 1 else (a.rank, *inner)
            terms.order = rest + last
        return self.fold("add", terms, inner, in_blocks=True)

    def row_product(self, whole: Tensor, position: Size, matrix: Tensor) -> Tensor:
        """Return `whole[position] @ matrix`, for a loop that counts through the rows.

        Rows are multiplied a chunk at a time, which is several times as fast as one by one.
        """
        before, (length, *rest, _), columns = self.scopes[-1].before, whole.dims, matrix.dims[-1]
        if before is None or not (self.lasts(whole) and self.lasts(matrix)):
            return self.product(
                self.tensor(whole.dims[1:], lambda *i: whole[(position, *i)]), matrix
            )
        with self.ahead(before, self.depth - 1):
            each, row_bytes = math.prod(rest), (columns + whole.dims[-1]) * whole.dtype.itemsize
            most = self.maximum(e.divide(_CHUNK_BYTES, row_bytes)[0], _CHUNK_ROWS - 1 + each)
            count = self.size(self.minimum(e.divide(most, each)[0], length))
            # Not rounded down to whole steps, so that a smaller batch never needs more room.
            room = self.new(whole.dtype, (self.minimum(most, length * each), columns))
            chunk = packed(room.term.data, whole.dtype, self.named((count, *rest, columns)))
            first, filled = self.variable(0), self.variable(0)
            matrix = self.stored(matrix)
        with self.when(e.not_(e.apply("below", position - first, filled))):
            is_backwards = (position < first) | e.equal(position, length - 1)
            start = e.where(is_backwards, self.maximum(position + 1 - count, 0), position)
            self.set(first, start := self.size(start))
            if not same(count, length):
                count = self.size(self.minimum(count, length - start))
            else:
                self.set(first, start := 0)
            self.set(filled, count)
            rows = self.along(whole, 0, count, lambda k: start + k)
            self.product(rows, matrix, out=self.along(chunk, 0, count, lambda k: k))
        at = self.size(position - first)
        return self.tensor(chunk.dims[1:], lambda *i: chunk[(at, *i)])
