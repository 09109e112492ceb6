"""Keeps a loop that runs in Python, as a function is read, from running for ever."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from typing import Any

from ...base.errors import ModelError
from ..imperative.values import NotConstant
from .trace import current

_MOST_STEPS = 10**6  # Of a loop of unknown length; it is taken to be endless.
_MOST_UNROLLED = 10**4  # Steps that each add nodes of their own.
_MOST_GUARDED = 1000  # The same, where the data may have ended the loop, so that each is a branch.


class Unrolling:
    """Counts the steps of one loop."""

    def __init__(self, *, must_end: bool) -> None:
        self._must_end, self._nodes = must_end, current().b.node_count
        self._steps = self._written = self._guarded = 0

    def count_step(self, *, is_guarded: bool = False) -> None:
        before, self._nodes = self._nodes, current().b.node_count
        self._steps += 1
        self._written += self._nodes > before
        self._guarded += is_guarded
        if self._written > _MOST_UNROLLED or self._guarded > _MOST_GUARDED:
            limit = _MOST_GUARDED if self._guarded > _MOST_GUARDED else _MOST_UNROLLED
            raise ModelError(
                f"this loop must be unrolled, and passes the limit of {limit:,} steps; "
                "count with `range` or `while`, and use the counter only as a number or an index"
            )
        if self._steps > _MOST_STEPS and not self._must_end:
            raise ModelError(f"this loop has not ended within the limit of {_MOST_STEPS:,} steps")


class Count(itertools.count):
    """What `itertools.count` gives. A loop over it becomes the graph's once the data may end it."""

    is_spent = False

    def __next__(self) -> Any:
        if self.is_spent:
            raise NotConstant("this counter has been advanced as the data decides; use a variable")
        return super().__next__()

    def rest(self) -> Callable[[Any], Any]:
        """Return its items from here on, as a function of their position."""
        first = next(self)
        step, self.is_spent = next(self) - first, True
        return lambda k: first + k * step
