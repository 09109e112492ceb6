"""What a value of the whole-clip graph is in a stream.

It is a `Timed` if it has a time axis, a `Settled` if it has none but depends on the input that is
still arriving, and otherwise an ordinary value. Each count is a function of the steps fed so far.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

from ...base.shape import Dim, product
from ...graph.ir import Block, Value
from .counts import Count, as_count, from_nothing
from .ranges import Range, Region

NEVER, ALWAYS = as_count(0), as_count(1)


class Span(NamedTuple):
    """The steps that a call reads: from `first` as it was before the call, up to `ready` as it
    is after it, or in `flush` up to `total`."""

    first: Count
    ready: Count
    total: Count

    def shifted(self, steps: int) -> Span:
        return Span(*(count + steps for count in self)) if steps else self


class Extent(NamedTuple):
    """How much there is of a value along one time axis."""

    ready: Count  # The steps that no later input can change.
    total: Count  # Its length if the input ends here.

    @property
    def span(self) -> Span:
        """Its new steps at each call."""
        ready = from_nothing(self.ready)
        return Span(ready, ready, self.total)

    @property
    def lags(self) -> bool:
        return self.span.ready != self.total


class Merged(NamedTuple):
    """A reshape may merge other axes with time, as a layer that takes rows needs."""

    runs: Dim  # The axis holds so many runs of all the steps,
    width: Dim  # and each step takes so many places.

    @property
    def rows(self) -> Dim:
        return product(self)


UNMERGED = Merged(1, 1)
Spans: TypeAlias = dict[int, Span]
Bounds: TypeAlias = Callable[[Region], Range]


@dataclass(eq=False)
class Timed:
    """`fetch` adds the nodes that give some of its steps. Attention's scores have two time axes."""

    axes: dict[int, Extent]
    fetch: Callable[[Spans], Value]
    inputs: frozenset[str]  # The streamed inputs that set its pace.
    is_free: bool = False  # It depends on positions alone, so no step of it need be kept.
    is_blank_before: bool = False  # Steps before the first can be read, and are zeros.
    is_uniform: bool = False  # All its steps are equal.
    merged: Merged = UNMERGED
    # For a value that is computed from its position: its least and greatest element at each.
    low: Count | None = None
    high: Count | None = None
    is_clamped: bool = False  # At the end of the input it may fall short of `low`.
    bounds: Bounds | None = None  # What a mask's analysis can know of its elements.
    base: Timed | None = None  # It is that value, lengthened by zeros or cut at its end.
    fetched: list[tuple[Spans, Block, Value]] = field(default_factory=list, init=False)

    @property
    def spans(self) -> Spans:
        return {axis: extent.span for axis, extent in self.axes.items()}

    @property
    def exact(self) -> Count | None:
        return self.low if self.low == self.high and not self.is_clamped else None


@dataclass(frozen=True)
class Settled:
    """`value` is what it would be if the input ended here."""

    value: Value
    inputs: frozenset[str]
    reason: str  # Why it is not known from the start, with the node that is to blame.
    known: Count = NEVER  # 1 once no later input can change it.
    count: Count | None = None  # Each of its elements, if they follow from the length alone.
    rows: tuple[Count, Dim] | None = None  # For a length times a free size, such as the batch's.
    length: tuple[int, Count] | None = None  # For the last steps of a value: their axis and number.
    lags: bool = False  # `value` misses steps that wait for a look-ahead, except in `flush`.


Streamed: TypeAlias = Value | Timed | Settled
