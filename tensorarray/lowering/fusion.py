"""Chooses which values are stored. Any other is computed inside the loops of those that read it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Container

from ..graph.ir import Block, Node, Value
from ..loops.tensors import Tensor
from .context import MEASURES
from .items import buffers_in

_LONGEST_FORMULA = 160  # In instructions. Longer ones run out of registers.
_WORTH_REPEATING = 5  # Instructions that cost less than a store and a load, within one loop.


def _invariants(body: Block) -> set[Node]:
    """Return the nodes of a loop's body that give the same at every step."""
    varying, found = set(body.parameters), set()
    for node in body.nodes:
        if node.blocks or node.op.effect or not node.op.pure or not varying.isdisjoint(node.inputs):
            varying.update(node.outputs)
        else:
            found.add(node)
    return found


class Fusion:
    def __init__(self, body: Block) -> None:
        self.hoisted: set[Node] = set()  # Each runs once, ahead of its loop.
        self._readers: dict[Value, list[Node | None]] = defaultdict(list)
        self._depths: dict[Value, int] = {}
        self._repeated: set[Value] = set()
        self._scan(body, 0)

    def _scan(self, block: Block, depth: int) -> None:
        for node in block.nodes:
            own = depth - (node in self.hoisted)
            for value in () if node.op.name in MEASURES else dict.fromkeys(node.inputs):
                reads_once = node.op.name == "row_product" and value is node.inputs[0]
                self._note(value, node, 0 if reads_once else own)
            self._depths.update(dict.fromkeys(node.outputs, own))
            for inner in node.blocks:
                self.hoisted |= _invariants(inner) if node.op.name == "loop" else set()
                self._scan(inner, depth + (node.op.name == "loop"))
        for value in block.results:
            self._note(value, None, depth)

    def _note(self, value: Value, reader: Node | None, depth: int) -> None:
        self._readers[value].append(reader)
        if depth > self._depths.get(value, depth):
            self._repeated.add(value)

    def is_stored_by(self, value: Value, recalls: Container[Node]) -> bool:
        """Whether a value's first reader writes it to a history, where the others can read it."""
        first = next(iter(self._readers[value]), None)
        return first is not None and first in recalls

    def _is_clamped(self, readers: list[Node | None]) -> bool:
        """Whether they are a test and the `where` that alone reads it, which share one formula."""
        if len(readers) != 2 or not readers[0] or not readers[1]:
            return False
        test, choice = readers[0], readers[1]
        is_pair = test.op.elementwise and choice.op.name == "where"
        return is_pair and self._readers[test.output] == [choice]

    def stores(self, value: Value, tensor: Tensor) -> bool:
        cost, readers = tensor.term.cost, self._readers[value]
        if tensor.is_view or cost == 0 or not readers or value.made_by("widen"):
            return False
        if value.made_by("dims", "stack", "shape") and not buffers_in(tensor):
            return False  # A few scalars, which are picked out again one by one.
        if cost > _LONGEST_FORMULA or value in self._repeated:
            return True
        if self._is_clamped(readers):
            return False
        if len(readers) == 1 or all(node and node.op.name == "index" for node in readers):
            return False  # Slices seldom overlap: a cell's gates, or an unrolled loop's steps.
        is_local = all(node and node.op.elementwise for node in readers)
        return cost > (_WORTH_REPEATING if is_local else 2)
