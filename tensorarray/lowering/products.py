"""Matrix products: which way each is taken, and a loop's products for many steps at once."""

from __future__ import annotations

import numpy as np

from ..base.dtypes import FLOAT32, FLOAT64, INT32
from ..loops import expressions as e
from ..loops.builder import Builder
from ..loops.expressions import Scalar, Size
from ..loops.folds import fold
from ..loops.indices import count_of, same
from ..loops.nests import assign, cheap, early, is_invariant, stored
from ..loops.tensors import Tensor, astype, in_layout, packed, widened
from ..loops.views import head, pick, sliced
from .byte_products import multiply_bytes
from .narrow import NarrowMatrix, narrow_product
from .tiles import multiply_by_tiles, pack

_CHUNK_ROWS = 48  # A chunk fills half the second cache, but fewer rows do not pay for the matrix.
_FEW_INPUTS = 4  # So shallow a product costs less than reading it back, and spares the cache.


def product(
    n: Builder, a: Tensor, b: Tensor, batch: int = 0, depth: int = 1, out: Tensor | None = None
) -> Tensor:
    """Multiply [*batch, *rows, *depth] by [*batch, *depth, columns]. Their dims must fit.

    `batch` and `depth` count those axes. uint8 by int8 gives int32.
    """
    if isinstance(b, NarrowMatrix) and not batch and depth == b.rank - 1:
        result = narrow_product(n, a, b)
        if out:
            assign(n, out, result)
        return out or result
    if (a.dtype, b.dtype) == (np.uint8, np.int8):
        return _of_bytes(n, a, stored(n, b), batch, depth, out)
    dims, dtype = (*a.dims[: a.rank - depth], b.dims[-1]), a.dtype
    rows, length = count_of(dims[batch:-1]), count_of(b.dims[batch:-1])
    a, b = widened(a), widened(stored(n, b))
    is_thin = same(dims[-1], 1) or same(length, 1) or (same(rows, 1) and not is_invariant(n, b))
    if a.dtype.kind != "f" or is_thin or same(length, 0) or same(count_of(dims), 0):
        result = astype(_by_sums(n, a, b, batch, depth), dtype)
    else:
        result = out if out and out.dtype == a.dtype else n.new(a.dtype, dims)
        a = stored(n, a)
        multiply_by_tiles(n, result, a, pack(n, b, batch), batch, depth)
        result = astype(result, dtype)
    if out and result is not out:
        assign(n, out, result)
    return out or result


def _of_bytes(
    n: Builder, a: Tensor, b: Tensor, batch: int, depth: int, out: Tensor | None
) -> Tensor:
    dims = (*a.dims[: a.rank - depth], b.dims[-1])
    if same(dims[-1], 1) or any(same(dim, 0) for dim in (*a.dims, *dims)):
        return product(n, astype(a, INT32), astype(b, INT32), batch, depth, out)
    out = out or n.new(INT32, dims)
    multiply_bytes(n, out, a, b, batch, depth)
    return out


def _by_sums(n: Builder, a: Tensor, b: Tensor, batch: int, depth: int) -> Tensor:
    a = a if same(b.dims[-1], 1) else cheap(n, a)
    inner = range(a.rank - depth, a.rank)
    terms = n.tensor((*a.dims, b.dims[-1]), lambda *i: a[i[:-1]] * b[i[:batch] + i[inner.start :]])
    if not same(b.dims[-1], 1):  # Vectors run along whichever axis `b` has fastest.
        fastest = next(k for k in reversed(b.order) if not same(b.dims[k], 1))
        last = (*inner, a.rank) if fastest == b.rank - 1 else (a.rank, *inner)
        terms = in_layout(terms, (*range(inner.start), *last))
    return fold(n, "add", terms, inner, is_product=True)


def _written_out(n: Builder, a: Tensor, b: Tensor, depth: int) -> Tensor:
    def element(*i: Size) -> Scalar:
        total = a[(*i[:-1], 0)] * b[0, i[-1]]
        for k in range(1, depth):
            total = e.apply("fma", a[(*i[:-1], k)], b[k, i[-1]], total)
        return total

    return in_layout(n.tensor((*a.dims[:-1], b.dims[-1]), element), range(a.rank))


def row_product(n: Builder, whole: Tensor, position: Size, matrix: Tensor) -> Tensor:
    """Return `whole[position] @ matrix`, for a loop that counts through the rows.

    Rows are multiplied a chunk at a time, which is several times as fast as one by one.
    """
    before, (length, *rest, _), columns = n.scopes[-1].before, whole.dims, matrix.dims[-1]
    if isinstance(depth := matrix.dims[0], int) and 0 < depth <= _FEW_INPUTS:
        if whole.dtype in (FLOAT32, FLOAT64) and is_invariant(n, matrix):
            return _written_out(n, cheap(n, pick(n, whole, 0, position)), early(n, matrix), depth)
    if before is None or not (is_invariant(n, whole) and is_invariant(n, matrix)):
        return product(n, pick(n, whole, 0, position), matrix)
    with n.ahead(before, n.depth - 1):
        each, row_bytes = count_of(rest), (columns + whole.dims[-1]) * whole.dtype.itemsize
        most = e.maximum(e.divide(n.target.second_cache // 2, row_bytes)[0], _CHUNK_ROWS - 1 + each)
        count = n.size(e.minimum(e.divide(most, each)[0], length))
        # Not rounded down to whole steps, so that a smaller batch never needs more room.
        room = n.new(whole.dtype, (e.minimum(most, length * each), columns))
        chunk = packed(room.buffer, whole.dtype, n.named((count, *rest, columns)))
        first, filled = n.variable(0), n.variable(0)
        matrix = matrix if isinstance(matrix, NarrowMatrix) else stored(n, matrix)
    with n.when(e.not_(e.below(position - first, filled))):
        start: Size = 0
        if not same(count, length):
            is_backwards = (position < first) | e.equal(position, length - 1)
            start = n.size(e.where(is_backwards, e.maximum(position + 1 - count, 0), position))
            count = n.size(e.minimum(count, length - start))
        n.set(first, start)
        n.set(filled, count)
        product(n, sliced(n, whole, 0, start, count), matrix, out=head(n, chunk, count))
    return pick(n, chunk, 0, n.size(position - first))
