"""Makes a tensor array one plain tensor, where the graph proves the shape of its elements.

Machine code then writes its rows in place, with no call and no allocation at each step.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from ..base.shape import Dims
from ..graph.ir import Block, Graph, Node, Value
from ..graph.lineage import Lineage, lineages
from ..graph.ops.arrays import array_type
from ..graph.types import ANYTHING, ArrayType
from .rewrite import Rewriter

_CHANGES = ("write", "append")
_READS = ("read", "gather", "stack_array", "concat_array", "size")


class _Use(NamedTuple):
    node: Node | None  # None for a block's result.
    blocks: tuple[tuple[Node, int], ...]  # The loops and the sides of branches that it is in.

    def excludes(self, other: _Use) -> bool:
        """Whether the two are on different sides of a branch."""
        return any(a[0] is b[0] and a[1] != b[1] for a, b in zip(self.blocks, other.blocks))


class _Survey:
    def __init__(self, body: Block) -> None:
        self.uses: dict[Value, list[_Use]] = defaultdict(list)  # In the order of running.
        self.depths: dict[Value, int] = {}
        self._scan(body, ())

    def _scan(self, block: Block, around: tuple[tuple[Node, int], ...]) -> None:
        self.depths.update(dict.fromkeys(block.parameters, len(around)))
        for node in block.nodes:
            for value in node.inputs:
                if value.is_array and node.op.name != "size":
                    self.uses[value].append(_Use(node, around))
            for side, inner in enumerate(node.blocks):
                self._scan(inner, (*around, (node, side)))
            self.depths.update(dict.fromkeys(node.outputs, len(around)))
        for value in block.results:
            if value.is_array:
                self.uses[value].append(_Use(None, around))

    def is_linear(self, value: Value) -> bool:
        """Whether nothing reads an array once it is changed, which would take a copy of it all."""
        uses = self.uses[value]
        for position, use in enumerate(uses):
            if use.node and use.node.op.name != "loop" and use.node.inputs[0] is not value:
                return False  # It becomes an element of another array.
            if use.node is None or use.node.op.name in (*_CHANGES, "loop"):
                repeats = any(n.op.name == "loop" for n, _ in use.blocks[self.depths[value] :])
                if repeats or not all(map(use.excludes, uses[position + 1 :])):
                    return False
            elif use.node.op.name not in _READS:
                return False
        return True


def flatten_arrays(graph: Graph, *, fold: bool) -> Graph:
    survey, ports = _Survey(graph.body), {*graph.body.parameters, *graph.body.results}
    found, members = lineages(graph), defaultdict[Lineage, list[Value]](list)
    for value in survey.depths:
        if isinstance(value.type, ArrayType) and value.dtype != ANYTHING:
            members[found[min(value.type.origins)]].append(value)

    def is_flat(lineage: Lineage, values: list[Value]) -> bool:
        shape, makers = lineage.type.shape, ["unstack", *_CHANGES, "loop", "if"]
        if shape is None or lineage.type.dtype.hasobject or not ports.isdisjoint(values):
            return False
        if None not in shape:
            makers.append("new_array")
        elif len(values) > 1:
            return False
        return all((not v.node or v.made_by(*makers)) and survey.is_linear(v) for v in values)

    flat = {v: own for own, values in members.items() if is_flat(own, values) for v in values}
    return _Flattener(graph, flat, fold).run() if flat else graph


class _Flattener(Rewriter):
    def __init__(self, graph: Graph, flat: dict[Value, Lineage], fold: bool) -> None:
        super().__init__(graph, fold=fold)
        self._flat = flat

    def _checked(self, x: Value, dims: Dims | None) -> Value:
        return self.b("ensure_shape", x, self.b.shape_of_dims(dims))

    def node(self, node: Node) -> Sequence[Value]:
        array = next((v for v in (*node.inputs[:1], *node.outputs[:1]) if v in self._flat), None)
        if array is None or node.blocks:
            return super().node(node)
        b, name, element = self.b, node.op.name, self._flat[array].type
        x, *rest = self.mapped(node.inputs)
        if name == "new_array":
            dims = map(b.dim_value, element.shape or ())
            return [b("fill", [x, *dims], b.constant(0, element.dtype))]
        if name == "unstack":
            axes = list(range(len(element.shape or ()) + 1))
            return [b("transpose", x, axes=(axes.pop(node.attributes["axis"]), *axes))]
        if name in _CHANGES:
            index = b.dim(x, 0) if name == "append" else rest[0]
            grow = name == "append" or node.attributes.get("grow", False)
            return [b("write_row", x, index, self._checked(rest[-1], element.shape), grow=grow)]
        if name == "size":
            return [b.dim(x, 0)]
        x = self._checked(x, (array_type(array).size, *(element.shape or ())))
        result, shape = self._read(node, x, rest), node.op.shape_operands[0]
        if len(node.inputs) > shape and name == "read":
            result = b("ensure_shape", result, rest[-1])
        return [self._checked(result, node.output.shape)]

    def _read(self, node: Node, x: Value, rest: list[Value]) -> Value:
        b, name, axes = self.b, node.op.name, list(range(1, x.rank or 0))
        if name != "read" and len(node.inputs) > node.op.shape_operands[0]:
            wanted = b.scalars(rest[-1])
            x = x if wanted is None else b("ensure_shape", x, [-1, *wanted])
        if name in ("read", "gather"):
            return b("take", x, rest[0], axis=0, wrap=False)
        axis = node.attributes["axis"] % (len(axes) + (name == "stack_array"))
        x = b("transpose", x, axes=(*axes[:axis], 0, *axes[axis:]))
        if name == "stack_array":
            return x
        dims = [b.dim(x, k) for k in range(len(axes) + 1)]
        return b("reshape", x, [*dims[:axis], b("mul", *dims[axis : axis + 2]), *dims[axis + 2 :]])
