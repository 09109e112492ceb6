"""The graph of one call of a stream: its counters, its state, and the steps that it reads."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from ...base.errors import ModelError
from ...base.limits import MAX_CONSTANT_BYTES
from ...base.shape import same_dim, without_symbols
from ...graph.builder import Builder
from ...graph.ir import Block, Value
from ...graph.names import hint_for
from ...graph.ops.indexing import WHOLE
from ...graph.ops.rules import with_dim
from ...graph.types import TensorType
from .counts import Count, choose, minimum
from .formulas import evaluated
from .values import UNMERGED, Extent, Span, Spans, Timed

_MOST_COPIED = 8  # Steps of a window that a search may copy for each token.


class NeedsState(Exception):
    """A history was wanted where none can be kept."""


class Variable(NamedTuple):
    name: str
    value: Value


@dataclass
class Call:
    b: Builder
    before: Value  # The steps that had been fed before this call,
    added: Value  # and those that it feeds.
    is_flush: Value
    next_state: dict[str, Value] = field(default_factory=dict)
    histories: dict[str, int] = field(default_factory=dict)
    # A rehearsal is a flush that changes nothing. It starts from what the real call left.
    rehearsed: Iterator[tuple[str, Value]] | None = None

    # A search carries the state through its loop, where a history can grow in place but not slide.
    # And its source takes the same pieces: it sees no later one, and may end after any.
    is_decoding: bool = False
    is_stateless: bool = False  # As in a loop's body, where each step would need its own.
    reader: str = ""  # The layer whose nodes are being added, which names their histories.
    counts: set[Count] = field(default_factory=set)  # Those that say where steps start and end.

    @property
    def now(self) -> Value:
        return named(self.b("add", self.before, self.added), "steps_now")

    def rehearsal(self, left: dict[str, Value]) -> Call:
        b = self.b
        again = Call(b, self.now, b.constant(0), b.constant(True), counts=self.counts)
        return replace(again, rehearsed=iter(left.items()))

    def at_start(self, count: Count) -> Value:
        self.counts.add(count)
        return named(evaluated(self.b, count, self.before), "start")

    def at_end(self, count: Count, in_flush: Count | None = None) -> Value:
        self.counts.update((count, count if in_flush is None else in_flush))
        usual = named(evaluated(self.b, count, self.now), "stop")
        if in_flush is None or in_flush == count:
            return usual
        last = evaluated(self.b, in_flush, self.now)
        return named(self.b("where", self.is_flush, last, usual), "stop")

    def length(self, span: Span) -> Value:
        """Return the number of steps in a span, as a formula of the piece's length if it is one."""
        b, spare = self.b, (span.ready - span.first).constant
        if span.ready == span.total and span.first.is_linear and spare is not None and spare >= 0:
            return b("add", b("mul", self.added, span.first.gain), spare)
        stop = self.at_end(span.ready, span.total)
        return named(b("maximum", b("sub", stop, self.at_start(span.first)), 0), "length")

    def positions(self, span: Span) -> Value:
        return self.b("add", self.b("range", 0, self.length(span), 1), self.at_start(span.first))

    def of_steps(self, count: Count, span: Span) -> Value:
        """Return a function of the position at each step of a span."""
        return evaluated(self.b, count, self.positions(span))

    def require(self, condition: Value, message: str) -> None:
        if self.rehearsed is None:
            self.b("assert", condition, message=message)

    def require_in_flush(self, condition: Value, message: str) -> None:
        """Check what only the whole input can meet. A stream that was given nothing passes."""
        b = self.b
        may_end = b.constant(True) if self.is_decoding else self.is_flush
        is_exempt = b("or", b("not", may_end), b("equal", self.now, 0))
        self.require(b("or", is_exempt, condition), message)

    def variable(self, hint: str, type_: TensorType, first: np.ndarray | None = None) -> Variable:
        """Add a variable to the state. By default it starts as zeros, with 0 for each free dim."""
        if self.is_stateless:
            raise NeedsState
        if self.rehearsed is not None:
            return Variable(*next(self.rehearsed))
        name, copies = hint, 1
        while name in self.next_state:
            copies += 1
            name = f"{hint}_{copies}"
        shape = without_symbols(type_.shape) or ()
        first = np.zeros([dim or 0 for dim in shape], type_.dtype) if first is None else first
        self.next_state[name] = self.b.state(name, first, TensorType(type_.dtype, shape))
        return Variable(name, self.next_state[name])

    def carried(self, hint: str, initial: Value, span: Span) -> Variable:
        """Return a variable that is `initial` until the span has had a step."""
        b, contents = self.b, initial.constant
        if filled := initial.made_by("fill"):
            dims, element = (x.constant for x in filled.inputs)
            contents = None if dims is None or element is None else np.full(tuple(dims), element)
        name, kept = self.variable(hint, TensorType(initial.dtype, initial.shape), contents)
        if contents is not None:
            return Variable(name, kept)
        shape = b.shape_of_dims(initial.shape)
        has_begun = b("greater", self.at_start(span.first), 0)
        (chosen,) = b.branch(has_begun, lambda: [b("ensure_shape", kept, shape)], lambda: [initial])
        return Variable(name, chosen)

    def recalled(self, piece: Value, axis: int, steps: int, *, grows: bool) -> Variable:
        """Return a new history, of so many zeros at first, joined with `piece`."""
        dims = with_dim(without_symbols(piece.shape) or (), axis, steps)
        type_ = TensorType(piece.dtype, with_dim(dims, axis, None) if grows else dims)
        hint, size = self.reader or hint_for(piece), math.prod(dim or 1 for dim in dims)
        if (size := size * piece.dtype.itemsize) > MAX_CONSTANT_BYTES:
            raise ModelError(
                f"a stream would keep {steps:,} steps for it, which take {size:,} bytes, but the "
                f"limit is {MAX_CONSTANT_BYTES:,}. Let the model look back less far."
            )
        first = np.zeros([dim or 0 for dim in dims], piece.dtype)
        name, past = self.variable(f"{hint}_past", type_, first)
        self.histories[name] = axis
        return Variable(name, named(self.b("recall", past, piece, axis=axis), f"{hint}_window"))

    def remember(self, window: Variable, axis: int, steps: int) -> None:
        kept = self.b("remember", window.value, axis=axis, maxlen=steps)
        self.next_state[window.name] = named(kept, f"next_{window.name}")

    def read(self, x: Timed, spans: Spans | Span) -> Value:
        """Return some steps of a value, which are computed once in each block that wants them."""
        spans = dict.fromkeys(x.axes, spans) if isinstance(spans, Span) else spans
        for earlier, block, value in x.fetched:
            if earlier == spans and block in self.b.blocks:
                return value
        x.fetched.append((spans, self.b.blocks[-1], x.fetch(spans)))
        return x.fetched[-1][-1]

    def with_length(self, x: Value, axis: int, length: Value) -> Value:
        """Say how long `x` is, so that machine code need not allow for broadcasting."""
        if same_dim((x.shape or ())[axis], length.as_dim):
            return x
        return self.b("ensure_shape", x, with_dim((-1,) * (x.rank or 0), axis, length))

    def kept(self, piece: Value, axis: int, extent: Extent, inputs: frozenset[str]) -> Timed:
        """Return a value that is computed once: `piece` is `extent.span` of it."""
        own = extent.span
        if (length := self.length(own)).symbol:
            piece = self.with_length(piece, axis, length)
        extent = Extent(own.ready, own.total)
        fetch = _Steps(self, piece, axis, extent).fetch
        return Timed({axis: extent}, fetch, inputs, is_blank_before=True)

    def computed(self, x: Timed) -> Timed:
        """Compute each step of a value with one time axis once, from here on."""
        ((axis, extent),), b = x.axes.items(), self.b
        piece = self.read(x, extent.span)
        if x.merged == UNMERGED:
            return self.kept(piece, axis, extent, x.inputs)
        (runs, width), rows = map(b.dim_value, x.merged), b.dim_value(x.merged.rows)
        dims = [b.dim(piece, k) for k in range(piece.rank or 0)]

        def resized(steps: Value, *middle: Value) -> Value:
            return b("reshape", steps, [*dims[:axis], *middle, *dims[axis + 1 :]])

        steps = resized(piece, runs, self.length(extent.span), width)
        apart = self.kept(steps, axis + 1, extent, x.inputs)

        def fetch(spans: Spans) -> Value:
            if spans[axis] == extent.span:
                return piece
            steps = self.read(apart, spans[axis])
            return resized(steps, b("mul", rows, b.dim(steps, axis + 1)))

        return replace(apart, axes={axis: apart.axes[axis + 1]}, fetch=fetch, merged=x.merged)

    def blank_before(self, x: Timed) -> Timed:
        return x if x.is_blank_before else self.computed(x)


