"""Compiled code needs ranks, and old graphs often declare none for an input.

Where work suffers from that, the graph gets a second copy for the lowest ranks that make sense,
and chooses between the two as it runs.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from itertools import product

from ..base.errors import ModelError
from ..graph.ir import Block, Graph, Node, Value
from .prune import prune
from .rewrite import Rewriter

_HIGHEST_RANK = 4
_MOST_TRIES = 30
_WORTH_A_COPY = 3  # Values of unknown rank.


def _count_rankless(block: Block) -> int:
    values = (value for node in block.walk() for value in node.outputs)
    return sum(value.rank is None and not value.is_array for value in values)


def with_likely_ranks(graph: Graph, *, fold: bool) -> Graph:
    inputs = graph.body.parameters[: len(graph.inputs)]
    unknown = [value for value in inputs if value.rank is None and not value.is_array]
    if any("example_shape" in options for options in graph.port_options.values()):
        return graph  # The front end has made its own guesses.
    if not unknown or len(unknown) > 6 or _count_rankless(graph.body) < _WORTH_A_COPY:
        return graph
    for ranks in sorted(product(range(_HIGHEST_RANK + 1), repeat=len(unknown)), key=sum)[
        :_MOST_TRIES
    ]:
        guesser = _Guesser(graph, fold=fold)
        guesser.ranks = dict(zip(unknown, ranks))
        try:
            guessed = guesser.run()
        except ModelError:
            continue
        if not _count_rankless(guesser.likely):
            return prune(guessed)
    return graph


class _Guesser(Rewriter):
    ranks: dict[Value, int]
    likely: Block
    _prefix = ""

    def node(self, node: Node) -> Sequence[Value]:
        with self.b.at(self._prefix + node.origin):  # Each copy's arrays need their own origins.
            return super().node(node)

    def block(self, block: Block, *parameters: Value) -> list[Value]:
        if block is not self.graph.body:
            return super().block(block, *parameters)
        b, given, copy = self.b, {old: self.new[old] for old in self.ranks}, super().block

        def likely() -> list[Value]:
            self.likely, self._prefix = b.blocks[-1], ""
            for old, rank in self.ranks.items():
                self.new[old] = b("ensure_shape", given[old], [-1] * rank)
            return copy(block)

        def general() -> list[Value]:
            self.new.update(given)
            self._prefix = "any_rank/"
            return copy(block)

        tests = [b("equal", b.dim(b("shape", given[x]), 0), rank) for x, rank in self.ranks.items()]
        return b.branch(reduce(lambda x, y: b("and", x, y), tests), likely, general)
