"""Turns a recurrent cell's nodes into formulas of its product, to be computed along with that."""

from __future__ import annotations

from functools import cache

from ..graph.ir import Node, Value
from ..loops.expressions import Term, Variable
from ..loops.nests import is_invariant
from ..loops.tensors import Tensor, own_index
from ..loops.views import broadcast
from ..transforms.cells import Cell, columns_of, first_column
from .context import Context
from .narrow import NarrowMatrix
from .ops import FORMS
from .steps import gated_product
from .threads import operand_of


def lower_cell(n: Context, cell: Cell) -> dict[Value, Tensor] | None:
    """Return a cell's outputs, if its matrix is the same at every step."""
    product, own = cell.nodes[0], {node.output: node for node in cell.nodes}

    def given(node: Node, position: int) -> Tensor:
        item = operand_of(n, node, position)
        assert isinstance(item, Tensor)
        return item

    x, matrix = given(product, 0), given(product, 1)
    if isinstance(matrix, NarrowMatrix):  # Its columns are not packed, so they keep their order.
        return None
    if not is_invariant(n, matrix) or any(node.op.name not in FORMS for node in cell.nodes):
        return None
    dims, operands = (*x.dims[:-1], cell.units), dict[tuple[Node, int], Tensor]()
    for node in cell.nodes[1:]:
        n.node, n.origin = node, node.origin
        for position, value in enumerate(node.inputs):
            if value not in own:
                whole = (*dims[:-1], columns_of(node.output))
                operands[node, position] = broadcast(n, given(node, position), whole)
    gates = {start: Variable(x.dtype, n.depth) for start in cell.gates}
    *row, unit = own_index(dims)

    @cache
    def element(node: Node, start: int) -> Term:
        """Return the node's result at the column `start + unit`."""
        if node is product:
            return gates[start]
        if (shift := first_column(node)) is not None:
            return element(own[node.inputs[0]], start + shift)
        terms = [
            element(own[value], start) if value in own else operands[node, k][(*row, start + unit)]
            for k, value in enumerate(node.inputs)
        ]
        n.node = node
        result = FORMS[node.op.name].lower(n, *(Tensor((), t) for t in terms), **node.attributes)
        assert isinstance(result, Tensor)
        return result.term

    outputs = [Tensor(dims, element(own[value], 0)) for value in cell.outputs]
    n.node, n.origin = product, product.origin
    return dict(zip(cell.outputs, gated_product(n, x, matrix, gates, outputs)))
