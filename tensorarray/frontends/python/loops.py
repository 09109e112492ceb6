"""Runs `for` and `while` as Python does, or as the graph's own loop if the data decides them."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence, Sized
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

from ...graph.ir import FOREVER, Value
from ..imperative.values import UNDEFINED, Choice, NotConstant, Raises
from ..snapshot import ABSENT, Slot
from . import lifting
from .control import (
    NO_JUMP,
    Block,
    Jump,
    both,
    branch,
    heap_of,
    merged_sides,
    negation,
    outcome_of,
    region,
    unless_left,
)
from .lifting import Carried, Incomplete
from .sequences import steps_of
from .stand_ins import Scalar, present, scalar, value_of
from .syntax import BREAK, ONWARD
from .trace import current
from .unrolling import Count, Unrolling

_MOST_COPIES = 16  # A loop of known length is unrolled if its body is then written no more often.
_MOST_PEELED = 2  # Steps that are written out, since a variable changes its type in them.
_STEPS_BEFORE_ROLLING = 2  # Of a `while` loop that the data does not decide.


@dataclass(frozen=True)
class _Loop:
    """`step(index)` gives its outcome, and whether another step is due."""

    step: Callable[[Any], tuple[Jump, Any]]
    roots: Sequence[Any]
    dead: Sequence[str]
    kept: Sequence[str]


class _Peel(BaseException):
    def __init__(self, slots: list[Slot]) -> None:
        self.slots = slots


def _left(outcome: Jump, stops: bool) -> tuple[Jump, Any]:
    """Return how a step has left its loop, and whether it has not."""
    if not stops:
        return NO_JUMP, True
    goes_on = outcome.code < BREAK
    if not isinstance(goes_on, Scalar):
        return (NO_JUMP if goes_on else outcome), goes_on
    code = current()("where", goes_on.value, value_of(ONWARD), value_of(outcome.code))
    return Jump(scalar(code), outcome.value), goes_on


def _rolled(
    loop: _Loop, first: Any, count: Any, proceed: Any, start: Jump, peeled: int = 0
) -> Jump:
    """Add a loop to the graph, for `count` steps from the index `first` on."""
    t = current()
    if proceed is False or (isinstance(count, int) and count <= 0):
        return start
    origin, heap = t.locate(), heap_of(loop.roots, loop.dead)
    carried, origins = Carried(heap, heap.cells(loop.kept), origin), t.origins
    initial: tuple[Any, ...] = ()
    level, doubts = len(t.b.blocks) - 1, len(t.doubts)

    def body(index: Value, items: tuple[Any, ...]) -> tuple[Value, tuple[Any, ...]]:
        nonlocal initial
        t.origins, t.doubts[doubts:] = origins.copy(), []
        with t.b.outside(level):
            promoted = list(map(_promoted, initial, items))
        unlike = [x for x, new in zip(carried.slots.values(), promoted) if new is _UNLIKE]
        if unlike and peeled < _MOST_PEELED:
            raise _Peel(unlike)
        if any(new is not old and new is not _UNLIKE for new, old in zip(promoted, initial)):
            initial = tuple(old if new is _UNLIKE else new for new, old in zip(promoted, initial))
            raise Incomplete
        with region(heap):
            carried.enter(items)
            outcome, more = loop.step(scalar(index) + first)
            known, initial = initial, ()
            results = carried.leave(*outcome)
            initial = known
        return value_of(more), results

    def enters() -> Any:
        return both(count > 0, lambda: proceed)

    while True:
        t.b.origin, initial = origin, initial or carried.lifted(*start)
        try:
            items = t.flow.loop(value_of(count), value_of(proceed), initial, body)
            return Jump(*carried.enter(items))
        except Incomplete:
            continue
        except _Peel as peel:
            t.origins, unlike = origins, peel.slots
            break
        except Raises as error:
            if not t.regions or enters() is True:  # Few loops are meant never to take a step.
                raise
            t.flow.require(value_of(negation(enters())), str(error))
            return start

    def run() -> Jump:
        outcome, more = loop.step(first)
        rest = count if count is FOREVER else count - 1
        return _rolled(loop, first + 1, rest, more, outcome, peeled + 1)

    def skip() -> Jump:
        for slot in unlike:
            slot.set(ABSENT if slot.member or isinstance(slot.holder, dict) else slot.get())
        return start

    test = enters()
    if not isinstance(test, Scalar):
        return run()
    return Jump(*merged_sides(test.value, run, skip, loop.roots, loop.dead))


_UNLIKE = object()


def _promoted(initial: Any, carried: Any) -> Any:
    """Return what a loop should start from to keep one type, or `_UNLIKE` if nothing will do."""
    if isinstance(initial, tuple) and isinstance(carried, tuple):
        parts = list(map(_promoted, initial, carried))
        if any(part is _UNLIKE for part in parts):
            return _UNLIKE
        return initial if all(x is y for x, y in zip(parts, initial)) else tuple(parts)
    if not isinstance(carried, Choice) or isinstance(initial, Choice) or initial is UNDEFINED:
        return initial
    options = [x for x in carried.options if x is not None and x is not ABSENT]
    if len(options) < 2 or initial is None or initial is ABSENT:
        return initial
    if (common := lifting.common_scalar(options)) is None:
        return lifting.growing_tuple(initial, options) or _UNLIKE
    own = lifting.common_scalar([initial])
    is_flag = isinstance(initial, bool)
    return (
        initial
        if own == common and not is_flag
        else common[1](lifting.as_scalar(initial, common[0]))
    )


def _tried(roll: Callable[[], Jump]) -> Jump | None:
    """Keep a loop of known length as a loop, unless its steps need to know which one they are."""
    t = current()
    origins, doubts, changes = t.origins.copy(), len(t.doubts), dict(t.flow.changes)
    try:
        outcome = roll()
    except Exception:  # A real error comes again as the loop is unrolled.
        t.origins, t.doubts[doubts:], t.flow.changes = origins, [], changes
        return None
    t.has_rolled = True
    return outcome


def for_each(
    items: Any, body: Block, stops: bool, dead: Sequence[str], kept: Sequence[str]
) -> Jump:
    t = current()
    t.locate()
    items = present(items)
    steps = steps_of(items)
    if steps is None and isinstance(items, Iterator) and t.is_older(items):
        raise NotConstant("an iterator is advanced as the data decides; index a list instead")

    def over(item_at: Block) -> _Loop:
        return _Loop(lambda k: _left(outcome_of(body, item_at(k)), stops), [body], dead, kept)

    if steps is not None:
        roll = partial(_rolled, over(steps.item), 0, steps.count, True, NO_JUMP)
        if isinstance(steps.count, Scalar):
            return roll()
        is_long = steps.count * t.copies > _MOST_COPIES and steps.count > 1 and not t.unrolls_all
        if is_long and (outcome := _tried(roll)):
            return outcome
    outcome, copies = NO_JUMP, t.copies
    t.copies *= max(steps.count, 1) if steps is not None else 1
    unrolling = Unrolling(must_end=steps is not None or isinstance(items, Sized))
    try:
        for item in items if steps is None else steps:
            if isinstance(outcome.code, Scalar):
                outcome = unless_left(outcome, _Step(body, item, stops).run, dead)
            else:
                outcome = _Step(body, item, stops).run()
            if isinstance(outcome.code, int) and outcome.code != ONWARD:
                break
            if (is_guarded := isinstance(outcome.code, Scalar)) and isinstance(items, Count):
                return _rolled(over(items.rest()), 0, FOREVER, outcome.code == ONWARD, outcome)
            unrolling.count_step(is_guarded=is_guarded)
    finally:
        t.copies = copies
    return outcome


class _Step(NamedTuple):
    body: Block
    item: Any
    stops: bool

    def run(self) -> Jump:
        return _left(outcome_of(self.body, self.item), self.stops)[0]


def repeat(test: Block, body: Block, stops: bool, dead: Sequence[str], kept: Sequence[str]) -> Jump:
    t = current()

    def step(_index: Any) -> tuple[Jump, Any]:
        outcome, goes_on = _left(outcome_of(body), stops)
        return outcome, both(goes_on, test)

    loop, outcome, proceed = _Loop(step, [test, body], dead, kept), NO_JUMP, test()
    nodes, unrolling = len(t.b.blocks[-1].nodes), Unrolling(must_end=False)
    for count in itertools.count():
        roll = partial(_rolled, loop, 0, FOREVER, proceed, outcome)
        if proceed is not True:
            return roll()
        if count == _STEPS_BEFORE_ROLLING and not t.unrolls_all:
            has_nodes = any(x.op.name != "constant" for x in t.b.blocks[-1].nodes[nodes:][-8:])
            if has_nodes and (rolled := _tried(roll)):
                return rolled
        unrolling.count_step()
        outcome, proceed = step(count)
    raise AssertionError


def loop_ended(outcome: Jump, otherwise: Block | None, dead: Sequence[str]) -> Jump:
    """Run a loop's `else`, and return the outcome of the whole statement."""
    code = outcome.code
    if isinstance(code, Scalar):
        t = current()
        after = Jump(
            scalar(t("where", t("equal", code.value, BREAK), 0, code.value)), outcome.value
        )
    else:
        after = NO_JUMP if code == BREAK else outcome
    return (
        (branch(code == ONWARD, otherwise, lambda: after, dead) or NO_JUMP) if otherwise else after
    )
