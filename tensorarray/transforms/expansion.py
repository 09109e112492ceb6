"""Replaces each composite by its expansion."""

from __future__ import annotations

from collections.abc import Sequence

from ..graph.ir import Graph, Node, Value
from .rewrite import Rewriter


def expand_composites(graph: Graph, *, fold: bool) -> Graph:
    if not any(node.op.expand for node in graph.body.walk()):
        return graph
    return _Expander(graph, fold=fold).run()


class _Expander(Rewriter):
    def start(self) -> None:
        self.b.expands = True

    def node(self, node: Node) -> Sequence[Value]:
        return self.emit(node, *self.mapped(node.inputs)) if node.op.expand else super().node(node)
