"""Drops what no output, state or assertion needs, carried values and branch results included."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeVar

from ..graph.ir import Block, Graph, Node, Value

T = TypeVar("T")


def prune(graph: Graph) -> Graph:
    """Prune `graph` in place and return it."""
    _sweep(graph.body, live_parts(graph.body))
    return graph


def live_parts(body: Block) -> set[Node | Value]:
    """Return the nodes and values that the results and effects of `body` need."""
    needs: dict[Node | Value, list[Node | Value]] = {}
    pending: list[Node | Value] = [*body.results]

    def scan(block: Block, owner: list[Node]) -> None:
        for node in block.nodes:
            if node.op.effect or (node.op.name == "unsupported" and not node.outputs):
                pending.append(node)
            needs[node] = [*owner, *node.inputs]
            for position, value in enumerate(node.outputs):
                needs[value] = [node]
                if node.op.name == "if":
                    needs[value] += [side.results[position] for side in node.blocks]
                elif node.op.name == "loop":
                    inner = node.blocks[0]
                    needs[value] += [node.inputs[position + 2], inner.results[position + 1]]
                    needs[inner.parameters[position + 1]] = [value]
            if node.op.name == "loop":
                needs[node] = [*owner, *node.inputs[:2], node.blocks[0].results[0]]
            for inner in node.blocks:
                scan(inner, [node])

    scan(body, [])
    live: set[Node | Value] = set()
    while pending:
        item = pending.pop()
        if item not in live:
            live.add(item)
            pending += needs.get(item, ())
    return live


def _kept(items: Sequence[T], keep: list[bool]) -> list[T]:
    """Filter the last `len(keep)` items, and keep all before them."""
    flags = [True] * (len(items) - len(keep)) + keep
    return [item for item, flag in zip(items, flags) if flag]


def _sweep(block: Block, live: set[Node | Value]) -> None:
    block.nodes = [node for node in block.nodes if node in live]
    for node in block.nodes:
        if not node.blocks:
            continue
        keep = [value in live for value in node.outputs]
        node.outputs = tuple(_kept(node.outputs, keep))
        if node.op.name == "loop":
            node.inputs = tuple(_kept(node.inputs, keep))
            node.blocks[0].parameters = _kept(node.blocks[0].parameters, keep)
        for inner in node.blocks:
            inner.results = _kept(inner.results, keep)
            _sweep(inner, live)
