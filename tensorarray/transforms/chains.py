"""Finds attention that is written out: a product, work along its rows, and a second product.

Such a chain can be done for a block of rows at a time, so that the scores never leave the cache.
"""

from __future__ import annotations

import math
from collections import defaultdict

from ..base.shape import static_shape
from ..graph.ir import Axes, Block, Graph, Node, Value
from .independence import operand_axes

Chain = dict[Node, tuple[int, Axes]]  # In order. For each node, its and its operands' row axes.
FEW_SCORES = 2**18  # As many as stay in the cache anyway.


def chains_in(block: Block) -> list[Chain]:
    readers: dict[Value, set[Node | None]] = defaultdict(set)
    for node in block.nodes:
        for value in node.uses():
            readers[value].add(node)
    for value in block.results:
        readers[value].add(None)
    chains, taken = [], set[Node]()
    for position, node in enumerate(block.nodes):
        if node.op.name == "matmul" and (chain := _chain(block.nodes, position, readers)):
            if taken.isdisjoint(chain):
                chains.append(chain)
                taken.update(chain)
    return chains


def _chain(nodes: list[Node], position: int, readers: dict[Value, set[Node | None]]) -> Chain:
    last = nodes[position]
    scores = last.inputs[0]
    is_weight = last.inputs[1].constant is not None or last.inputs[1].from_weights
    if min(x.rank or 0 for x in last.inputs) < 2 or is_weight:
        return {}
    rows, dims = (scores.shape or ())[-2], static_shape(scores.shape)
    if rows in (None, 1) or (dims and math.prod(dims) <= FEW_SCORES) or scores.dtype.kind != "f":
        return {}
    chain, wanted = dict[Node, tuple[int, Axes]](), {last.output}
    for node in map(nodes.__getitem__, range(position, -1, -1)):
        if not wanted:
            break
        if wanted.isdisjoint(node.outputs):
            continue
        wanted.difference_update(node.outputs)
        if node.blocks or len(node.outputs) > 1 or (node.output.rank or 0) < 2:
            continue
        axis = (node.output.rank or 0) - 2
        axes = operand_axes(node, axis, rows)
        is_inner = node is last or all(
            _reads_rows(chain, x, node.output) for x in readers[node.output]
        )
        if axes and is_inner:
            chain[node] = axis, axes
            if node is last or node.op.name != "matmul":
                wanted.update(x for x, k in zip(node.inputs, axes) if k is not None)
    is_whole = sum(node.op.name == "matmul" for node in chain) > 1
    return dict(reversed(chain.items())) if is_whole else {}


def _reads_rows(chain: Chain, reader: Node | None, value: Value) -> bool:
    if reader is None or reader not in chain:
        return False
    pairs = zip(reader.inputs, chain[reader][1])
    return all(axis == (value.rank or 0) - 2 for x, axis in pairs if x is value)


def gather_chains(graph: Graph) -> Graph:
    """Reorder nodes in place, so that those of a chain come together, at its end."""
    for block in (graph.body, *(x for node in graph.body.walk() for x in node.blocks)):
        ends = {list(chain)[-1]: chain for chain in chains_in(block)}
        moved = {node for chain in ends.values() for node in chain}
        block.nodes = [x for n in block.nodes for x in ends.get(n, () if n in moved else (n,))]
    return graph
