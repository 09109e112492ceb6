"""Ops that join a list of tensors, or cut a tensor into one."""

from __future__ import annotations

from functools import partial, reduce
from itertools import accumulate, pairwise
from typing import Any

from ....graph.ir import Value
from ...imperative.values import List, Raises, Rows, Tensor, known
from ...table import OpTable
from ..call import Call
from ..dtypes import promoted
from .indexing import part_of

op = OpTable()
_MOST_PIECES = 16  # More than these are an array, even if their number is known.


def _alike(c: Call, tensors: list[Value]) -> list[Value]:
    if not tensors:
        raise Raises(f"{c.node.kind} needs a list that is not empty")
    dtype = reduce(promoted, (x.dtype for x in tensors))
    return [c.value(x, dtype) for x in tensors]


def _filled(c: Call, rows: Rows) -> Value:
    (array,) = rows.arrays
    c.require(c("greater", c("size", array), 0), "the list must not be empty")
    return array


@op("stack")
def stack(c: Call, tensors: Any, /, dim: Any = 0) -> Value:
    if isinstance(tensors, Rows):
        return c("stack_array", _filled(c, tensors), axis=known(dim, "the dim"))
    return c("stack", *_alike(c, tensors), axis=known(dim, "the dim"))


@op("cat concat concatenate")
def cat(c: Call, tensors: Any, /, dim: Any = 0) -> Value:
    if isinstance(tensors, Rows):
        array = _filled(c, tensors)  # If ranks differ, there may be empty vectors to skip.
        join = "concat_filled" if array.rank is None else "concat_array"
        return c(join, array, axis=known(dim, "the dim"))
    values = _alike(c, tensors)
    kept = [x for x in values if x.shape != (0,)]  # PyTorch skips these, whatever the rank.
    if len(kept) < len(values):  # In a loop, its rank must stay apart from theirs.
        kept = [c.ranked(x, c.rank(x)) for x in kept]
    return c("concat", *kept, axis=known(dim, "the dim")) if kept else values[0]


@op("hstack vstack")
def stack_along(c: Call, tensors: Any, /) -> Value:
    least = 1 if c.node.kind == "aten::hstack" else 2
    if isinstance(tensors, Rows):
        rank = c.rank(tensors.arrays[0])
        if rank >= least:
            return cat(c, tensors, int(least == 1 and rank > 1))
        stacked = stack(c, tensors)
        return c("expand_dims", stacked, axis=1) if rank + 1 < least else stacked
    raised = [c("reshape", x, [*[1] * (least - c.rank(x)), *c.dims(x)]) for x in tensors]
    return cat(c, raised, int(least == 1 and any(c.rank(x) > 1 for x in raised)))


def _array_of(c: Call, array: Value) -> List:
    pieces = List(Rows(Tensor, (array,)), c.b.origin)
    c.flow.link(pieces, c.given[0])
    return pieces


@op("unbind")
def unbind(c: Call, x: Value, /, dim: Any = 0) -> Any:
    dim = known(dim, "the dim") if x.rank is None else c.axis_of(x, dim)
    if (count := c.node.unpacked) is None:
        return _array_of(c, c("unstack", x, axis=dim))
    c.require(c("equal", c.b.dim(x, dim), count), f"expected {count} pieces")
    return [part_of(c, c.key(x, dim, index)) for index in range(count)]


def _pieces(c: Call, x: Value, dim: int, edges: list[Any]) -> list[Any]:
    return [part_of(c, c.key(x, dim, slice(*bounds))) for bounds in pairwise(edges)]


def _ceil_div(c: Call, x: Value, y: Value) -> Value:
    return c("neg", c("floor_div", c("neg", x), y))


def _evenly(c: Call, x: Value, dim: int, width: Value, count: Value, wanted: int | None) -> Any:
    if isinstance(count.as_dim, int) and count.as_dim <= _MOST_PIECES:
        wanted = count.as_dim
    if wanted is not None:
        c.require(c("equal", count, wanted), f"expected {wanted} pieces")
        return _pieces(c, x, dim, [*(c("mul", width, i) for i in range(wanted)), None])
    left = c("sub", c.b.dim(x, dim), c("mul", c("range", 0, count, 1), width))
    return _array_of(c, c("split_array", x, c("minimum", left, width), axis=dim))


