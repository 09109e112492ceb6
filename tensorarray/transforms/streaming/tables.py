"""Fixes the tables that a model would make anew, and longer, for an input that passes their end."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from ...graph.ir import Graph, Node, Value
from ..prune import prune
from ..rewrite import Rewriter


def with_fixed_tables(graph: Graph, *, fold: bool) -> Graph:
    """If only some branches change the state, it becomes constant, and they become errors."""
    body, usual = graph.body, dict[Node, int]()
    for old, new in zip(body.parameters[len(graph.inputs) :], body.results[len(graph.outputs) :]):
        while new is not old:
            if not (step := new.made_by("ensure_shape", "if")):
                return graph
            if step.op.name == "ensure_shape":
                new = step.inputs[0]
                continue
            idle = [k for k, side in enumerate(step.blocks) if not side.nodes]
            if len(idle) != 1:
                return graph
            usual[step] = idle[0]
            new = step.blocks[idle[0]].results[step.outputs.index(new)]
    return prune(_Fixer(graph, usual, fold).run()) if usual else graph


class _Fixer(Rewriter):
    def __init__(self, graph: Graph, usual: dict[Node, int], fold: bool) -> None:
        body = graph.body
        given, results = body.parameters[: len(graph.inputs)], body.results[: len(graph.outputs)]
        stateless = replace(graph, body=replace(body, parameters=given, results=results), state={})
        super().__init__(stateless, fold=fold)
        self._usual = usual
        for value, (name, first) in zip(body.parameters[len(given) :], graph.state.items()):
            self.new[value] = self.b.constant(first, name=name)

    def node(self, node: Node) -> Sequence[Value]:
        if node not in self._usual:
            return super().node(node)
        condition, side = self.new[node.inputs[0]], self._usual[node]
        holds = self.b("not", condition) if side else condition
        self.b("assert", holds, message="the input passes the model's longest position")
        return self.block(node.blocks[side])
