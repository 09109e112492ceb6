"""Ops that pick or place elements by position."""

from __future__ import annotations

import sys
from typing import Any

from ....base.dtypes import BOOL, INT64
from ....graph.ir import Value
from ....graph.ops.indexing import WHOLE, set_index
from ... import matrices, picking
from ...imperative.values import Number, Raises, known
from ...table import OpTable
from ...unsupported import Unsupported
from ..call import Call
from .arguments import scalar_as_vector
from .primitives import from_front

op = OpTable()


def part_of(c: Call, key: tuple[Any, ...]) -> Any:
    """Return the view `x[key]` of the first argument."""

    def write(base: Value, new: Value) -> Value:
        whole = all(part is Ellipsis or part == WHOLE for part in key)
        return new if whole else set_index(c.b, base, key, new)

    return c.view(lambda base: c.b.index(base, *key), write)


@op("select")
def select(c: Call, x: Value, dim: Any, index: Any, /) -> Any:
    key, size = c.key(x, dim, c.as_int(index)), c.b.dim(x, dim).as_dim
    if isinstance(size, int) and (
        size == 0 or (isinstance(index, int) and not -size <= index < size)
    ):
        raise Raises(f"aten::select: the index is out of range for a dim of {size}")
    return part_of(c, key)


@op("slice")
def slice_of(
    c: Call, x: Value, dim: Any, /, start: Any = None, end: Any = None, step: Any = 1
) -> Any:
    c.require(c("greater", c.as_int(step), 0), "the step must be positive")
    end = None if end == sys.maxsize else end  # How traces and exports write an open end.
    start, end = (None if bound is None else c.as_int(bound) for bound in (start, end))
    is_whole = (start is None or start.as_dim == 0) and end is None and step == 1
    if isinstance(step, Number):  # Compiled code has slices only of known steps.
        key = c.key(x, dim, slice(start, end))
        stepped = c.key(x, dim, slice(start, end, step.value))

        def read(base: Value) -> Value:
            part = c.b.index(base, *key)
            return c("take", part, c("range", 0, c.b.dim(part, dim), step.value), axis=dim)

        return c.view(read, lambda base, new: set_index(c.b, base, stepped, new))
    return part_of(c, c.key(x, dim, WHOLE if is_whole else slice(start, end, c.as_int(step))))


@op("select_scatter")
def select_scatter(c: Call, x: Value, source: Value, dim: Any, index: Any, /) -> Value:
    return set_index(c.b, x, c.key(x, dim, c.as_int(index)), c.value(source, x.dtype))


@op("slice_scatter")
def slice_scatter(c: Call, x: Value, source: Value, dim: Any, /, *bounds: Any) -> Value:
    part = slice(*(None if bound is None else c.as_int(bound) for bound in bounds[:3]))
    return set_index(c.b, x, c.key(x, dim, part), c.value(source, x.dtype))


@op("narrow")
def narrow(c: Call, x: Value, dim: Any, start: Any, length: Any, /) -> Any:
    size = c.b.dim(x, known(dim, "the dim"))
    first = from_front(c, c.as_int(start), size)
    stop = c("add", first, c.as_int(length))
    for low, high in ((c.as_int(0), first), (first, stop), (stop, size)):
        c.require(c("less_equal", low, high), "the range does not fit the dim")
    return part_of(c, c.key(x, dim, slice(first, stop)))


@op("index_select")
@scalar_as_vector
def index_select(c: Call, x: Value, dim: Any, index: Value, /) -> Value:
    index = c.indices(index)
    index = c("reshape", index, [-1]) if index.rank is None else c.ranked(index, 0, 1)
    return c("take", x, index if index.rank else c.b.index(index, None), axis=known(dim, "the dim"))


@op("embedding")
def embedding(c: Call, table: Value, ids: Value, /, *_for_training: Any) -> Value:
    return c("take", table, c.indices(ids), axis=0)


