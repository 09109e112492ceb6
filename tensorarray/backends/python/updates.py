"""Finds the tensors that a loop may change in place, as in `out[t] = h`.

An update gives a new tensor in the graph, and copying it at each step would make the loop
quadratic. A loop that only updates a tensor and reads parts of it copies it once, as it starts.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field

from ...graph.ir import Block, Node, Value
from ...graph.ops.indexing import UPDATES

_PARTIAL_READS = ("index", "take", "gather_nd")


@dataclass
class InPlace:
    carried: set[Value] = field(default_factory=set)  # Each needs a buffer of the loop's own.
    updates: set[Node] = field(default_factory=set)
    reads: set[Node] = field(default_factory=set)  # Each must be copied out where it stands.


def find_in_place(nodes: Iterable[Node]) -> InPlace:
    """Return what the loops in and under `nodes` may change in place."""
    found = InPlace()
    for loop in (inner for node in nodes for inner in node.walk() if inner.op.name == "loop"):
        (body,) = loop.blocks
        for carried, result in zip(body.parameters[1:], body.results[1:]):
            if carried.rank and result.made_by(*UPDATES) and (uses := _uses(body, carried, result)):
                found.carried.add(carried)
                found.updates.update(node for node in uses if node.op.name in UPDATES)
                found.reads.update(node for node in uses if node.op.name in _PARTIAL_READS)
    return found


def _uses(body: Block, carried: Value, result: Value) -> list[Node] | None:
    """Return the nodes that lead from `carried` to `result`, if none needs an older version."""
    current, versions, found = carried, {carried}, []
    for node in body.nodes:
        for inner in node.walk():
            if inner.op.name == "dim":
                continue
            results = (value for block in inner.blocks for value in block.results)
            used = [value for value in (*inner.inputs, *results) if value in versions]
            if not used:
                continue
            if used != [current] or inner.inputs[0] is not current:
                return None
            if inner is node and inner.op.name in UPDATES:
                versions.add(current := inner.output)
            elif inner.op.name not in _PARTIAL_READS or inner.output.rank is None:
                return None
            found.append(inner)
    kept = [value for value in body.results if value in versions]
    return found if current is result and kept == [result] else None
