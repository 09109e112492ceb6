"""Runs `if`, `for` and `while` as Python does, or as the graph's own if the data decides them."""

from __future__ import annotations

import itertools
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

from ...base.errors import DTypeError, ModelError, OutOfRangeError, ShapeError
from ...graph.ir import FOREVER, Value
from ..imperative.values import UNDEFINED, Choice, NotConstant, Raises
from ..snapshot import ABSENT, Slot
from . import lifting
from .cases import asks_of_sizes
from .heap import Heap, contents_of
from .lifting import Carried, Incomplete
from .sequences import is_open, length_of, steps_of
from .stand_ins import Conflict, Partial, Scalar, StandIn, narrowed, present, scalar, value_of
from .syntax import BREAK, ONWARD
from .trace import current

Block = Callable[..., Any]
_RUN_REAL_CODE = (".access", ".calls", ".operators")  # An error there is as Python has it.
_MOST_COPIES = 16  # A loop of known length is unrolled if its body is then written no more often.
_MOST_PEELED = 2  # Steps that are written out, since a variable changes its type in them.
_STEPS_BEFORE_ROLLING = 2  # Of a `while` loop that the data does not decide.
_MOST_STEPS = 10**6  # Of one that runs in Python; it is taken to be endless.


class Jump(NamedTuple):
    """How a block was left. Where the data decides that, `code` is a stand-in."""

    code: Any
    value: Any = UNDEFINED


_ONWARD = Jump(ONWARD)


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
    return _merged(test.value, lambda: [then()], lambda: [otherwise()], [then, otherwise], ())[0]


def branch(test: Any, then: Block | None, otherwise: Block | None, dead: Sequence[str]) -> Any:
    if not isinstance(test, Scalar):
        side = then if test else otherwise
        return side and side()
    first, second = (partial(_outcome, side) for side in (then, otherwise))
    return Jump(*_merged(test.value, first, second, [then, otherwise], dead))


def _outcome(block: Block | None, *arguments: Any) -> Jump:
    outcome = block and block(*arguments)
    return outcome if isinstance(outcome, Jump) else _ONWARD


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


def _heap(roots: Sequence[Any], dead: Sequence[str]) -> Heap:
    return Heap(roots, current().owner, dead)


@contextmanager
def _region(heap: Heap) -> Iterator[None]:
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


def _merged(
    condition: Value, then: Block, otherwise: Block, roots: Sequence[Any], dead: Sequence[str]
) -> list[Any]:
    """Run both sides, and return the merge of the values that they give."""
    t = current()
    if inner := condition.made_by("not"):  # So that a fact about it is found under one name.
        return _merged(inner.inputs[0], otherwise, then, roots, dead)
    stem, heap, paths = t.locate(), _heap(roots, dead), list[_Path]()
    carried = Carried(heap, [], stem)
    slots = carried.slots

    def run(side: Block) -> Any:
        with _region(heap):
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
        return _ONWARD, True
    goes_on = outcome.code < BREAK
    if not isinstance(goes_on, Scalar):
        return (_ONWARD if goes_on else outcome), goes_on
    code = current()("where", goes_on.value, value_of(ONWARD), value_of(outcome.code))
    return Jump(scalar(code), outcome.value), goes_on


def _rolled(
    loop: _Loop, first: Any, count: Any, proceed: Any, start: Jump, peeled: int = 0
) -> Jump:
    """Add a loop to the graph, for `count` steps from the index `first` on."""
    t = current()
    if proceed is False or (isinstance(count, int) and count <= 0):
        return start
    origin, heap = t.locate(), _heap(loop.roots, loop.dead)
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
        with _region(heap):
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
    return Jump(*_merged(test.value, run, skip, loop.roots, loop.dead))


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
    if steps is not None:
        loop = _Loop(lambda k: _left(_outcome(body, steps.item(k)), stops), [body], dead, kept)
        roll = partial(_rolled, loop, 0, steps.count, True, _ONWARD)
        if isinstance(steps.count, Scalar):
            return roll()
        is_long = steps.count * t.copies > _MOST_COPIES and steps.count > 1 and not t.unrolls_all
        if is_long and (outcome := _tried(roll)):
            return outcome
    outcome, copies = _ONWARD, t.copies
    t.copies *= max(steps.count, 1) if steps is not None else 1
    try:
        for item in items if steps is None else steps:
            if isinstance(outcome.code, Scalar):
                outcome = unless_left(outcome, _Step(body, item, stops).run, dead)
            else:
                outcome = _Step(body, item, stops).run()
            if isinstance(outcome.code, int) and outcome.code != ONWARD:
                break
    finally:
        t.copies = copies
    return outcome


class _Step(NamedTuple):
    body: Block
    item: Any
    stops: bool

    def run(self) -> Jump:
        return _left(_outcome(self.body, self.item), self.stops)[0]


def repeat(test: Block, body: Block, stops: bool, dead: Sequence[str], kept: Sequence[str]) -> Jump:
    t = current()

    def step(_index: Any) -> tuple[Jump, Any]:
        outcome, goes_on = _left(_outcome(body), stops)
        return outcome, both(goes_on, test)

    loop, outcome, proceed = _Loop(step, [test, body], dead, kept), _ONWARD, test()
    nodes = len(t.b.blocks[-1].nodes)
    for count in itertools.count():
        roll = partial(_rolled, loop, 0, FOREVER, proceed, outcome)
        if proceed is not True:
            return roll()
        has_nodes = any(x.op.name != "constant" for x in t.b.blocks[-1].nodes[nodes:][-8:])
        if count == _STEPS_BEFORE_ROLLING and has_nodes and not t.unrolls_all:
            if rolled := _tried(roll):
                return rolled
        if count > _MOST_STEPS:
            raise NotConstant(f"this loop has not ended after {_MOST_STEPS:,} steps")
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
        after = _ONWARD if code == BREAK else outcome
    return (
        (branch(code == ONWARD, otherwise, lambda: after, dead) or _ONWARD) if otherwise else after
    )


def returned(outcome: Jump) -> Any:
    if isinstance(outcome.value, Conflict):
        outcome.value.reason = outcome.value.reason.replace("a value", "the result", 1)
    return outcome.value
