"""Runs `if`, `and`, `or` and `raise` as Python does, or in the graph if the data decides them."""

from __future__ import annotations

import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

from ...base.errors import DTypeError, ModelError, OutOfRangeError, ShapeError
from ...graph.ir import Value
from ..imperative.values import UNDEFINED, Raises
from ..snapshot import Slot
from . import lifting
from .cases import asks_of_sizes
from .heap import Heap, contents_of
from .lifting import Carried
from .sequences import is_open, length_of
from .stand_ins import Conflict, Partial, Scalar, StandIn, narrowed, present, scalar, value_of
from .syntax import ONWARD
from .trace import current

Block = Callable[..., Any]
_RUN_REAL_CODE = (".access", ".calls", ".operators")  # An error there is as Python has it.


class Jump(NamedTuple):
    """How a block was left. Where the data decides that, `code` is a stand-in."""

    code: Any
    value: Any = UNDEFINED


NO_JUMP = Jump(ONWARD)


def truth(item: Any) -> Any:
    if item is True or item is False:
        return item
    item = narrowed(current().adopt(item))
    if isinstance(item, Partial) and item.otherwise is None:
        return both(scalar(item.holds), lambda: truth(item.contents))
    item = present(item)
    if isinstance(item, StandIn):
        item = item.truth()
        settled = current().flow.settled(item.value) if isinstance(item, Scalar) else None
        return item if settled is None else bool(settled)
    return length_of(item) > 0 if is_open(item) or type(item) is dict else bool(item)


def negation(test: Any) -> Any:
    if not isinstance(test, Scalar):
        return not test
    inner = test.value.made_by("not")
    return scalar(inner.inputs[0] if inner else current()("not", test.value))


def both(first: Any, second: Block) -> Any:
    test = truth(first)
    return choose(test, second, lambda: False if _is_flag(first) else first)


def either(first: Any, second: Block) -> Any:
    test = truth(first)
    return choose(test, lambda: True if _is_flag(first) else narrowed(first), second)


def _is_flag(item: Any) -> bool:
    return isinstance(item, Scalar) and item.kinds == (bool,)


def choose(test: Any, then: Block, otherwise: Block) -> Any:
    if not isinstance(test, Scalar):
        return then() if test else otherwise()
    return merged_sides(test.value, lambda: [then()], lambda: [otherwise()], [then, otherwise], ())[
        0
    ]


def branch(test: Any, then: Block | None, otherwise: Block | None, dead: Sequence[str]) -> Any:
    if not isinstance(test, Scalar):
        side = then if test else otherwise
        return side and side()
    first, second = (partial(outcome_of, side) for side in (then, otherwise))
    return Jump(*merged_sides(test.value, first, second, [then, otherwise], dead))


def outcome_of(block: Block | None, *arguments: Any) -> Jump:
    outcome = block and block(*arguments)
    return outcome if isinstance(outcome, Jump) else NO_JUMP


def unless_left(outcome: Jump | None, rest: Block, dead: Sequence[str]) -> Any:
    if outcome is None:
        return rest()
    return branch(outcome.code == ONWARD, rest, lambda: outcome, dead)


def raised(error: Any) -> Any:
    """Mark an error as one that the code means to raise, so that its path becomes a check."""
    error = error() if isinstance(error, type) else error
    error.__dict__["_is_meant"] = True
    return error


def raise_if(test: Any, error: Block) -> None:
    if not isinstance(test, Scalar):
        if test:
            raise raised(error())
        return
    t = current()
    place = t.locate()
    with t.b.block():
        try:
            text = _message(raised(error()))
        except Exception:  # Its message may need the very values that are not known.
            text = "an error is raised"
    t.b.origin = place
    t.flow.require(value_of(negation(test)), f"{text} (at {t.line})")


def _message(error: BaseException) -> str:
    return f"{type(error).__name__}: {' '.join(str(error).split())[:300]}"


