"""Replaces each composite that no kernel claims by its expansion."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeAlias

from ..graph.ir import Graph, Node, Value
from .rewrite import Rewriter

Claims: TypeAlias = Callable[[Node], bool]  # Whether a kernel takes a composite whole.


def expand_composites(graph: Graph, *, fold: bool, claims: Claims | None = None) -> Graph:
    nodes = {x for x in graph.body.walk() if x.op.expand and not (claims and claims(x))}
    return _Expander(graph, nodes, fold).run() if nodes else graph


class _Expander(Rewriter):
    def __init__(self, graph: Graph, nodes: set[Node], fold: bool) -> None:
        super().__init__(graph, fold=fold)
        self._nodes = nodes

    def node(self, node: Node) -> Sequence[Value]:
        self.b.expands = node in self._nodes
        return self.emit(node, *self.mapped(node.inputs)) if self.b.expands else super().node(node)
