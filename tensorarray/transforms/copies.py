"""Gives a rank to what follows a value that has one of several.

A squeeze with no axes drops each free dim that is 1, and two sides of a branch may differ in rank.
The rest of the block is copied for each case, so that every copy can be machine code.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from ..base.errors import ModelError
from ..graph.ir import Block, Graph, Node, Value
from .prune import prune
from .rewrite import Rewriter

_MOST_COPIES = 64


def copy_for_each_rank(graph: Graph, *, fold: bool) -> Graph:
    return prune(_Copier(graph, fold=fold).run())


class _Copier(Rewriter):
    _copies, _prefix = 0, ""
    _width = 0  # How many results the block at hand has.

    def block(self, block: Block, *parameters: Value) -> list[Value]:
        self.new.update(zip(block.parameters, parameters))
        outer, self._width = self._width, len(block.results)
        try:
            return self._rest(block.nodes, lambda: self.mapped(block.results))
        finally:
            self._width = outer

    def _rest(self, nodes: Sequence[Node], finish: Callable[[], list[Value]]) -> list[Value]:
        for position, node in enumerate(nodes):
            with self.b.at(
                self._prefix + node.origin
            ):  # Each copy's arrays need their own origins.
                if self._copies < _MOST_COPIES and self._loses_rank(node):
                    then = partial(self._go_on, node, nodes[position + 1 :], finish)
                    if node.op.name == "if":
                        return self._either(node, then)
                    return self._squeezed(self.new[node.inputs[0]], (), 0, then)
                self.bind(node, self.node(node))
        return finish()

    def _go_on(
        self, node: Node, rest: Sequence[Node], finish: Callable[[], list[Value]], *made: Value
    ) -> list[Value]:
        self.bind(node, made)
        self._copies += 1
        self._prefix = f"rank_{self._copies}/"
        return self._rest(rest, finish)

    def _loses_rank(self, node: Node) -> bool:
        if not any(x.rank is None and not x.is_array for x in node.outputs):
            return False
        if node.op.name == "squeeze":
            return node.attributes["axes"] is None and self.new[node.inputs[0]].rank is not None
        return node.op.name == "if"

    def _either(self, node: Node, then: Callable[..., list[Value]]) -> list[Value]:
        def side(block: Block) -> list[Value]:
            return self._rest(block.nodes, lambda: then(*self.mapped(block.results)))

        return self._branch(self.new[node.inputs[0]], *(partial(side, x) for x in node.blocks))

    def _squeezed(
        self, x: Value, ones: tuple[int, ...], axis: int, then: Callable[..., list[Value]]
    ) -> list[Value]:
        if axis == x.rank:
            return then(self.b("squeeze", x, axes=ones) if ones else x)
        sides = (partial(self._squeezed, x, own, axis + 1, then) for own in ((*ones, axis), ones))
        return self._branch(self.b("equal", self.b.dim(x, axis), 1), *sides)

    def _branch(self, condition: Value, *sides: Callable[[], list[Value]]) -> list[Value]:
        """A rank that the rest does not fit is an error only in a call that has it."""
        if condition.constant is not None:
            return sides[0 if condition.constant else 1]()
        errors: list[ModelError] = []

        def attempt(side: Callable[[], list[Value]]) -> list[Any]:
            try:
                return side()
            except ModelError as error:
                errors.append(error)
                if len(errors) == len(sides):
                    raise
                self.b("assert", False, message=str(error))
                return [None] * self._width

        return self.b.branch(condition, *(partial(attempt, side) for side in sides))
