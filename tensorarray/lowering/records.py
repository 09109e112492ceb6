"""A tensor crosses to a kernel or to the host as a `Packed` record: its address and its shape."""

from __future__ import annotations

import numpy as np

from ..base.dtypes import INT64
from ..base.limits import MAX_RANK
from ..kernels.frames import Packed
from ..loops import expressions as e
from ..loops.buffers import PORTS, Borrowed
from ..loops.builder import Builder
from ..loops.expressions import Buffer
from ..loops.folds import fold_all
from ..loops.nests import assign, contiguous
from ..loops.tensors import Tensor, astype, packed
from ..loops.views import integers, sliced
from .items import AnyTensor, Rankless, buffers_in, elements, shape_of

ITEMSIZE, _DATA, _SHAPE = (Packed.offsets[name] for name in ("itemsize", "data", "shape"))


def port(number: int) -> Tensor:
    return packed(PORTS, INT64, [Packed.words], offset=number * Packed.words)


def describe(n: Builder, record: Tensor, x: AnyTensor) -> set[Buffer]:
    """Fill a record, and return the buffers that it points to."""
    items = contiguous(n, elements(x))
    n.store(record[ITEMSIZE], x.dtype.itemsize)
    n.store(record[_DATA], e.address(items.buffer, (items.start() or 0) * x.dtype.itemsize))
    fill_shape(n, record, _SHAPE, shape_of(n, x))
    return buffers_in(items)


def fill_shape(n: Builder, record: Tensor, start: int, dims: Tensor) -> None:
    rank = dims.count
    n.check(rank <= MAX_RANK, "shape", "{} dims are more than {}", rank, MAX_RANK)
    n.store(record[start], rank)
    if isinstance(rank, int):
        for axis, dim in enumerate(integers(n, dims)):
            n.store(record[start + 1 + axis], dim)
    else:
        assign(n, sliced(n, record, 0, start + 1, rank), astype(dims, INT64))


def described(n: Builder, record: Tensor, dtype: np.dtype, rank: int | None) -> AnyTensor:
    """Return the tensor that a record points to."""
    buffer, actual = Borrowed(n.let(record[_DATA]), depth=n.depth), record[_SHAPE]
    shape = sliced(n, record, 0, _SHAPE + 1, n.size(actual))
    if rank is None:
        return Rankless(packed(buffer, dtype, [n.size(fold_all(n, "mul", shape))]), shape)
    n.check(e.equal(shape.count, rank), "shape", "expected {} dims, but got {}", rank, actual)
    return packed(buffer, dtype, [n.size(shape[axis]) for axis in range(rank)])
