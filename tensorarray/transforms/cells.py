"""Finds recurrent cells: a product in a loop, and the elementwise ops on slices of its columns.

A cell is found by its shape alone, so one that a model writes out counts as a built-in one does.
"""

from __future__ import annotations

from typing import NamedTuple

from ..base.dtypes import BOOL, FLOAT32, FLOAT64
from ..base.shape import same_dim, static_shape
from ..graph.ir import Block, Graph, Node, Value
from ..graph.ops.indexing import WHOLE, completed

_MOST_GATES = 6  # Each needs registers for its sums.
_MOST_NODES = 96  # The code is repeated for several vectors of units.


class Cell(NamedTuple):
    nodes: list[Node]  # In order, from the product on.
    outputs: list[Value]  # Those that other nodes read. Each has a column for each unit.
    units: int
    gates: list[int]  # The product's column at which each starts.


def columns_of(value: Value) -> int:
    """Return the length of the last axis, or 0 if it is not known."""
    length = (value.shape or (None,))[-1]
    return length if isinstance(length, int) else 0


def first_column(node: Node) -> int | None:
    """Return where a slice starts, if the node only takes a fixed run of columns."""
    x = node.inputs[0]
    if node.op.name != "index" or len(node.inputs) > 1 or not x.rank:
        return None
    *rows, part = completed(node.attributes["key"], x.rank)
    if any(row != WHOLE for row in rows) or not isinstance(part, slice):
        return None
    start, _, step = part.indices(columns_of(x))
    return start if step == 1 else None


def cells_in(body: Block) -> list[Cell]:
    """A later product has the first claim on the nodes that follow from two."""
    cells, taken = list[Cell](), set[Node]()
    state = {x for x in body.parameters[1:] if x.rank and x.dtype.kind == "f"}
    if not state or not body.parameters[0].is_counter:
        return []
    last_read = {x: position for position, node in enumerate(body.nodes) for x in node.uses()}
    for position in reversed(range(len(body.nodes))):
        if _is_by_a_matrix(body.nodes[position]):
            nodes = _following(body, position, last_read, taken)
            reads_state = any(not state.isdisjoint(node.inputs) for node in nodes)
            is_recurrent = reads_state or any(node.output in body.results for node in nodes)
            if is_recurrent and 1 < len(nodes) <= _MOST_NODES and (cell := _cell(body, nodes)):
                cells.append(cell)
                taken.update(nodes)
    return cells


def _is_by_a_matrix(node: Node) -> bool:
    if node.op.name != "matmul" or node.output.dtype not in (FLOAT32, FLOAT64):
        return False
    shape = static_shape(node.inputs[1].shape) or ()
    is_empty = 0 in (*shape, *(node.output.shape or ()))
    return len(shape) == 2 and not is_empty and columns_of(node.inputs[0]) == shape[0]


def _following(
    body: Block, position: int, last_read: dict[Value, int], taken: set[Node]
) -> list[Node]:
    """Return a product, and the nodes that can be computed with it a few columns at a time."""
    product = body.nodes[position]
    found, own, later = [product], {product.output}, set[Value]()
    end = last_read.get(product.output, 0)
    while (position := position + 1) <= end:
        node = body.nodes[position]
        uses = set(node.uses())
        if own.isdisjoint(uses) and later.isdisjoint(uses):
            continue
        if node not in taken and later.isdisjoint(uses) and _is_by_columns(node, own):
            found.append(node)
            own.add(node.output)
            end = max(end, last_read.get(node.output, 0))
        elif node.blocks or node.op.effect or not node.op.pure:
            break  # It must keep its place among the others.
        else:
            later.update(node.outputs)
    return found


def _is_by_columns(node: Node, own: set[Value]) -> bool:
    if first_column(node) is not None:
        return True
    if not node.op.elementwise or not columns_of(node.output):
        return False
    inside, shape = [x for x in node.inputs if x in own], node.output.shape or ()
    dtypes = {x.dtype for x in (*node.inputs, node.output)} - {BOOL}
    is_real = dtypes <= {FLOAT32} or dtypes <= {FLOAT64}
    is_real = is_real and all(x.rank is not None for x in node.inputs)
    return is_real and all(
        x.rank == len(shape) and all(map(same_dim, x.shape or (), shape)) for x in inside
    )


def _cell(body: Block, nodes: list[Node]) -> Cell | None:
    read = {x for node in body.nodes if node not in nodes for x in node.uses()} | {*body.results}
    outputs = [node.output for node in nodes if node.output in read]
    widths = set(map(columns_of, outputs))
    if len(widths) != 1 or (units := widths.pop()) < 2:
        return None
    starts = {node.output: {0} if node.output in read else set[int]() for node in nodes}
    for node in reversed(nodes[1:]):
        shift = first_column(node) or 0
        for x in starts.keys() & node.inputs:
            starts[x] |= {start + shift for start in starts[node.output]}
    gates = sorted(starts[nodes[0].output])
    fits = len(gates) <= min(_MOST_GATES, columns_of(nodes[0].output) // units)
    return Cell(nodes, outputs, units, gates) if fits else None


def gather_cells(graph: Graph) -> Graph:
    """Reorder nodes in place, so that those of a cell come together."""
    for body in [node.blocks[0] for node in graph.body.walk() if node.op.name == "loop"]:
        for cell in cells_in(body):
            places = [body.nodes.index(node) for node in cell.nodes]
            span = slice(min(places), max(places) + 1)
            later, before, after = {node.output for node in cell.nodes}, [], []
            for node in body.nodes[span]:
                if later.isdisjoint(node.uses()) and node not in cell.nodes:
                    before.append(node)
                elif node not in cell.nodes:
                    after.append(node)
                    later.update(node.outputs)
            if all(set(node.inputs).isdisjoint(x.outputs) for node in cell.nodes for x in after):
                body.nodes[span] = [*before, *cell.nodes, *after]
    return graph
