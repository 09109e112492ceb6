"""Branches and loops over variables, and over all that they change in place."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from ...base.dtypes import INT64
from ...base.errors import ModelError
from ...base.limits import MAX_LOOP_DEPTH
from ...graph.builder import Builder
from ...graph.ir import Block, Node, Value
from ...graph.ops import OPS
from ...graph.types import TensorType, Type, join_types
from ..unsupported import Unsupported
from .memory import Memory, spoils
from .merging import Frame
from .values import Place, Raises, next_serial

Variables = tuple[Any, ...]
Side = Callable[[], Variables | Callable[[], Variables]]
_MOST_TRACES = 50
_MOST_TRACES_OF_A_NEST = 5000
_MOST_LATE_VALUES = 500  # That a loop may come to carry after its first four traces.


class Flow(Memory):
    def __init__(self, b: Builder) -> None:
        super().__init__(b)
        self._loop_depth = self._traces = self._nest_start = 0
        self._facts: tuple[tuple[Value, bool], ...] = ()  # The conditions that lead here.
        self._settled: dict[str, Frame] = {}  # For the inner loops of the open nest, by origin.

    def require(self, condition: Value, message: str) -> None:
        if condition.constant is not None and not condition.constant.all():
            raise Raises(message)
        self.b("assert", condition, message=message)

    def settled(self, condition: Value) -> Any:
        """Return whether a condition holds here, or None if only the run can tell."""
        return dict(self._facts).get(condition, condition.constant)

    def branch(self, condition: Value, then: Side, otherwise: Side) -> Any:
        """A side that raises becomes an assertion, so the other side's types stay exact.

        A side may give a function in place of its variables. That is called once both sides have
        run, or is returned as it is if there is nothing to merge.
        """
        if (settled := self.settled(condition)) is not None:
            return then() if settled else otherwise()
        b, before, start, facts = self.b, self.changes, next_serial(), self._facts
        sides, failure = [], None
        for holds, side in ((True, then), (False, otherwise)):
            self.changes, self._facts = dict(before), (*facts, (condition, holds))
            try:
                with b.block() as block:
                    sides.append((block, side(), self.changes, self._facts))
            except Raises as error:
                if failure:
                    raise failure[1] from None
                failure = holds, error
            finally:
                self.changes, self._facts = before, facts
        if failure:
            self.require(b("not", condition) if failure[0] else condition, str(failure[1]))
            ((block, variables, self.changes, self._facts),) = sides
            b.blocks[-1].nodes += block.nodes
            return variables
        try:
            frame, blocks = self._merge(sides, _changed(before, start, *(s[2] for s in sides)))
        finally:
            self.changes, self._facts = before, facts
        types = [join_types(x.type, y.type) for x, y in zip(*(side.results for side in blocks))]
        node = Node(OPS["if"], (condition,), {}, b.origin, blocks=blocks)
        return frame.unpack(self, list(b.append(node, types)))

    def _merge(self, sides: list[Any], places: list[Place]) -> tuple[Frame, tuple[Block, ...]]:
        frames, given = [], []
        for block, variables, self.changes, self._facts in sides:
            with self._reopened(block):
                given.append(variables() if callable(variables) else variables)
                frames.append(Frame.of(self, given[-1], places))
        frame = frames[0].joined(frames[1])
        for (block, _, self.changes, self._facts), variables in zip(sides, given):
            with self._reopened(block):
                block.results = frame.pack(self, variables)
        return frame, tuple(side[0] for side in sides)

    @contextmanager
    def _reopened(self, block: Block) -> Iterator[None]:
        with self.b.block() as more:
            yield
        block.nodes += more.nodes

    def attempt(self, run: Callable[[], Variables]) -> tuple[Block, Variables]:
        """Run in a block that is no part of the graph unless its nodes are added to it."""
        facts = self._facts
        with self.b.block() as block:
            variables = run()
        self._facts = facts
        return block, variables

    def switch(
        self, tag: Value, count: int, case: Callable[[int], Variables], first: int = 0
    ) -> Variables:
        """Run `case(tag)`, for a tag below `count`."""
        if first == count - 1:
            return case(first)
        return self.branch(
            self.b("equal", tag, first),
            lambda: case(first),
            lambda: self.switch(tag, count, case, first + 1),
        )

    def loop(
        self,
        trips: Value,
        proceed: Value,
        initial: Variables,
        body: Callable[[Value, Variables], tuple[Value, Variables]],
    ) -> Variables:
        if self._loop_depth >= MAX_LOOP_DEPTH:
            raise ModelError(f"loops nest deeper than the limit of {MAX_LOOP_DEPTH}")
        if not self._loop_depth:
            self._settled, self._traces, self._nest_start = {}, 0, next_serial()
        before, facts = self.changes, self._facts
        self._loop_depth += 1
        try:
            frame, block, inputs = self.settle(initial, body)
            self._settled[self.b.origin] = frame
        finally:
            self.changes, self._facts = before, facts
            self._loop_depth -= 1
        node = Node(OPS["loop"], (trips, proceed, *inputs), {}, self.b.origin, blocks=(block,))
        types = [value.type for value in block.parameters[1:]]
        return frame.unpack(self, list(self.b.append(node, types)))

    def settle(
        self, initial: Variables, body: Callable[[Value, Variables], tuple[Value, Variables]]
    ) -> tuple[Frame, Block, list[Value]]:
        """Trace `body`, at first as if nothing changed, until layouts, types and aliases hold."""
        before, start = self.changes, next_serial()
        frame = self._first_frame(initial)
        types: Sequence[Type] | None = None
        framed, facts = next_serial(), self._facts
        counts: list[int] = []
        for _ in range(_MOST_TRACES):
            self.changes, self._facts = dict(before), facts
            inputs = frame.pack(self, initial)
            counts.append(len(inputs))
            if counts[-1] > min(counts[3:], default=counts[-1]) + _MOST_LATE_VALUES:
                break  # As when a nest doubles at each step.
            self._traces, links = self._traces + 1, len(self.links)
            if self._traces > _MOST_TRACES_OF_A_NEST:
                raise ModelError("loops nest beyond the limit of what can be worked out")
            types = types or [value.type for value in inputs]
            carried = [Value(type_, value.name) for type_, value in zip(types, inputs)]
            index = Value(TensorType(INT64, ()), "step", is_counter=True)
            with self.b.block([index, *carried]) as block:
                variables = frame.unpack(self, carried)
                entered = dict(self.changes)
                within, self.within_a_call = self.within_a_call, True
                proceed, results = body(index, variables)
                self.within_a_call = within
                new = [p for p in _changed(entered, start, self.changes) if p not in frame.places]
                after = Frame.of(self, results, [*frame.places, *new])
                ended, self.changes = self.changes, dict(before)
                with self.b.outside(len(self.b.blocks) - 2):
                    first = Frame.of(self, (), new).places
                wider = Frame(frame.variables, frame.places | first).joined(after)
                if wider != frame:
                    frame, types, framed = wider, None, next_serial()
                    continue
                self.changes = ended
                block.results = [proceed, *frame.pack(self, results)]
            joined = [join_types(t, value.type) for t, value in zip(types, block.results[1:])]
            if joined == types and not self._has_new_aliases(links, framed):
                return frame, block, inputs
            types = joined
        raise Unsupported(f"what its variables hold has not settled after {len(counts)} traces")

    def _first_frame(self, initial: Variables) -> Frame:
        """Starting where an inner loop settled last time keeps deep nesting cheap."""
        last = self._settled.get(self.b.origin) if self._loop_depth > 1 else None
        if last is None:
            return Frame.of(self, initial, [])
        alive = [place for place in last.places if place.lasting or place.serial < self._nest_start]
        return Frame.of(self, initial, alive).opened_like(last)

    def _has_new_aliases(self, first: int, start: int) -> bool:
        """Whether a changed place that outlives a step has gained an alias that does too."""
        return any(
            all(place.lasting or place.serial < start for place in pair)
            and any(spoils(*way) and way[0] in self.changes for way in (pair, pair[::-1]))
            for pair in self.links[first:]
        )


def _changed(before: dict[Place, Any], start: int, *afters: dict[Place, Any]) -> list[Place]:
    """Return the places, older than `start` or the module's own, that some path changed."""
    found = {
        place: None
        for after in afters
        for place, contents in after.items()
        if (place.serial < start or place.lasting)
        and (place not in before or before[place] is not contents)
    }
    return list(found)