@op("embedding_renorm")
def limit_norms(c: Call, table: Value, ids: Value, most: Any, order: Any, /) -> Any:
    """Return the table with each row scaled down that is looked up and has a norm above `most`."""
    ids, most = c("reshape", c.indices(ids), [-1]), c.value(most, table.dtype)
    rows = c("take", table, ids, axis=0)
    norms = c("lp_norm", rows, p=known(order), axes=(1,), keepdims=True)
    scale = c("where", c("greater", norms, most), c("div", most, c("add", norms, 1e-7)), 1)
    rows = c("mul", rows, scale)
    return c("scatter_nd", table, c.expand(ids, 1), rows, combine="set", wrap=False)


@op("take")
def take(c: Call, x: Value, index: Value, /) -> Value:
    return c("take", c("reshape", x, [-1]), c.indices(index), axis=0, wrap=True)


def _trimmed(c: Call, x: Value, like: Value, axis: int | None = None) -> Value:
    """Cut `x` to the sizes of `like` on every axis but one."""
    sizes = c.dims(c.ranked(like, c.rank(x)))
    for position, (own, size) in enumerate(zip(c.dims(x), sizes)):
        if position != axis and own is not size:
            c.require(c("less_equal", size, own), "the index is larger than the tensor")
    return c.b.index(x, *(WHOLE if i == axis else slice(size) for i, size in enumerate(sizes)))


@op("gather")
def gather(c: Call, x: Value, dim: Any, index: Value, /) -> Value:
    if index.shape and 0 in index.shape:  # PyTorch then checks neither its rank nor its dtype.
        return c.full(c.dims(index), 0, x.dtype)
    if index.rank == 0:
        return c.scalar(gather(c, x, dim, c.expand(index, 0)))
    x = c.expand(x, 0) if x.rank == 0 else x
    index, axis = c.indices(index), c.axis_of(x, dim)
    return c("take_along", _trimmed(c, x, index, axis), index, axis=axis, wrap=False)


@op("take_along_dim")
def take_along(c: Call, x: Value, index: Value, dim: Any, /) -> Value:
    if dim is None:
        return take(c, x, c("reshape", index, [-1]))
    return c("take_along", x, c.indices(index), axis=c.axis_of(x, dim), wrap=True)


@op("scatter scatter_add")
@scalar_as_vector
def scatter(c: Call, x: Value, dim: Any, index: Value, source: Any, /, reduce: Any = None) -> Value:
    index = c.expand(index, 0) if index.rank == 0 else index
    index, axis = c.ranked(c.indices(index), c.rank(x)), c.axis_of(x, dim)
    updates = c.value(source, x.dtype)
    updates = _trimmed(c, updates, index) if updates.rank != 0 else updates
    combine = (
        "add" if "add" in c.node.kind else {None: "set", "add": "add", "multiply": "mul"}[reduce]
    )
    return c(
        "scatter_nd",
        x,
        picking.coordinates_along(c, index, axis),
        updates,
        combine=combine,
        wrap=False,
    )


def _index_arrays(c: Call, indices: Any) -> list[Value | None]:
    if not isinstance(indices, list):
        raise Unsupported("with a varying number of indices")
    return [x and (c.mask(x) if x.dtype in (BOOL, "uint8") else c.indices(x)) for x in indices]


@op("index")
def index(c: Call, x: Value, indices: Any, /) -> Value:
    return picking.picked(c, x, _index_arrays(c, indices))


@op("index_put")
def index_put(c: Call, x: Value, indices: Any, source: Any, /, accumulate: Any = False) -> Value:
    updates, combine = c.value(source, x.dtype), "add" if known(accumulate) else "set"
    return picking.placed(c, x, _index_arrays(c, indices), updates, combine)


@op("index_copy index_fill index_add")
@scalar_as_vector
def index_along(c: Call, x: Value, dim: Any, index: Value, source: Any, /, alpha: Any = 1) -> Value:
    indices = [*[None] * c.axis_of(x, dim), c("reshape", c.indices(index), [-1])]
    scaled = c("mul", c.value(source, x.dtype), c.value(alpha, x.dtype))
    return index_put(c, x, indices, scaled, "add" in c.node.kind)


