"""Tells each array, where it is created, what the whole graph proves about it.

The emitted `TensorArray` then behaves as the source's does: it fixes only the dims that are
proven, grows only if some op grows it, and knows the shape of its holes.
"""

from __future__ import annotations

from collections.abc import Sequence

from ..base.shape import Shape, same_dim
from ..graph.ir import Graph, Node, Value
from ..graph.lineage import CREATING_OPS, Lineage, lineages
from ..graph.ops.arrays import array_type, element_shape
from ..graph.ops.rules import items
from .rewrite import Rewriter

_READING_OPS = ("read", "pop", "gather", "stack_array", "concat_array")


def declare_arrays(graph: Graph, *, fold: bool) -> Graph:
    found = lineages(graph)
    return _Declarer(graph, found, fold).run() if found else graph


class _Declarer(Rewriter):
    def __init__(self, graph: Graph, found: dict[str, Lineage], fold: bool) -> None:
        super().__init__(graph, fold=fold)
        self._lineages = found

    def _lineage(self, array: Value) -> Lineage:
        return self._lineages[min(array_type(array).origins)]

    def start(self) -> None:
        for value in self.graph.body.parameters:
            if value.is_array and self._lineage(value).is_written_to:
                shape = self.b.shape_of_dims(self._lineage(value).type.shape)
                self.new[value] = self.b("copy_array", self.new[value], shape)

    def node(self, node: Node) -> Sequence[Value]:
        name = node.op.name
        if name in ("write", "scatter") and not node.attributes.get("grow"):
            lineage = self._lineage(node.output)
            fixed = not lineage.grows and all(
                value.node and not value.made_by("unstack", "split_array")
                for value in lineage.values
            )
            return self.emit(node, *self.mapped(node.inputs), guard=not fixed)
        if name not in CREATING_OPS + _READING_OPS:
            return super().node(node)
        count = node.op.shape_operands[0]
        operands = self.mapped(node.inputs[:count])
        given = node.inputs[count] if len(node.inputs) > count else None
        if name in _READING_OPS:
            lineage = self._lineage(node.inputs[0])
            wanted = element_shape(node.inputs[0], given)
            if lineage.type.item or (wanted == lineage.type.shape and _adds_nothing(given, wanted)):
                return self.emit(node, *operands)
            return self.emit(node, *operands, self._shape(wanted, given))
        lineage = self._lineage(node.output)
        if name == "new_array":
            shape = self._shape(lineage.type.shape, given)
            return self.emit(node, *operands, shape, dtype=lineage.type.dtype, grow=lineage.grows)
        loosened = [self._shape(lineage.type.shape, None)] if lineage.is_written_to else []
        return self.emit(node, *operands, *loosened)

    def _shape(self, proven: Shape, given: Value | None) -> Value:
        """Return a shape operand: the dims that are proven, and the source's own for the rest."""
        if given is None or given.rank == 0:
            return self.b.shape_of_dims(proven)
        dims = self.b.scalars(self.new[given])
        if proven is None or dims is None or len(dims) != len(proven):
            return self.new[given] if proven is None else self.b.shape_of_dims(proven)
        pairs = zip(proven, dims)
        return self.b("dims", *(own if d is None else self.b.dim_value(d) for d, own in pairs))


def _adds_nothing(given: Value | None, proven: Shape) -> bool:
    if given is None or given.rank == 0:
        return True
    dims = items(given)
    if dims is None or proven is None:
        return False
    return all(dim == -1 or same_dim(dim, known) for dim, known in zip(dims, proven))
