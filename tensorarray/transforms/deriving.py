"""Takes all that depends only on replaceable weights out of a call."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from ..graph.ir import Graph, Node, Value
from .prune import prune
from .rewrite import Rewriter


def derive_weights(graph: Graph, is_native: Callable[[Node], bool], *, fold: bool) -> Graph:
    """Put a `derived` node where folding would have left a constant.

    A node that is not native stays in the call, and so do those that read it.
    """
    return prune(_Deriver(graph, is_native, fold).run()) if graph.weights else graph


class _Deriver(Rewriter):
    def __init__(self, graph: Graph, is_native: Callable[[Node], bool], fold: bool) -> None:
        super().__init__(graph, fold=fold)
        self._is_native = is_native

    def node(self, node: Node) -> Sequence[Value]:
        is_ready = all(
            x.constant is not None or self.new[x].made_by("weight", "derived") for x in node.inputs
        )
        is_derived = node.inputs and any(x.from_weights for x in node.outputs)
        if not (is_derived and is_ready and self._is_native(node)):
            return super().node(node)
        return [self.b.weight_node("derived", x.type, x.name, value=x) for x in node.outputs]