@op("split split_with_sizes unsafe_split")
def split(c: Call, x: Value, sizes: Any, /, dim: Any = 0) -> Any:
    length = c.b.dim(x, known(dim, "the dim"))
    if isinstance(sizes, Rows):
        return _array_of(c, c("split_array", x, c("stack_array", *sizes.arrays, axis=0), axis=dim))
    if isinstance(sizes, list):
        edges = list(accumulate(c.as_ints(sizes), partial(c, "add"), initial=c.as_int(0)))
        c.require(c("equal", edges[-1], length), "the sizes must add up to the dim")
        return _pieces(c, x, dim, edges)
    width = c.as_int(sizes)
    c.require(c("greater", width, 0), "the size must be positive")
    return _evenly(c, x, dim, width, c("maximum", _ceil_div(c, length, width), 1), c.node.unpacked)


@op("chunk unsafe_chunk")
def chunk(c: Call, x: Value, chunks: Any, /, dim: Any = 0) -> Any:
    return _chunks(c, x, c.as_int(chunks), known(dim, "the dim"), c.node.unpacked)


@op("prim::ConstantChunk")
def constant_chunk(c: Call, x: Value, /) -> Any:
    count = c["chunks"]
    pieces = _chunks(c, x, c.as_int(count), c["dim"], count)
    return pieces[0] if count == 1 else tuple(pieces)


def _chunks(c: Call, x: Value, chunks: Value, dim: int, wanted: int | None) -> Any:
    c.require(c("greater", chunks, 0), "the number of chunks must be positive")
    length = c.b.dim(x, dim)
    width = _ceil_div(c, length, chunks)
    count = c("where", c("equal", length, 0), chunks, _ceil_div(c, length, c("maximum", width, 1)))
    return _evenly(c, x, dim, width, count, wanted)


@op("tensor_split")
def tensor_split(c: Call, x: Value, parts: Any, /, dim: Any = 0) -> Any:
    if isinstance(parts, Value) and parts.rank == 1:
        parts = c.items(parts)
    if isinstance(parts, list):
        return _pieces(c, x, dim, [None, *c.as_ints(parts), None])
    length = c.b.dim(x, known(dim, "the dim"))
    width, spare = c("floor_div", length, known(parts)), c("mod", length, parts)
    edges = [c("add", c("mul", width, i), c("minimum", spare, i)) for i in range(parts + 1)]
    return _pieces(c, x, dim, edges)


@op("broadcast_tensors")
def broadcast_tensors(c: Call, tensors: Any, /) -> Any:
    items = c.flow.read(c.given[0]) if isinstance(tensors, list) else known(tensors)
    shape = c("shape", reduce(partial(c, "or"), (c.value(x, bool) for x in tensors)))
    return [c.flow.view(item, lambda base: c("broadcast_to", base, shape), None) for item in items]


@op("meshgrid")
def meshgrid(c: Call, vectors: Any, /, indexing: str = "ij") -> Any:
    order = list(range(len(vectors)))
    order[:2] = order[1::-1] if indexing == "xy" else order[:2]
    shape = [c.b.dim(c.ranked(vectors[i], 1), 0) if vectors[i].rank != 0 else 1 for i in order]

    def spread(axis: int, base: Value) -> Value:
        return c("broadcast_to", c.b.index(base, ..., *[None] * (len(order) - axis - 1)), shape)

    pairs = zip(c.flow.read(c.given[0]), order)
    return [c.flow.view(item, partial(spread, axis), None) for item, axis in pairs]


@op("pad_sequence")
def pad_sequence(c: Call, tensors: Any, batch_first: Any, fill: Any, /) -> Value:
    array = _filled(c, c.flow.rows(c.flow.read(c.given[0])))
    rank, count = c.rank(array), c("size", array)

    def measure(index: Value, most: Value) -> list[Any]:
        return [True, c("maximum", most, c.b.dim(c("read", array, index), 0))]

    def lengthen(index: Value, done: Value) -> list[Any]:
        x = c("read", array, index)
        after = [c("sub", longest, c.b.dim(x, 0)), *[0] * (rank - 1)]
        padded = c("pad", x, [0] * rank, after, c.value(fill, x.dtype), mode="constant")
        return [True, c("append", done, padded)]

    (longest,) = c.b.loop(measure, [c.as_int(0)], trips=count)
    with c.b.at(f"{c.b.origin}/padded"):
        (result,) = c.b.loop(lengthen, [c("new_array", 0, dtype=array.dtype)], trips=count)
    return c("stack_array", result, axis=0 if known(batch_first) else 1)
