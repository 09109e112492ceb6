"""Rewrites ways of writing a causal op that would hide its causality, or cost a stream time."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import takewhile

from ...base.shape import product
from ...base.symbols import Symbol
from ...graph.builder import Builder
from ...graph.ir import Graph, Node, Value
from ...graph.ops.indexing import WHOLE, resolved
from ...graph.ops.rules import broadcast_axes, full_shape, with_dim
from ..prune import prune
from ..rewrite import Rewriter
from .views import is_zero

_MOST_CARRIED = 64


def without_idioms(graph: Graph, *, fold: bool) -> Graph:
    return prune(_Idioms(graph, fold=fold).run())


def _reads_from_the_end(loop: Node) -> dict[Node, tuple[int, int]]:
    """Find `items[-k]` of a list that gains one item at each step. Give its place, and k."""
    (body,), found = loop.blocks, {}
    for node in (node for node in body.walk() if node.op.name == "read"):
        items, index = node.inputs[0], node.inputs[1].made_by("add", "sub")
        if items not in body.parameters or not index:
            continue
        place, sizes = body.parameters.index(items), [x.made_by("size") for x in index.inputs]
        step = body.results[place].made_by("append")
        for size, offset in zip(sizes, index.inputs[::-1]):
            if step and size and step.inputs[0] is size.inputs[0] is items:
                back = (
                    offset.as_dim
                    if index.op.name == "sub"
                    else isinstance(offset.as_dim, int) and -offset.as_dim
                )
                if isinstance(back, int) and 0 < back <= _MOST_CARRIED:
                    found[node] = place - 1, back
    return found


class _Idioms(Rewriter):
    def start(self) -> None:
        self._last_items: dict[Node, Value] = {}

    def _carrying_last_items(self, loop: Node, reads: dict[Node, tuple[int, int]]) -> list[Value]:
        """Carry the items that a loop reads back, so that it only adds to its lists."""
        b, (body,), (trips, proceed, *initial) = self.b, loop.blocks, self.mapped(loop.inputs)
        keys = sorted({(place, k + 1) for place, back in reads.values() for k in range(back)})
        first = [
            b("read", initial[place], b("sub", b("size", initial[place]), k)) for place, k in keys
        ]

        def step(index: Value, *carried: Value) -> list[Value]:
            last = dict(zip(keys, carried[len(initial) :]))
            self._last_items.update({node: last[key] for node, key in reads.items()})
            results = self.block(body, index, *carried[: len(initial)])
            for place in {place for place, _ in keys}:
                added = body.results[place + 1].node
                assert added
                last[place, 0] = self.new[added.inputs[1]]
            return [*results, *(last[place, k - 1] for place, k in keys)]

        return b.loop(step, [*initial, *first], trips=trips, proceed=proceed)[: len(initial)]

    def node(self, node: Node) -> Sequence[Value]:
        if node.op.name == "loop" and (reads := _reads_from_the_end(node)):
            return self._carrying_last_items(node, reads)
        if node in self._last_items:
            return [self._last_items[node]]
        results = super().node(node)
        for rewrite in _REWRITES.get(node.op.name, ()):
            if (made := results[0].made_by(node.op.name)) and (new := rewrite(self.b, made)):
                return [new]
        return results


def _before_other_writes(b: Builder, read: Node) -> Value | None:
    """Layers that keep their last states in one tensor do not depend on each other's."""
    x, wanted = read.inputs[0], resolved(read.attributes["key"], read.inputs)
    while write := x.made_by("set_index"):
        pairs = zip(wanted, resolved(write.attributes["key"], write.inputs))
        fixed = takewhile(lambda pair: all(isinstance(k, int | slice) for k in pair), pairs)
        if not any(type(i) is type(j) is int and i != j and min(i, j) >= 0 for i, j in fixed):
            break
        x = write.inputs[0]
    if x is read.inputs[0]:
        return None
    with b.at(read.origin):
        earlier: Value = b("index", x, *read.inputs[1:], **read.attributes)
    return earlier