def named(x: Value, name: str) -> Value:
    if x.constant is None:
        x.name = x.name or name
    return x


def along(b: Builder, x: Value, axis: int, part: slice | int | Value) -> Value:
    return b.index(x, *[WHOLE] * axis, part)


class _Steps:
    """A piece, and the histories that reads of its earlier steps have called for."""

    def __init__(self, call: Call, piece: Value, axis: int, extent: Extent) -> None:
        self.call, self.piece, self.axis, self.extent = call, piece, axis, extent
        # For each: how far it reaches back or, if it grows, its blank steps; and where it was made.
        self.windows: dict[tuple[int, bool], tuple[Block, Value]] = {}

    def fetch(self, spans: Spans) -> Value:
        call, b, axis, span = self.call, self.call.b, self.axis, spans[self.axis]
        behind = self.extent.ready - span.first
        if behind.gain > 0 and (end := max(span.ready.most, span.total.most)) < math.inf:
            # Only the first steps are read, and once they have been, nothing need be kept.
            behind = choose(span.first.is_below(math.ceil(end)), behind, minimum(behind, 0))
        grows = behind.gain > 0 or (call.is_decoding and behind.most > _MOST_COPIED)
        steps = max(int(-span.first.least if grows else behind.most), 0)
        window = self._window(steps, grows) if steps or grows else self.piece
        start = call.at_start(span.first + steps if grows else behind * -1 + steps)
        spare = call.at_end(self.extent.ready - span.ready, self.extent.total - span.total)
        stop: Value | int | None = b("maximum", b("sub", b.dim(window, axis), spare), 0)
        if isinstance(known := spare.as_dim, int):
            stop = -known if known > 0 else None
        return along(b, window, axis, slice(start, stop))

    def _window(self, steps: int, grows: bool) -> Value:
        call, key = self.call, (steps, grows)
        if key not in self.windows or self.windows[key][0] not in call.b.blocks:
            window = call.recalled(self.piece, self.axis, steps, grows=grows)
            if grows:
                call.next_state[window.name] = window.value
            else:
                call.remember(window, self.axis, steps)
            self.windows[key] = call.b.blocks[-1], window.value
        return self.windows[key][1]
