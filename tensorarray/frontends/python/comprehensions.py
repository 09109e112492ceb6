"""Comprehensions and generator expressions. `step(out, item)` adds what one item gives."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

from .loops import for_each
from .sequences import SEQUENCES, is_open, steps_of
from .stand_ins import Run, Scalar, present


def emit(out: list[Any], item: Any) -> None:
    out.append(item)


def fill(out: list[Any], items: Any, step: Callable[[list[Any], Any], Any]) -> None:
    for_each(items, lambda item: step(out, item), False, (), ())


def collect(items: Any, step: Callable[[list[Any], Any], Any]) -> list[Any]:
    out: list[Any] = []
    fill(out, items, step)
    return out


def generate(items: Any, step: Callable[[list[Any], Any], Any], may_vary: bool) -> Any:
    """Make all the items at once if the data may decide how many there are."""
    if (may_vary and isinstance(items, SEQUENCES)) or steps_of(items) is not None:
        found = collect(items, step)
        return found if is_open(found) else iter(found)
    return _lazily(iter(present(items)), step)


def _lazily(items: Iterator[Any], step: Callable[[list[Any], Any], Any]) -> Iterator[Any]:
    for item in items:
        for found in collect([item], step):
            yield found.known() if isinstance(found, Run) else found


def as_dict(pairs: list[Any]) -> dict[Any, Any]:
    return dict(pairs)


def listed(items: Any) -> Any:
    steps = None if isinstance(items, SEQUENCES) else steps_of(items)
    return collect(steps, emit) if steps is not None and isinstance(steps.count, Scalar) else items
