"""Follows what depends on what in a graph."""

from __future__ import annotations

from collections.abc import Collection, Iterable

from ...graph.ir import Block, Graph, Node, Value

_MEASURES = ("dim", "shape", "size")
_MANY_TRIPS = 2**16  # A larger constant count is how an exporter writes a loop with no bound.


def reached(graph: Graph, starts: Iterable[Value], stops: Collection[str] = ()) -> set[Value]:
    """Return all that `starts` can affect, in this call or a later one, but not through `stops`."""
    found = set(starts)

    def pass_on(sources: Iterable[Value], targets: Iterable[Value]) -> None:
        found.update([target for source, target in zip(sources, targets) if source in found])

    def visit(block: Block) -> None:
        for node in block.nodes:
            deciding = node.inputs[:2] if node.blocks else node.inputs
            for inner in node.blocks:
                is_loop = node.op.name == "loop"
                pass_on(node.inputs[2:], inner.parameters[1:])
                visit(inner)
                pass_on(inner.results[is_loop:], node.outputs)
                pass_on(inner.results[1:], inner.parameters[1:])
                pass_on(inner.parameters[1:], node.outputs)
                deciding += tuple(inner.results[:is_loop])
            if node.op.name not in stops and not found.isdisjoint(deciding):
                found.update(node.outputs)

    body, count = graph.body, 0
    while count != len(found):
        count = len(found)
        visit(body)
        pass_on(body.results[len(graph.outputs) :], body.parameters[len(graph.inputs) :])
    return found


def outputs_after(graph: Graph, nodes: Iterable[Node]) -> set[str]:
    found = reached(graph, (value for node in nodes for value in node.outputs))
    return {name for name, value in zip(graph.outputs, graph.body.results) if value in found}


def draws(graph: Graph) -> list[Node]:
    return [node for node in graph.body.walk() if not node.op.pure and node.outputs]


def open_loops(graph: Graph) -> set[Node]:
    """Return the loops that the inputs' values, and not only their shapes, may keep going."""
    loops = [node for node in graph.body.walk() if node.op.name == "loop"]
    if not loops:
        return set()
    starts = [*graph.body.parameters, *(node.outputs[0] for node in draws(graph))]
    of_data = reached(graph, starts, _MEASURES)

    def is_open(loop: Node) -> bool:
        trips = loop.inputs[0]
        return trips in of_data or (isinstance(trips.as_dim, int) and trips.as_dim > _MANY_TRIPS)

    return set(filter(is_open, loops))