def _is_our_doing(error: Exception) -> bool:
    """Whether an error may come of a stand-in, where a real value would have done."""
    if "_is_meant" in vars(error):
        return False
    *_, (frame, _) = traceback.walk_tb(error.__traceback__)
    module = frame.f_globals.get("__name__", "")
    is_inside = module.startswith(__name__.partition(".")[0]) and not module.endswith(
        _RUN_REAL_CODE
    )
    return is_inside or any(kind in str(error) for kind in _names_of(StandIn))


def _names_of(kind: Any) -> list[str]:
    return [kind.__name__, *(name for x in kind.__subclasses__() for name in _names_of(x))]


def heap_of(roots: Sequence[Any], dead: Sequence[str]) -> Heap:
    return Heap(roots, current().owner, dead)


@contextmanager
def region(heap: Heap) -> Iterator[None]:
    """Run a block whose changes are then undone, since the data may not take its path."""
    t = current()
    origin = t.b.origin
    t.regions.append(heap)
    try:
        yield
    except Exception as error:
        is_ours = isinstance(error, ShapeError | DTypeError | OutOfRangeError)
        if isinstance(error, Raises | RecursionError) or (
            isinstance(error, ModelError) and not is_ours
        ):
            raise
        t.doubts += [error] if not is_ours and _is_our_doing(error) else []
        raise Raises(f"{_message(error)} (at {t.line})") from error
    finally:
        t.regions.pop()
        t.b.origin = origin
        heap.restore()


@dataclass
class _Path:
    changes: dict[Any, tuple[Slot, Any]]
    extras: Sequence[Any]

    @contextmanager
    def taken(self) -> Iterator[None]:
        before = [(slot, slot.get()) for slot, _ in self.changes.values()]
        self.apply()
        try:
            yield
        finally:
            for slot, contents in before:
                slot.set(contents)

    def apply(self) -> None:
        for slot, contents in self.changes.values():
            slot.set(contents)


def merged_sides(
    condition: Value, then: Block, otherwise: Block, roots: Sequence[Any], dead: Sequence[str]
) -> list[Any]:
    """Run both sides, and return the merge of the values that they give."""
    t = current()
    if inner := condition.made_by("not"):  # So that a fact about it is found under one name.
        return merged_sides(inner.inputs[0], otherwise, then, roots, dead)
    stem, heap, paths = t.locate(), heap_of(roots, dead), list[_Path]()
    carried = Carried(heap, [], stem)
    slots = carried.slots

    def run(side: Block) -> Any:
        with region(heap):
            extras = side()
            path = _Path({key: (x, x.get()) for key, x in heap.changed().items()}, extras)
        paths.append(path)
        slots.update({key: slot for key, (slot, _) in path.changes.items()})
        return partial(lift, path)

    def values(path: _Path) -> list[Any]:
        return [*map(contents_of, slots.values()), *path.extras]

    def older(path: _Path) -> list[set[int] | None]:
        with path.taken():
            return [lifting.older_parts(value, heap) for value in values(path)]

    def lift(path: _Path) -> tuple[Any, ...]:
        kept = list(map(lifting.common, *map(older, paths)))
        with path.taken():
            return lifting.lifted(
                values(path), kept, carried, [key not in path.changes for key in slots]
            )

    items = t.flow.branch(condition, partial(run, then), partial(run, otherwise))
    if len(paths) == 1:
        paths[0].apply()
        return list(paths[0].extras)
    t.last_question = condition if asks_of_sizes(t.b, condition) else t.last_question
    merged = carried.enter(items)
    for position, (first, second) in enumerate(zip(*(path.extras for path in paths))):
        if type(first) is type(second) is bool and first != second:  # As `a and True` is.
            merged[position] = scalar(condition) if first else negation(scalar(condition))
    return merged


def returned(outcome: Jump) -> Any:
    if isinstance(outcome.value, Conflict):
        outcome.value.reason = outcome.value.reason.replace("a value", "the result", 1)
    return outcome.value
