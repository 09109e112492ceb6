"""What a front end gives: a graph, and a way to run the model that it was read from."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

from ..base.errors import ModelError
from ..graph.ir import Graph

Named: TypeAlias = dict[str, Any]  # A call's inputs or outputs.


class Mismatch(ModelError):
    """A converted model gives something else than its source."""


@dataclass(frozen=True)
class Timing:
    """Asks for a source in its fastest form, on at most this many threads."""

    threads: int | None


@dataclass(frozen=True)
class Original:
    """A model in its own framework."""

    run: Callable[[Named], Named]
    restore: Callable[[], None] = lambda: None  # Undoes all that the calls so far have changed.
    cancel: Callable[[], None] = lambda: None  # Ends a call in progress, from another thread.
    is_defined: bool = True  # False if its outputs may hold uninitialised memory.


@dataclass(frozen=True)
class Capture:
    """One reading of a source. `original(None)` opens the source as the judge of `graph`."""

    graph: Graph
    original: Callable[[Timing | None], Original]
    is_live: bool = False  # Whether the source is an object to call, and to compare with at once.
    is_strict: bool = False  # If so, to refuse an input that the source takes is a mismatch.
    is_search: bool = False  # If so, every call ends, but may be slow. It gives only tokens.
