"""Replaceable weights, and what is derived from them each time that they are set."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from ..graph.ir import Block, Node, Value
from ..loops.buffers import Weight
from ..loops.indices import leaves
from ..loops.nests import assign
from ..loops.statements import Statement
from ..loops.tensors import Tensor, packed
from .context import Context, Progress

_PACKERS = ("matmul", "row_product", "conv")  # They pack their last operand, in any layout.
_LARGE = 2**14  # Elements. From here a copy that only a packer would read is not worth its memory.


def derivation_of(body: Block) -> Block:
    """Return a block whose results are those of the `derived` nodes, in their order."""
    results = [node.attributes["value"] for node in body.nodes if node.op.name == "derived"]
    nodes: dict[Node, None] = {}
    pending = [(value, False) for value in reversed(results)]
    while pending:
        value, is_ready = pending.pop()
        if value.constant is None and value.node and value.node not in nodes:
            if is_ready:
                nodes[value.node] = None
            else:
                pending += [(value, True), *((x, False) for x in value.node.inputs)]
    constants = dict.fromkeys(x for node in nodes for x in node.inputs if x.constant is not None)
    return Block(list(constants), list(nodes), results)


def weight_tensors(weights: Sequence[np.ndarray]) -> dict[int, Tensor]:
    """Return a tensor for each array's id."""
    return {id(x): packed(Weight(k), x.dtype, x.shape) for k, x in enumerate(weights)}


def prepare_derived(
    n: Context, body: Block, derivation: Block, lower_nodes: Callable[[], None]
) -> dict[Value, Tensor]:
    """Lower a derivation into the preparation, and return the tensors that the calls then read."""
    readers = defaultdict[Value, list[tuple[Node, Value]]](list)
    for node in body.walk():
        for x in node.inputs:
            if maker := x.made_by("derived"):
                readers[maker.attributes["value"]].append((node, x))
    statements: list[Statement] = []
    n.open.append(Progress(derivation))
    n.is_hoisting = True  # So that no node's loops are put off past the end.
    with n.ahead(statements, 0):
        lower_nodes()
        kept = {x: _kept(n, n.tensor_of(x), _only_packed(readers[x])) for x in derivation.results}
    n.is_hoisting = False
    n.open.pop()
    n.preparation += statements
    return kept


def _only_packed(readers: Iterable[tuple[Node, Value]]) -> bool:
    return all(node.op.name in _PACKERS and node.inputs[0] is not x for node, x in readers)


def _kept(n: Context, x: Tensor, is_only_packed: bool) -> Tensor:
    """Return `x` in C order, as a folded constant is, in memory that outlasts the preparation."""
    if x.is_view and all(isinstance(leaf, Weight) for leaf in leaves([x.term])):
        if x.start() is not None or (is_only_packed and x.count >= _LARGE):
            return x
    with n.ahead(n.preparation, -1):
        result = n.new(x.dtype, x.dims)
    assign(n, result, x)
    return result
