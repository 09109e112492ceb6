"""Finds the ranks that a method's inputs may have, since TorchScript declares none.

A guess that PyTorch would fail on is dropped. A rank is fixed only where an op needs it, or where
a loop would otherwise not compile. If several guesses remain, the graph holds a copy for each.
"""

from __future__ import annotations

import heapq
import itertools
from collections.abc import Callable
from dataclasses import dataclass

from ...graph.ir import Graph, Value, sources
from ..imperative.values import Raises
from ..unsupported import UnknownRank
from .inputs import Leaf

Ranks = dict[str, int]
_FIRST_ORDER = (3, 2, 1, 4, 0, 5)
_MOST_TRIES = 200
_MOST_TRIES_FOR_SPEED = 60
_MOST_COPIES_FOR_SPEED = 6
_MOST_COPIES = 16


@dataclass(eq=False)
class Guess:
    ranks: Ranks
    graph: Graph
    cover: Guess | None  # A looser guess that works too.
    is_slow: bool  # Has a loop over values of unknown rank.


def _rankless_in_loops(graph: Graph) -> list[Value]:
    loops = (node for node in graph.body.walk() if node.op.name == "loop")
    return [value for loop in loops for value in loop.uses() if value.rank is None]


def _tests_in_loops(guess: Guess) -> int:
    """A wrong rank adds tests, since it makes a variable change its rank from step to step."""
    loops = (node for node in guess.graph.body.walk() if node.op.name == "loop")
    return sum(node.op.name in ("if", "assert") for loop in loops for node in loop.walk())


class Search:
    def __init__(self, leaves: list[Leaf], translate: Callable[[Ranks], Graph]) -> None:
        self._open = {leaf.name: leaf for leaf in leaves if leaf.shape is None}
        self._translate = translate
        self._queue: list[tuple[int, int, Ranks, Guess | None]] = [(0, 0, {}, None)]
        self._serials = itertools.count(1)
        self._guesses: list[Guess] = []
        self._unsupported: list[Guess] = []
        self._unfinished: set[Guess | None] = set()
        self._failure: Raises | None = None

    def run(self) -> tuple[list[Guess], Guess]:
        """Return the guesses to try in turn, and the likeliest one that fixes every rank."""
        tries = 0
        while self._queue:
            cost, _, ranks, cover = heapq.heappop(self._queue)
            has_example = any(map(self._is_whole, self._guesses))
            for_speed = cover and cover.is_slow and tries < _MOST_TRIES_FOR_SPEED
            if tries >= _MOST_TRIES or (cover and has_example and not for_speed):
                self._unfinished.add(cover)
                continue
            tries += 1
            self._try(cost, ranks, cover)
        if not self._guesses:
            if self._unsupported:
                return self._unsupported[:1], self._unsupported[0]
            raise self._failure or Raises("the ranks of its inputs cannot be worked out")
        whole = sorted(filter(self._is_whole, self._guesses), key=_tests_in_loops)
        return self._chosen(), (whole or self._guesses)[0]

    def _is_whole(self, guess: Guess) -> bool:
        return len(guess.ranks) == len(self._open)

    def _try(self, cost: int, ranks: Ranks, cover: Guess | None) -> None:
        try:
            graph = self._translate(ranks)
        except UnknownRank as need:
            self._split(cost, ranks, cover, [need.value])
            return
        except Raises as error:
            self._failure = self._failure or error
            return
        rankless = _rankless_in_loops(graph)
        guess = Guess(ranks, graph, cover, bool(rankless))
        if graph.unsupported():
            self._unsupported.append(guess)
            return
        self._guesses.append(guess)
        self._split(cost, ranks, cover or guess, rankless)

    def _split(self, cost: int, ranks: Ranks, cover: Guess | None, needy: list[Value]) -> None:
        left = [name for name in self._open if name not in ranks]
        if not left:
            return
        blamed = {value.name for value in sources(needy, lambda value: value.rank is None)}
        name = next((name for name in left if name in blamed), left[0])
        # A state has one dim fewer than the sequence before it, and as many as the state before it.
        before = list(ranks.values())
        likely = (
            [before[-1] - (len(before) == 1), before[-1], before[0] - 1, 2, 1] if before else []
        )
        order = dict.fromkeys([self._open[name].likely_rank, *likely, *_FIRST_ORDER])
        for step, rank in enumerate(rank for rank in order if rank is not None and rank >= 0):
            entry = (cost + step * (2 if before else 1), -len(ranks) * 10**6 + next(self._serials))
            heapq.heappush(self._queue, (*entry, ranks | {name: rank}, cover))

    def _chosen(self) -> list[Guess]:
        covers = [guess for guess in self._guesses if guess.cover is None][:_MOST_COPIES]
        fast: list[Guess] = []
        needed = []
        for cover in covers:
            inner = [
                g for g in self._guesses if g.cover is cover and not g.is_slow and cover.is_slow
            ]
            inner = [g for g in inner if not any(_refines(g, other) for other in inner)]
            least = min(map(_tests_in_loops, inner), default=0)
            kept = [guess for guess in inner if _tests_in_loops(guess) == least]
            kept = kept[: max(_MOST_COPIES_FOR_SPEED - len(fast), 1)]
            fast += kept
            if not kept or kept != inner or cover in self._unfinished:
                needed.append(cover)
        return fast + needed


def _refines(guess: Guess, other: Guess) -> bool:
    return guess.ranks.items() > other.ranks.items()
