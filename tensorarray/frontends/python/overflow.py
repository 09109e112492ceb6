"""Python's integers grow where an int64 wraps round, so a call in which one would is an error.

The checks are added to the finished graph. They then keep nothing alive that is otherwise dead, and
can be left out wherever a number is sure to be small, as indices and counters are.
"""

from __future__ import annotations

import math
from collections.abc import Mapping

import numpy as np

from ...base.dtypes import FLOAT64, INT64
from ...graph.builder import Builder
from ...graph.ir import Block, Graph, Node, Value

MAY_OVERFLOW = ("add", "sub", "mul", "neg", "abs", "floor_div", "pow", "left_shift", "cast")
# The low bits of what these give depend only on the low bits of their operands.
_MODULAR = ("add", "sub", "mul", "neg", "bitwise_and", "bitwise_or", "bitwise_xor")
_NO_LARGER = ("neg", "abs", "minimum", "maximum", "where", "reshape", "squeeze")
_LONGEST_AXIS, _MOST_STEPS, _LIMIT = 2.0**31, 2.0**40, 2.0**63


def check_integers(graph: Graph, lines: Mapping[Value, str]) -> None:
    """`lines` has the results of Python's arithmetic, each with its place in the source."""
    if lines:
        b = Builder.beside(graph)
        _Checker(b, lines, _needed_whole(graph.body)).block(graph.body)
        graph.body.nodes[:0] = b.blocks[0].nodes  # The checks' constants.


class _Checker:
    def __init__(self, b: Builder, lines: Mapping[Value, str], whole: set[Value]) -> None:
        self._b, self._lines, self._whole = b, lines, whole
        self._bounds: dict[Value, float] = {}

    def block(self, block: Block) -> None:
        nodes, block.nodes = block.nodes, []
        for node in nodes:
            block.nodes.append(node)
            if node.op.name == "loop":
                self._bound_counters(node)
            for inner in node.blocks:
                self.block(inner)
            if node.blocks or len(node.outputs) != 1 or node.output.dtype != INT64:
                continue
            bound = self._of_result(node)
            self._bounds[node.output] = min(bound, _LIMIT)
            if bound >= _LIMIT and node.output in self._lines and node.output in self._whole:
                with self._b.block() as check, self._b.at(node.origin):
                    message = (
                        f"a Python integer does not fit in 64 bits at {self._lines[node.output]}; "
                        "use a float, or a NumPy integer if it may wrap round"
                    )
                    self._b("assert", _is_exact(self._b, node), message=message)
                block.nodes += check.nodes

    def _bound(self, x: Value) -> float:
        """Return the largest magnitude that a value may have."""
        if x.is_array or x.dtype.kind not in "biu":
            return _LIMIT
        if x.constant is not None and x.constant.size == 1:
            return float(abs(int(x.constant.item())))
        return self._bounds.get(x, 1.0 if x.dtype.kind == "b" else float(np.iinfo(x.dtype).max))

    def _of_result(self, node: Node) -> float:
        name = node.op.name
        if name in ("dim", "size", "argmax", "argmin"):
            return _LONGEST_AXIS
        bounds = list(map(self._bound, node.inputs))
        if name == "mul" and all(symbols := [x.symbol for x in node.inputs]):
            left, right = (set(x.axes()) for x in symbols if x)
            if left.isdisjoint(right):  # It counts elements, as an axis does.
                return max(bounds)
        if name in ("add", "sub", "mul"):
            return math.prod(bounds) if name == "mul" else sum(bounds)
        if name in ("cast", "floor_div", "right_shift", "index", "take"):
            is_safe = name == "floor_div" and node.inputs[1].as_dim not in (None, -1)
            return min(bounds[0], _LIMIT / 2) if is_safe else bounds[0]
        if name == "mod":
            return bounds[1]
        return max(bounds) if name in _NO_LARGER else _LIMIT

    def _bound_counters(self, loop: Node) -> None:
        (body,), steps = loop.blocks, min(self._bound(loop.inputs[0]), _MOST_STEPS)
        self._bounds[body.parameters[0]] = steps
        carried = zip(loop.inputs[2:], body.parameters[1:], body.results[1:], loop.outputs)
        for first, before, after, last in carried:
            if (bound := self._bound(first) + steps * self._gain(before, after)) < _LIMIT:
                self._bounds[before] = self._bounds[last] = bound

    def _gain(self, before: Value, after: Value) -> float:
        """Return the most by which one step of a loop changes a variable."""
        if after is before:
            return 0.0
        if (node := after.made_by("add", "sub")) and node.inputs[0] is before:
            return self._bound(node.inputs[1])
        if node := after.made_by("if"):
            position = node.outputs.index(after)
            return max(self._gain(before, side.results[position]) for side in node.blocks)
        return _LIMIT


def _needed_whole(body: Block) -> set[Value]:
    """Leave out the values of which only the low bits count, as in `(h * 31 + x) % 2**32`."""
    nodes = list(body.walk())
    whole = {*body.results, *(x for node in nodes for side in node.blocks for x in side.results)}
    for node in reversed(nodes):
        name = node.op.name
        numbers = [x.as_dim if x.dtype == INT64 and not x.is_array else None for x in node.inputs]
        if name == "bitwise_and" and any(isinstance(x, int) and x >= 0 for x in numbers):
            continue
        if name == "mod" and isinstance(x := numbers[1], int) and x > 0 and x.bit_count() == 1:
            continue
        if name == "left_shift" and node.output not in whole:
            whole.add(node.inputs[1])
        elif name not in _MODULAR or node.output in whole:
            whole.update(node.inputs)
    return whole


def _is_exact(b: Builder, node: Node) -> Value:
    name, result = node.op.name, node.output
    if name in ("add", "sub"):
        x, y = node.inputs
        return b("equal", b("less" if name == "add" else "greater", result, x), b("less", y, 0))
    # One that has wrapped round is off by 2^64 or more, which no rounding of a float hides.
    x, *others = (b("cast", x, dtype=FLOAT64) for x in node.inputs)
    if name == "left_shift":
        name, others = "mul", [b("exp2", b("minimum", others[0], 64.0))]
    true = x if name == "cast" else b(name, x, *others)
    return b("less", b("abs", b("sub", true, b("cast", result, dtype=FLOAT64))), _LIMIT)
