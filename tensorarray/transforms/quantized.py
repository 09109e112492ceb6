"""Keeps quantised tensors as integers for the products and lookups that read them.

A file may say "dequantise, then multiply floats". If both operands are bytes, the product is taken
in integers and scaled afterwards. If only the weights are, they are widened in registers.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..base.dtypes import FLOAT32
from ..base.shape import broadcast, static_shape
from ..graph.builder import Builder
from ..graph.composites import COMPOSITES
from ..graph.composites.quantized import as_stored
from ..graph.ir import Graph, Node, Value
from ..graph.narrow import FEWEST_CHANNELS, FEWEST_WEIGHTS, Narrow, from_elements
from ..graph.types import TensorType
from .prune import prune
from .rewrite import Rewriter

_MOVES = ("transpose", "ensure_shape", "reshape", "index", "expand_dims", "squeeze")
_MOST_MOVES = 32  # That are followed back from an operand.
_DEEPEST = (2**31 - 1) // 255**2  # A longer sum could overflow an int32.


class _Integers(NamedTuple):
    """They stand for `(values - zero) * scale`. The last two broadcast against the first."""

    values: Value
    scale: Value
    zero: Value


def dequantized(b: Builder, x: Value, scale: Value, zero: Value | None, dtype: np.dtype) -> Value:
    """Add a `dequantize`. That of a stored matrix is not folded, until `keep_integers` has run."""
    operands = x, scale, zero or b.constant(0, x.dtype)
    if not _is_stored(operands):
        return b("dequantize", *operands, dtype=dtype)
    node = Node(COMPOSITES["dequantize"], operands, {"dtype": dtype}, b.origin)
    return b.append(node, [TensorType(dtype, broadcast(*(x.shape for x in operands)))])[0]


def _is_stored(operands: Sequence[Value]) -> bool:
    is_matrix = operands[0].dtype.itemsize == 1 and (operands[0].rank or 0) > 1
    return is_matrix and all(x.constant is not None for x in operands)


def keep_integers(graph: Graph, *, fold: bool) -> Graph:
    def sources() -> list[Node]:
        return [x for x in graph.body.walk() if x.op.name == "dequantize"]

    if any(x.inputs[0].dtype.itemsize == 1 for x in sources()):
        graph = prune(_Keeper(graph, fold).run())
    if fold and any(_is_stored(x.inputs) for x in sources()):
        graph = _Folder(graph).run()
    return graph


class _Folder(Rewriter):
    def node(self, node: Node) -> Sequence[Value]:
        if node.op.name == "dequantize":
            return self.emit(node, *self.mapped(node.inputs))
        return super().node(node)


def _path(value: Value) -> list[Node]:
    """Return a `dequantize` of bytes and the nodes that lead from it to `value`, or nothing."""
    path = list[Node]()
    while len(path) < _MOST_MOVES and (node := value.made_by(*_MOVES, "relu")):
        path.append(node)
        value = node.inputs[0]
    source = value.made_by("dequantize")
    if not source or source.inputs[0].dtype.itemsize > 1 or len(source.inputs) < 3:
        return []
    return [source, *reversed(path)]


def _stored(value: Value) -> list[np.ndarray] | None:
    """Return the integer, the scale and the zero point of each element of stored weights."""
    if not (path := _path(value)) or not _is_stored(path[0].inputs):
        return None
    parts = list(np.broadcast_arrays(*(np.asarray(x.constant) for x in path[0].inputs)))
    b = Builder()
    for node in path[1:]:
        if node.op.name == "relu" or any(x.constant is None for x in node.inputs[1:]):
            return None
        rest = [b.constant(x.constant) for x in node.inputs[1:]]
        parts = [b(node.op.name, b.constant(x), *rest, **node.attributes).constant for x in parts]
    return parts if parts[0].size else None


def _collapsed(x: np.ndarray) -> np.ndarray:
    """Return the smallest array that broadcasts to `x`."""
    for axis in range(x.ndim):
        first = x[(slice(None),) * axis + (slice(1),)]
        x = first if not x.strides[axis] or (x == first).all() else x
    return x.reshape(()) if x.size == 1 else x.copy()


def _is_even(x: _Integers, axes: Sequence[int]) -> bool:
    """Whether one scale and one zero point serve all along these axes, counted from the end."""
    shapes = x.scale.shape, x.zero.shape
    return all(s is not None and (len(s) < -k or s[k] == 1) for s in shapes for k in axes)


class _Keeper(Rewriter):
    def __init__(self, graph: Graph, fold: bool) -> None:
        super().__init__(graph, fold=fold)
        self._narrow: dict[tuple[Value, bool], Narrow | None] = {}

    def node(self, node: Node) -> Sequence[Value]:
        name, inputs, result = node.op.name, self.mapped(node.inputs), None
        if name in ("matmul", "conv") and all(x.rank for x in inputs):
            result = self._of_integers(node, *inputs) or self._by_narrow(node, *inputs)
        elif name == "take":
            result = self._lookup(node, *inputs)
        return [self.b("cast", result, dtype=node.output.dtype)] if result else super().node(node)

    def _integers(self, value: Value) -> _Integers | None:
        b = self.b
        if not (path := _path(value)):
            return None
        if parts := _stored(value):
            scale, zero = (b.constant(_collapsed(x)) for x in parts[1:])
            values, moved = as_stored(b, b.constant(parts[0], name=path[0].inputs[0].name), zero)
            return _Integers(values, scale, moved or zero)
        x = _Integers(*path[0].inputs)
        for node in path[1:]:
            is_uniform = x.scale.rank == x.zero.rank == 0
            if node.op.name == "relu":
                if x.scale.constant is None or not (x.scale.constant > 0).all():
                    return None
                x = x._replace(
                    values=b("maximum", x.values, b("cast", x.zero, dtype=x.values.dtype))
                )
            elif is_uniform or node.op.name == "ensure_shape":
                x = x._replace(values=self.emit(node, x.values, *node.inputs[1:])[0])
            elif node.op.name == "transpose" and all(k.rank is not None for k in x):
                rank = len(node.attributes["axes"])
                ranked = (b.index(k, *[None] * (rank - (k.rank or 0)), ...) for k in x)
                x = _Integers(*(self.emit(node, k)[0] for k in ranked))
            else:
                return None
        return x

    def _of_integers(self, node: Node, left: Value, right: Value) -> Value | None:
        b, is_conv, rank = self.b, node.op.name == "conv", right.rank or 0
        summed = range(-rank, -1) if is_conv else [-min(rank, 2)]
        depth = static_shape(tuple((right.shape or ())[k] for k in summed))
        if depth is None or math.prod(depth) > _DEEPEST or min(left.rank or 0, rank) < 2:
            return None
        if not (x := self._integers(left)) or not (y := self._integers(right)):
            return None
        if not _is_even(x, range(-rank, 0) if is_conv else [-1]) or not _is_even(y, summed):
            return None
        op = "integer_conv" if is_conv else "integer_matmul"
        total = b(op, x.values, y.values, x.zero, y.zero, **node.attributes)
        scale = b("mul", *(b("cast", k.scale, dtype=FLOAT32) for k in (x, y)))
        return b("dequantize", total, scale, dtype=FLOAT32)

    def _widened(self, value: Value, is_turned: bool = False) -> Value | None:
        """Return stored weights as a narrow matrix, whose columns are their last axis or first."""
        shape = static_shape(value.shape)
        if shape is None or math.prod(shape) < FEWEST_WEIGHTS or not (path := _path(value)):
            return None
        shape = shape[::-1] if is_turned else shape
        if (value, is_turned) not in self._narrow:
            parts = [(x.T if is_turned else x).reshape(-1, shape[-1]) for x in _stored(value) or ()]
            self._narrow[value, is_turned] = from_elements(*parts) if parts else None
        narrow = self._narrow[value, is_turned]
        return narrow and narrow.widened(self.b, shape, path[0].inputs[0].name)

    def _by_narrow(self, node: Node, x: Value, weights: Value) -> Value | None:
        *_, inputs, outputs = (None, *(weights.shape or ()))
        if node.op.name == "conv":
            is_wide = isinstance(outputs, int) and outputs >= FEWEST_CHANNELS
            fits = is_wide and inputs == (x.shape or ())[-1]
        else:
            fits = weights.rank == 2
        if fits and (matrix := self._widened(weights)):
            return self.emit(node, self.b("cast", x, dtype=FLOAT32), matrix)[0]
        return None

    def _lookup(self, node: Node, table: Value, indices: Value) -> Value | None:
        b, path = self.b, _path(table)
        if not path or not _is_stored(path[0].inputs) or indices.rank is None or not table.rank:
            return None
        axis = node.attributes["axis"] % table.rank
        is_plain = len(path) == 1 and np.ptp(np.asarray(path[0].inputs[0].constant, np.int16)) > 15
        if not is_plain and table.rank == 2 and (matrix := self._widened(table, axis == 0)):
            (rows,) = self.emit(node, matrix, indices, axis=1)
            return rows if axis else b("transpose", rows, axes=(*range(1, indices.rank + 1), 0))
        if not (parts := _stored(table)):
            return None

        def taken(x: np.ndarray) -> Value:
            if not x.ndim:
                return b.constant(x)
            if x.shape[axis] == parts[0].shape[axis]:
                return self.emit(node, b.constant(x, name=path[0].inputs[0].name), indices)[0]
            ones = (1,) * (indices.rank or 0)
            return b.constant(x.reshape(x.shape[:axis] + ones + x.shape[axis + 1 :]))

        own = parts[0], *map(_collapsed, parts[1:])
        return b("dequantize", *map(taken, own), dtype=table.dtype)