def _chomp(b: Builder, cut: Node) -> Value | None:
    """A causal convolution is often one that pads both ends, and a slice that drops the last
    steps. Taking the slice out of the padding leaves nothing to compute in `flush`."""
    x, parts = cut.inputs[0], resolved(cut.attributes["key"], cut.inputs)
    axes = [k for k, part in enumerate(parts) if part != WHOLE]
    if len(axes) != 1 or not isinstance(part := parts[axes[0]], slice) or not x.shape:
        return None
    stop, length = getattr(part.stop, "as_dim", part.stop), x.shape[axes[0]]
    if isinstance(stop, Symbol) and isinstance(length, Symbol):
        stop = stop - length
    if part != slice(part.stop) or not isinstance(stop, int) or stop >= 0:
        return None
    return _trimmed(b, x, axes[0], -stop)


def _trimmed(b: Builder, x: Value, axis: int, count: int) -> Value | None:
    """Return `x` without its last steps, if padding that made them can be left out."""
    if not (node := x.node) or node.blocks:
        return None
    name, attributes, operands = node.op.name, node.attributes, list(node.inputs)
    if name == "conv" and 0 < axis <= len(attributes["strides"]):
        padding, dropped = attributes["padding"], count * attributes["strides"][axis - 1]
        if isinstance(padding, str) or padding[axis - 1][1] < dropped:
            return None
        before, after = padding[axis - 1]
        attributes = attributes | {
            "padding": with_dim(tuple(padding), axis - 1, (before, after - dropped))
        }
    elif name == "transpose" or node.op.elementwise:
        axes = [attributes["axes"][axis]] if name == "transpose" else broadcast_axes(node, axis)
        along = [(k, own) for k, own in enumerate(axes) if own is not None]
        inner = len(along) == 1 and _trimmed(b, operands[along[0][0]], along[0][1], count)
        if not inner:
            return None
        operands[along[0][0]] = inner
    else:
        return None
    with b.at(node.origin):
        result: Value = b(name, *operands, **attributes)
    result.name = result.name or x.name
    return result


def _overlap_and_add(b: Builder, skewed: Node) -> Value | None:
    """TensorFlow delays each hop of a frame by one more step than the last. It pads the frames,
    lays the hops' rows end to end, and cuts them again into rows that are one step shorter."""
    chain, node = [], skewed
    for name in ("index", "reshape", "transpose", "reshape", "pad"):
        if not (earlier := node.inputs[0].made_by(name)):
            return None
        chain.append(node := earlier)
    cut, joined, rows, hops, pad = (x.output for x in chain)
    axis = (rows.rank or 0) - 3
    dims, new = rows.shape or (), skewed.output.shape or ()
    if axis < 0 or len(new) != len(dims) or not isinstance(count := dims[axis], int):
        return None
    before, after = (full_shape(x) or () for x in chain[-1].inputs[1:3])
    *whole, part, last = resolved(chain[0].attributes["key"], chain[0].inputs)
    is_it = (
        chain[2].attributes["axes"] == (*range(axis), axis + 1, axis, axis + 2)
        and (joined.rank, cut.rank, pad.rank, hops.rank) == (axis + 2, axis + 2, axis + 2, axis + 3)
        and (new[axis], new[-1], (joined.shape or ())[-1]) == (count, dims[-1], dims[-1])
        and (pad.shape or ())[-1] == product([count, dims[-1]])
        and all(x == WHOLE for x in (*whole, last))
        and isinstance(part, slice)
        and part == slice(part.stop)
        and chain[-1].attributes["mode"] == "constant"
        and is_zero(chain[-1].inputs[3])
        and len(after) == len(before) == axis + 2
        and after[axis] == count
    )
    if not is_it:
        return None
    length, zeros = b("sub", b.dim(rows, -2), 1), (0,) * (axis + 2)
    given = (b.scalars(skewed.inputs[1]) or [])[-2]
    is_shorter = b("equal", given, length)
    b("assert", is_shorter, message="overlapping frames must be one hop apart")
    delayed = []
    for k in range(count):
        row = b.index(rows, ..., k, WHOLE, WHOLE)
        row = b("pad", row, with_dim(zeros, axis, k), zeros, chain[-1].inputs[3], mode="constant")
        delayed.append(b.index(row, ..., slice(length), WHOLE))
    stacked: Value = b("stack", *delayed, axis=axis)
    return stacked


_REWRITES = {"index": (_before_other_writes, _chomp), "reshape": (_overlap_and_add,)}
