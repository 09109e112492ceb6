"""Finds what threads can do without synchronising: a loop's rows, and loops side by side."""

from __future__ import annotations

import math
from collections import defaultdict
from typing import NamedTuple

from ..base.shape import Dim, same_dim, static_shape
from ..graph.ir import Axes, Block, Graph, Node, Value

_PRODUCTS = ("matmul", "row_product", "byte_matmul")


class Rows(NamedTuple):
    """A batch axis that the steps of a loop never mix."""

    carried: Axes
    nodes: dict[Node, tuple[int, Axes]]  # Those that do some rows, and the result's axis.


def products_of(loop: Node) -> list[Node]:
    """Return a loop's products by fixed matrices, if it is plain enough to run on any thread."""
    (body,), proceed = loop.blocks, loop.inputs[1]
    values = [*loop.uses(), *(value for node in body.nodes for value in node.outputs)]
    if any(value.is_array or value.shape is None or value.dtype.kind in "OSUV" for value in values):
        return []
    if any(node.blocks or not node.op.pure for node in body.nodes):
        return []
    if not all(flag.constant is not None and flag.constant for flag in (proceed, body.results[0])):
        return []
    products = (node for node in body.nodes if node.op.name in _PRODUCTS)
    return [node for node in products if len(static_shape(node.inputs[-1].shape) or ()) == 2]


def weight_count(products: list[Node]) -> int:
    return sum(math.prod(static_shape(node.inputs[-1].shape) or ()) for node in products)


def independent_rows(loop: Node) -> Rows | None:
    """Work back from the state: a node may do some rows only if all that read it want the same."""
    (body,), products = loop.blocks, products_of(loop)
    batch = (products[0].output.shape or (None,))[0] if products else None
    if batch in (None, 0, 1) or products[0].output.rank == 1:
        return None
    carried: Axes = []
    for old, new in zip(body.parameters[1:], body.results[1:]):
        axes = [k for k, dim in enumerate(old.shape or ()) if same_dim(dim, batch)]
        carried.append(next((k for k in axes if k or not new.made_by("write_row")), None))
    wanted, nodes = defaultdict[Value, set[int | None]](set), {}
    for result, axis in zip(body.results[1:], carried):
        wanted[result].add(axis)
    measured = defaultdict[Value, set[int]](set)  # The axes whose lengths are read.
    for node in reversed(body.nodes):
        if node.op.name == "dim":
            measured[node.inputs[0]].add(node.attributes["axis"] % (node.inputs[0].rank or 1))
            continue
        axes_wanted = wanted[node.outputs[0]] if len(node.outputs) == 1 else set()
        axis = next(iter(axes_wanted)) if len(axes_wanted) == 1 else None
        operands = None
        if axis is not None and axis not in measured[node.output]:
            operands = operand_axes(node, axis, batch)
        if axis is not None and operands is not None:
            nodes[node] = axis, operands
        for value, own in zip(node.inputs, operands or [None] * len(node.inputs)):
            wanted[value].add(own)
    pairs = zip(body.parameters[1:], carried)
    is_apart = all(
        axis is None or (wanted[old] <= {axis} and axis not in measured[old]) for old, axis in pairs
    )
    return Rows(carried, nodes) if is_apart and all(node in nodes for node in products) else None


def operand_axes(node: Node, axis: int, batch: Dim) -> Axes | None:
    """Return where each operand has the batch that the result has along `axis`."""
    axes = node.op.axes(node, axis) if node.op.axes else None
    if axes is None:
        return None
    axes += [None] * (len(node.inputs) - len(axes))
    sizes = ((x.shape or ())[k] for x, k in zip(node.inputs, axes) if k is not None)
    return axes if all(same_dim(size, batch) for size in sizes) else None


def are_a_pair(first: Node, second: Node) -> bool:
    """Whether two loops of one length can run at once, if no node between them joins them."""
    if first.op.name != "loop" or second.op.name != "loop":
        return False
    trips = first.inputs[0], second.inputs[0]
    is_alike = trips[0] is trips[1] or same_dim(trips[0].as_dim, trips[1].as_dim)
    is_apart = set(first.outputs).isdisjoint(second.uses())
    return is_alike and is_apart and bool(products_of(first) and products_of(second))


def pair_loops(graph: Graph) -> Graph:
    """Reorder nodes in place, so that loops that are a pair come one after the other."""
    for block in (graph.body, *(x for node in graph.body.walk() for x in node.blocks)):
        loops = [node for node in block.nodes if node.op.name == "loop"]
        while len(loops) > 1:
            first = loops.pop(0)
            if are_a_pair(first, loops[0]) and _bring_together(block, first, loops[0]):
                loops.pop(0)
    return graph


def _bring_together(block: Block, first: Node, second: Node) -> bool:
    start, stop = block.nodes.index(first), block.nodes.index(second)
    later, before, after = set(first.outputs), [], []
    for node in block.nodes[start + 1 : stop]:
        if later.isdisjoint(node.uses()):
            before.append(node)
        else:
            after.append(node)
            later.update(node.outputs)
    moves_a_draw = any(not inner.op.pure for node in after for inner in node.walk())
    if moves_a_draw or not later.isdisjoint(second.uses()):  # A draw keeps its place after a seed.
        return False
    block.nodes[start : stop + 1] = [*before, first, second, *after]
    return True
