"""Ops on the rows of a tensor array that has been made one tensor."""

from __future__ import annotations

from ...array.storage.rules import MAX_SIZE
from ...loops import expressions as e
from ...loops.builder import Builder
from ...loops.nests import assign
from ...loops.tensors import Tensor
from ...loops.views import integer, pick, sliced
from ..context import Context
from ..form import Forms
from ..ownership import lengthened, writable
from ..products import row_product
from .indexing import checked_index

form = Forms()
_PAST_THE_END = "index {} is out of range for an array of size {}"


@form("write_row")
def _write_row(n: Context, x: Tensor, index: Tensor, row: Tensor, *, grow: bool) -> Tensor:
    at, size = integer(n, index), x.dims[0]
    n.check(e.below(at, MAX_SIZE if grow else size), "range", _PAST_THE_END, at, size)
    n.check_dims(row.dims, x.dims[1:])
    if grow:
        x, row = lengthened(n, x, 0, (n.size(e.maximum(size, at + 1)), *x.dims[1:]), row)
        with n.when(at > size):
            skipped = sliced(n, x, 0, size, n.size(at - size))
            assign(n, skipped, n.full(skipped.dims, 0, x.dtype))
    elif not (n.share and n.node in n.share.in_place):
        x, row = writable(n, x, row, order=range(x.rank))
    assign(n, pick(n, x, 0, at), row)
    return x


@form("row_product")
def _row_product(
    n: Builder, whole: Tensor, position: Tensor, matrix: Tensor, *, wrap: bool
) -> Tensor:
    n.check_dims(whole.dims, (*whole.dims[:-1], matrix.dims[0]))
    return row_product(
        n, whole, checked_index(n, integer(n, position), whole.dims[0], wrap), matrix
    )
