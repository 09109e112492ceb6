"""Loops that run forward over time. What they carry becomes state."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, NamedTuple

from ....base.shape import static_shape
from ....graph.ir import Block, Node, Value
from ....graph.ops.indexing import resolved, set_index
from ....graph.ops.rules import with_dim
from ....graph.types import ArrayType
from ...rewrite import Rewriter
from .. import numbers
from ..call import Variable, along
from ..counts import STEPS, Count, as_count, differ, maximum, minimum
from ..values import Extent, Settled, Span, Streamed, Timed
from ..views import concatenated, gathered
from ..walk import Walk, paced_by
from .arrays import end_to_end
from .gathering import relative
from .indexing import parts_by_axis
from .lengths import existing


@dataclass
class _Access:
    """A node of the body that reads or writes some steps of a value."""

    node: Node
    axis: int
    low: Count  # The first and the last step, at each step of the loop.
    high: Count
    start: Value | None = None  # The position of the window's first step,
    is_aligned: bool = False  # unless the window has one step for each of the loop's.
    width: int | None = None  # A slice's length, if the input's end never cuts it short.


class _Filled(NamedTuple):
    """How a loop goes through a tensor that it writes. The counts are for each of its steps."""

    accesses: list[_Access]
    oldest: Count  # No step before this is read from here on,
    unwritten: Count  # and none before this is written.
    reach: Count  # The last step that is touched.


class _Body(Rewriter):
    """Copies a body, so that it reads and writes windows in place of whole values."""

    accesses: dict[Node, _Access]
    windows: dict[Node, Value]
    step: Value

    def node(self, node: Node) -> Sequence[Value]:
        if node not in self.accesses:
            return super().node(node)
        b, access, name = self.b, self.accesses[node], node.op.name
        x = self.windows.get(node) or self.new[node.inputs[0]]
        rest = [self.new.get(value, value) for value in node.inputs[1:]]

        def moved(index: Value | int | None) -> Value:
            if access.is_aligned:
                return self.step
            assert access.start
            index = index if isinstance(index, Value) else b.constant(index or 0)
            if access.low.least < 0:
                b("assert", b("greater_equal", index, 0), message=_FROM_THE_END)
            return relative(b, index, access.start)

        if name == "write":
            return [b("write", x, self.step, rest[1])]
        if name in ("append", "concat"):
            return [b("write", x, self.step, rest[0])]
        if name in ("take", "read"):
            return [b("take", x, moved(rest[0]), axis=access.axis)]
        key = node.attributes["key"]
        parts = resolved(key, [x, *rest[name == "set_index" :]])
        part = parts[place := parts_by_axis(key)[access.axis]]
        if isinstance(part, slice):
            parts[place] = slice(moved(part.start), moved(part.stop), part.step)
        else:
            parts[place] = moved(part)
        if name == "set_index":
            return [set_index(b, x, parts, rest[0])]
        result = b.index(x, *parts)
        if access.width is None:
            return [result]
        axis = sum(part is None or isinstance(part, slice) for part in parts[:place])
        return [b("ensure_shape", result, with_dim((-1,) * (result.rank or 0), axis, access.width))]


_FROM_THE_END = "a stream's loop cannot count steps from the end"


def _filled_so_far(array: Value) -> tuple[Node | None, list[Value]]:
    """Return the node that made an array and what was then written, if that was in order from 0."""
    writes: list[Node] = []
    while node := array.made_by("write"):
        writes.insert(0, node)
        array = node.inputs[0]
    is_in_order = all(node.inputs[1].as_dim == k for k, node in enumerate(writes))
    return array.made_by("new_array") if is_in_order else None, [x.inputs[2] for x in writes]


def _changed(w: Walk, x: Streamed, change: Callable[[Value], Value]) -> Streamed:
    return replace(x, value=change(x.value)) if isinstance(x, Settled) else change(w.plain(x))


class OverTime:
    def __init__(self, w: Walk, trips: Settled, initial: Sequence[Streamed]) -> None:
        self.w, self.initial, (body,) = w, initial, w.node.blocks
        self.body = self._without_invariants(body)
        self.counts = self._counts()
        self.uses = Counter(x for node in self.body.walk() for x in node.inputs)
        self.uses.update(
            x for node in self.body.walk() for side in node.blocks for x in side.results
        )
        self.uses.update(self.body.results)
        self.inputs = trips.inputs | paced_by(map(w.found.get, w.node.uses()))
        self.accesses: dict[Node, _Access] = {}
        self.windows: dict[Node, Value] = {}
        self.ready, self.total = existing(maximum(w.count(trips), 0))
        self.pace = trips.inputs

    def _without_invariants(self, body: Block) -> Block:
        """Stream first what the body computes from streamed values alone."""
        w, own, rest = self.w, set(body.parameters), []
        for node in body.nodes:
            is_invariant = own.isdisjoint(node.uses()) and all(x.op.pure for x in node.walk())
            if is_invariant and node.op.name != "assert":
                w.block(Block([], [node]))
            else:
                own.update(node.outputs)
                rest.append(node)
        return replace(body, nodes=rest)

    def _counts(self) -> dict[Value, Count]:
        """Return the scalars that follow from the loop's index."""
        found = {self.body.parameters[0]: STEPS}
        for node in self.body.walk():
            if node.op.elementwise and not node.output.rank:
                operands = [found.get(x) or self._number(x) for x in node.inputs]
                if count := numbers.of_node(node, operands):
                    found[node.output] = count
        return found

    def _number(self, old: Value) -> Count | None:
        new = self.w.found.get(old, old)
        return numbers.of_constant(new) if isinstance(new, Value) else None

    def _position(self, index: Value | int | None) -> Count:
        if not isinstance(index, Value):
            return as_count(index or 0)
        count = self.counts.get(index) or self._number(index)
        if count is None:
            self.w.refuse("it runs backwards over time, or reads steps that data chooses")
        return count

    def _access(self, node: Node, axis: int) -> _Access:
        name, attributes = node.op.name, node.attributes
        part: Any = None
        if name in ("index", "set_index"):
            bounds = node.inputs[1 + (name == "set_index") :]
            part = resolved(attributes["key"], [None, *bounds])[
                parts_by_axis(attributes["key"])[axis]
            ]
        elif name == "read" or (name == "take" and not node.inputs[1].rank):
            is_along = name == "read" or attributes["axis"] % (node.inputs[0].rank or 1) == axis
            part = node.inputs[1] if is_along else None
        if part is None or (isinstance(part, slice) and part.stop is None):
            self.w.refuse(f"each of its steps reads all of time, at node {node.origin!r}")
        if not isinstance(part, slice):
            return _Access(node, axis, self._position(part), self._position(part))
        if part.step is not None and self._position(part.step).least < 1:
            self.w.refuse("it runs backwards over time")
        return _Access(node, axis, self._position(part.start), self._position(part.stop) - 1)

    def _plan_reads(self) -> dict[Node, Any]:
        """Hold the loop back until what it reads is there."""
        w, plans = self.w, {}
        for node in self.body.walk():
            for place, old in enumerate(node.inputs):
                x = w.found.get(old)
                if isinstance(x, Settled):
                    self._wait_for(node, place, x)
                if not isinstance(x, Timed):
                    continue
                if place or node.blocks:
                    w.refuse(f"each of its steps reads all of time, at node {node.origin!r}")
                access = self.accesses[node] = self._access(node, w.time_of(x)[0])
                if access.low.least < 0 and node in self.body.nodes:
                    w.refuse("its first steps read the end of the whole input")
                reachable, span_after = gathered(w, x, access.low, access.high)
                if x.inputs.isdisjoint(self.pace):
                    reached = maximum(access.high, 0).of(self.total)
                    w.keep_pace((reached, self.pace), (w.time_of(x)[1].total, x.inputs))
                self.ready, plans[node] = minimum(self.ready, reachable), (x, span_after)
        for block in (self.body, *(x for node in self.body.walk() for x in node.blocks)):
            if any(map(w.is_streamed, block.results)):
                w.refuse("it passes on a whole input, or a value that depends on one")
        return plans

    def _wait_for(self, node: Node, place: int, x: Settled) -> None:
        position = self.counts.get(node.inputs[1 - place]) if len(node.inputs) == 2 else None
        final = position and x.count and numbers.outgrown(node, 1 - place, position, x.count)
        if x.count and not final:
            self.w.refuse("it runs backwards over time, or depends on the whole input's length")
        self.ready = minimum(self.ready, final) if final else self.w.gated(self.ready, [x])

    def _writer(self, position: int) -> Node | None:
        """Return the node by which a carried value only collects one part at each step."""
        own, result = self.body.parameters[position + 1], self.body.results[position + 1]
        node, start = result.node, self.w.node.inputs[position + 2]
        if not node or node not in self.body.nodes or node.inputs[:1] != (own,):
            return None
        if isinstance(self.initial[position], Timed):
            return None
        if self.uses[own] > 1 or self.uses[result] > 1:
            return None
        if node.op.name == "write":
            created, first = _filled_so_far(start)
            is_next = self.counts.get(node.inputs[1]) == STEPS + len(first)
            return node if is_next and created else None
        is_joined = node.op.name == "concat" and len(node.inputs) == 2
        return node if node.op.name == "append" or is_joined else None

    def results(self) -> list[Streamed]:
        w, b = self.w, self.w.b
        plans, writers = self._plan_reads(), list(map(self._writer, range(len(self.initial))))
        filled = {}
        for position, (x, writer) in enumerate(zip(self.initial, writers)):
            if isinstance(x, Timed):
                filled[position] = self._plan_writes(position, x)
            elif not writer:
                self.ready = w.gated(self.ready, [x])
        self.span = span = Extent(self.ready, self.total).span
        for node, (x, span_after) in plans.items():
            self._open_window(self.accesses[node], x, span_after(span.first))
        carriers = [
            self._written(x, filled[k])
            if isinstance(x, Timed)
            else self._collected(k, x, writer)
            if writer
            else self._carried(k, x)
            for k, (x, writer) in enumerate(zip(self.initial, writers))
        ]
        copier = w.copier(_Body)
        assert isinstance(copier, _Body)
        copier.accesses, copier.windows = self.accesses, self.windows
        for old in w.node.uses():
            new = w.found.get(old)
            if isinstance(new, Value | Settled):
                copier.new[old] = new if isinstance(new, Value) else new.value
        first = w.call.at_start(span.first)

        def step(index: Value, *carried: Value) -> list[Value]:
            copier.step = index
            return copier.block(self.body, b("add", index, first), *carried)

        final = b.loop(step, [start for start, _ in carriers], trips=w.call.length(span))
        return [finish(value) for (_, finish), value in zip(carriers, final)]

    def _open_window(self, access: _Access, x: Timed, wanted: Span) -> None:
        shift = (access.low - STEPS).constant
        part, total = self._time_part(access), x.axes[access.axis].total
        is_scalar = not isinstance(part, slice)
        overrun = (access.high.of(maximum(self.total - 1, 0)) + 1 - total) * minimum(self.total, 1)
        if not is_scalar and part.step is None and overrun.most <= 0:
            access.width = (maximum(access.high - access.low, -1) + 1).constant
        if is_scalar and shift is not None and shift >= 0:
            access.is_aligned, wanted = True, self.span.shifted(shift)
            wanted = wanted._replace(total=minimum(wanted.total, total))
        self.windows[access.node] = self.w.call.read(x, wanted)
        access.start = self.w.call.at_start(wanted.first)

    @staticmethod
    def _time_part(access: _Access) -> Any:
        key = access.node.attributes.get("key")
        return key[parts_by_axis(key)[access.axis]] if key else None

    def _carried(self, position: int, x: Streamed) -> tuple[Value, Any]:
        w, b, old = self.w, self.w.b, self.body.parameters[position + 1]
        initial = x.value if isinstance(x, Settled) else w.plain(x)
        dims = w.node.outputs[position].shape
        if isinstance(old.type, ArrayType):
            if not isinstance(old.type.size, int) or dims is None:
                w.refuse(f"it carries the array {old.name!r}, and does not only add a step to it")
            initial = b("stack_array", initial, w.shape_of(dims), axis=0)
        if initial.shape is None:
            w.refuse(f"the rank of {old.name!r} is not known; give the shapes of the inputs")
        name, start = w.call.carried(
            old.name if old.name.isidentifier() else "state", initial, self.span
        )

        def finish(value: Value) -> Settled:
            kept = b("stack_array", value, w.shape_of(dims), axis=0) if old.is_array else value
            if static_shape(kept.shape) is None:  # A value that grew would hide a time axis.
                kept = b("ensure_shape", kept, b("shape", start))
            w.call.next_state[name] = kept
            whole = Timed({0: Extent(self.span.ready, self.total)}, lambda _: kept, self.inputs)
            return w.settled(value, [whole], "it gives what it carries after the last step")

        return b("unstack", start, axis=0) if old.is_array else start, finish

    def _collected(self, position: int, x: Streamed, writer: Node) -> tuple[Value, Any]:
        w, b, item, span = self.w, self.w.b, writer.inputs[-1], self.span
        if item.shape is None:
            w.refuse("the rank of what it collects is not known; give the shapes of the inputs")
        self.accesses[writer] = _Access(writer, 0, STEPS, STEPS, is_aligned=True)
        shape, start = w.shape_of(item.shape), w.node.inputs[position + 2]
        created, first = _filled_so_far(start)
        if created and w.count(size := w.found[created.inputs[0]]).final != 0:
            w.demand(differ(w.count(size), self.total + len(first)), "it must fill its array")

        def finish(array: Value) -> Timed:
            element = b.shape_of_dims(array.shape)
            piece = b("stack_array", array, element, axis=0)
            steps = w.call.kept(piece, 0, Extent(span.ready, span.total), self.inputs)
            if writer.op.name == "concat":
                axis = writer.attributes["axis"] % (item.rank or 1)
                return concatenated(w, [x, end_to_end(w, steps, axis)], axis)
            if not created:
                before = [_changed(w, x, lambda own: b("stack_array", own, element, axis=0))]
            else:
                before = [
                    _changed(w, w.found[old], lambda own: b.index(own, None)) for old in first
                ]
            return concatenated(w, [*before, steps], 0) if before else steps

        return b("new_array", w.call.length(span), shape, dtype=item.dtype), finish

    def _plan_writes(self, position: int, x: Timed) -> _Filled:
        """The loop fills `x` from front to back, and may read or add to its last writes."""
        w, own = self.w, self.body.parameters[position + 1]
        (axis, extent), aliases, nodes = w.time_of(x), {own}, []
        for node in self.body.walk():
            is_measure = node.op.name == "dim" and node.attributes["axis"] % (own.rank or 1) != axis
            if not aliases.isdisjoint(node.inputs) and not is_measure:
                if not aliases.isdisjoint(node.inputs[1:]):
                    w.refuse(f"each of its steps reads all of {own.name!r}")
                self.accesses[node] = self._access(node, axis)
                aliases.update(node.outputs if node.op.name == "set_index" else ())
                nodes.append(node)
        writes = [self.accesses[node].low for node in nodes if node.op.name == "set_index"]
        if not writes or self.body.results[position + 1] not in aliases:
            w.refuse(f"each of its steps changes all of {own.name!r} along time")
        accesses = [self.accesses[node] for node in nodes]
        oldest, reach = (
            minimum(*(each.low for each in accesses)),
            reduce(maximum, (each.high for each in accesses)),
        )
        if any(each.low.least < 0 and each.node in self.body.nodes for each in accesses):
            w.refuse("its first steps read the end of the whole input")
        if oldest.gain <= 0 or oldest.slope != reach.slope or reach != reach.least_ahead():
            w.refuse(f"it must go through {own.name!r} from front to back")
        self.ready = minimum(self.ready, reach.run_below().of(extent.span.ready))
        return _Filled(
            accesses, maximum(oldest.least_ahead(), 0), minimum(*writes).least_ahead(), reach
        )

    def _written(self, x: Timed, plan: _Filled) -> tuple[Value, Any]:
        """The window holds steps that were given already, and some that later steps will add to."""
        call, b, (axis, whole), done = self.w.call, self.w.b, self.w.time_of(x), self.span.ready
        final = maximum(plan.unwritten, 0).of(done)
        touched = maximum(plan.reach.of(maximum(done - 1, 0)) + 1, final)
        loaded = Extent(minimum(whole.span.ready, touched), whole.total)
        extent = Extent(minimum(loaded.ready, final), whole.total)
        back, piece = (
            max(int((loaded.ready - plan.oldest.of(done)).most), 0),
            call.read(x, loaded.span),
        )
        window = call.recalled(piece, axis, back, grows=False) if back else Variable("", piece)
        for access in plan.accesses:
            access.start = call.at_start(loaded.ready - back)

        def finish(steps: Value) -> Timed:
            if back:
                call.remember(window._replace(value=steps), axis, back)
            first = call.at_start(extent.ready - loaded.ready + back)
            piece = along(b, steps, axis, slice(first, b("add", first, call.length(extent.span))))
            return call.kept(piece, axis, extent, self.inputs)

        return window.value, finish