@op("nonzero argwhere")
def nonzero(c: Call, x: Value, /) -> Value:
    return c("argwhere", x)


@op("masked_select")
def masked_select(c: Call, x: Value, mask: Value, /) -> Value:
    x = c("where", c.mask(mask), x, x)
    flags = c("broadcast_to", c.mask(mask), c("shape", x))
    return index(c, c("reshape", x, [-1]), [c("reshape", flags, [-1])])


@op("masked_scatter")
def masked_scatter(c: Call, x: Value, mask: Value, source: Value, /) -> Value:
    x = c("where", c.mask(mask), x, x)
    places = c("argwhere", c("reshape", c("broadcast_to", c.mask(mask), c("shape", x)), [-1]))
    used = c("take", c("reshape", source, [-1]), c.arange(c.b.dim(places, 0)), axis=0)
    flat = c("scatter_nd", c("reshape", x, [-1]), places, used, combine="set", wrap=False)
    return c("reshape", flat, c("shape", x))


@op("one_hot")
def one_hot(c: Call, ids: Value, /, num_classes: Any = -1) -> Value:
    ids = c.indices(ids)
    if num_classes == -1:
        count = c("add", c("max", ids, axes=None, keepdims=False), 1)
    else:
        count = c.as_int(num_classes)
    valid = c("and", c("greater_equal", ids, 0), c("less", ids, count))
    c.require(c("all", valid, axes=None, keepdims=False), "a class is out of range")
    return c.value(c("equal", c("expand_dims", ids, axis=-1), c("range", 0, count, 1)), INT64)


def _shifts(c: Call, offset: Any) -> tuple[Value, Value]:
    """Return the row and the column at which a diagonal starts."""
    return c("maximum", c("neg", c.as_int(offset)), 0), c("maximum", c.as_int(offset), 0)


def _last_two(c: Call, x: Value, first: Any, second: Any) -> tuple[int, ...]:
    """Return the order that puts two axes last."""
    pair = c.axis_of(x, first), c.axis_of(x, second)
    return (*(axis for axis in range(c.rank(x)) if axis not in pair), *pair)


def _diagonal(c: Call, x: Value, offset: Any) -> Value:
    top, left = _shifts(c, offset)
    return matrices.diagonal(c, c.b.index(x, ..., slice(top, None), slice(left, None)))


@op("diagonal linalg_diagonal")
def diagonal(c: Call, x: Value, offset: Any, first: Any, second: Any, /) -> Any:
    order = _last_two(c, x, first, second)

    def write(base: Value, new: Value) -> Value:
        moved, (top, left) = c("transpose", base, axes=order), _shifts(c, offset)
        steps, whole = c.arange(c.b.dim(new, -1)), [None] * (len(order) - 2)
        places = [*whole, c("add", steps, top), c("add", steps, left)]
        return c("transpose", index_put(c, moved, places, new), axes=picking.inverse(order))

    return c.view(lambda base: _diagonal(c, c("transpose", base, axes=order), offset), write)


@op("diag_embed")
def diag_embed(c: Call, x: Value, offset: Any, first: Any = -2, second: Any = -1, /) -> Value:
    zero, size, (top, left) = c.like(x, 0), c.b.dim(x, -1), _shifts(c, offset)
    square = c(
        "where", c("equal", matrices.diagonal_offsets(c, size, size), 0), c.expand(x, -2), zero
    )
    if offset != 0:
        rest = [0] * (c.rank(x) - 1)
        square = c("pad", square, [*rest, top, left], [*rest, left, top], zero, mode="constant")
    return c("transpose", square, axes=picking.inverse(_last_two(c, square, first, second)))


@op("diag")
def diag(c: Call, x: Value, offset: Any, /) -> Value:
    return (_diagonal if c.ranked(x, 1, 2).rank == 2 else diag_embed)(c, x, offset)
