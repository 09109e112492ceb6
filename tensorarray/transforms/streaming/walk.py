"""Goes through a whole-clip graph, and has each node's rule say what it is in a stream."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from fractions import Fraction
from typing import Any, NoReturn, TypeAlias, TypeVar

import numpy as np

from ...base.errors import ModelError
from ...base.shape import Shape
from ...base.symbols import Symbol
from ...graph.builder import Builder
from ...graph.ir import Block, Graph, Node, Value
from ...graph.types import TensorType
from ..rewrite import Rewriter
from .call import Call
from .counts import MAX_TABLE, Count, Irregular, as_count, choose, differ, minimum
from .values import NEVER, UNMERGED, Extent, Settled, Streamed, Timed

Rule: TypeAlias = Callable[..., Any]  # Takes the walk, the operands and the attributes.
R = TypeVar("R", bound=Rule)
WHOLE_LENGTH = "it depends on the whole input's length"


class Unstreamable(ModelError):
    """A model cannot run as a stream."""


class OutOfPace(Exception):
    """Some streamed inputs must take `factor` times as many steps at a time as was assumed."""

    def __init__(self, inputs: frozenset[str], factor: Fraction) -> None:
        self.inputs, self.factor = inputs, factor


class Rules(dict[str, Rule]):
    def __call__(self, *names: str) -> Callable[[R], R]:
        def enter(rule: R) -> R:
            self.update(dict.fromkeys(names, rule))
            return rule

        return enter


def paced_by(operands: Iterable[object]) -> frozenset[str]:
    return frozenset().union(*(x.inputs for x in operands if isinstance(x, Timed | Settled)))


class Walk:
    """`rules["*"]` is for the ops that have none of their own."""

    def __init__(
        self, graph: Graph, call: Call, rules: Mapping[str, Rule], axes: frozenset[tuple[str, int]]
    ) -> None:
        self.axes = axes  # The inputs' time axes.
        self.graph, self.call, self.b, self.rules = graph, call, call.b, rules
        self.found: dict[Value, Streamed] = {}
        self.doubts = NEVER  # 1 at the lengths for which the model has a way of its own.
        self.nodes: list[Node] = []  # That in hand, after any composites that it is a part of.

    @property
    def node(self) -> Node:
        return self.nodes[-1]

    def blame(self, reason: str) -> str:
        named = next((x for x in self.nodes if not x.blocks), self.node)
        return f"node {named.origin!r} ({named.op.name}): {reason}"

    def refuse(self, reason: str | Settled) -> NoReturn:
        said = reason.reason if isinstance(reason, Settled) else self.blame(reason)
        if isinstance(reason, Settled):
            said += f", and steps of node {self.node.origin!r} depend on that"
        raise Unstreamable(
            f"the model cannot run as a stream, because of {said}.\n  Each step of an output may "
            "depend on the past and on a bounded look-ahead. Change that part of the model, or "
            "choose inputs and outputs that leave it out."
        )

    def block(self, block: Block, *parameters: Streamed) -> list[Streamed]:
        self.found.update(zip(block.parameters, parameters, strict=True))
        for node in block.nodes:
            self.nodes.append(node)
            self.call.reader = _layer_of(node)
            with self.b.at(node.origin):
                results = self._results(node)
            results = results if isinstance(results, tuple | list) else [results]
            for old, new in zip(node.outputs, results, strict=True):
                self.found[old] = new
                if isinstance(new, Value):
                    new.name = new.name or old.name
                elif isinstance(new, Timed) and any(
                    x.ready.slope < x.total.slope for x in new.axes.values()
                ):
                    self.refuse("its steps wait for ever more of the input")
            self.nodes.pop()
        return [self.found[value] for value in block.results]

    @contextmanager
    def attempt(self, *failures: type[Exception]) -> Iterator[None]:
        """Try one way to stream the node in hand, and go on after the block if it fails."""
        depth = len(self.nodes)
        with suppress(*failures):
            yield
        del self.nodes[depth:]

    def is_unstreamed(self, dim: Symbol) -> bool:
        return self.axes.isdisjoint(dim.axes())

    def shape_of(self, dims: Shape) -> Value:
        """Return a shape operand for dims of the whole-clip graph that have no time."""
        if any(isinstance(dim, Symbol) and not self.is_unstreamed(dim) for dim in dims or ()):
            self.refuse(WHOLE_LENGTH)
        return self.b.shape_of_dims(dims)

    def is_streamed(self, old: Value) -> bool:
        return isinstance(self.found.get(old), Timed | Settled)

    def _results(self, node: Node) -> Any:
        if not any(map(self.is_streamed, node.uses())):
            is_pure = all(inner.op.pure for inner in node.walk())
            return self.copied(node) if is_pure else self._drawn_once(node)
        operands = [self.found[x] for x in node.inputs]
        if any(x.rank is None for x in node.outputs if not x.is_array):
            self.refuse("its rank is not known; give the shapes of the inputs")
        try:
            rule = self.rules.get(node.op.name, self.rules["*"])
            return rule(self, *operands, **node.attributes)
        except Irregular:
            self.refuse(
                f"its delay or its stride is past the limit of {MAX_TABLE:,} steps, or its length "
                "follows no pattern that repeats"
            )

    def _drawn_once(self, node: Node) -> list[Value]:
        """Random numbers with no time axis are the same for the whole clip, as is a seed."""
        call, b = self.call, self.b
        if any(x.is_array or x.shape is None for x in node.outputs):
            self.refuse("it draws random numbers of unknown rank")
        kept = [call.variable("noise", TensorType(x.dtype, x.shape)) for x in node.outputs]
        shapes = [self.shape_of(x.shape) for x in node.outputs]
        values = b.branch(
            b("greater", call.before, 0),
            lambda: [b("ensure_shape", x.value, shape) for x, shape in zip(kept, shapes)],
            lambda: self.copied(node),
        )
        call.next_state.update(zip((x.name for x in kept), values))
        return values

    def copier(self, kind: type[Rewriter] = Rewriter) -> Rewriter:
        copier = kind(self.graph)
        copier.b = self.b
        return copier

    def copied(self, node: Node) -> Sequence[Value]:
        """Add the node as it is, on operands that have no time axis."""
        copier = self.copier()
        for old in node.uses():
            new = self.found.get(old)
            if isinstance(new, Value | Settled):
                copier.new[old] = new if isinstance(new, Value) else new.value
        return copier.node(node)

    def replayed(self) -> list[Settled]:
        """Return the results of a node that has no operand with a time axis."""
        operands = [self.found[x] for x in self.node.uses() if x in self.found]
        return [self.settled(value, operands) for value in self.copied(self.node)]

    def emit(self, *operands: Any, **changed: Any) -> Any:
        """Add the op in hand on other operands."""
        return self.b(self.node.op.name, *operands, **(self.node.attributes | changed))

    def instead(self, build: Callable[..., Any]) -> list[Streamed]:
        """Stream what `build(b, *operands)` makes of the node's whole-clip operands."""
        b = Builder.beside(self.graph, fold=self.b.fold)
        with b.at(self.node.origin):
            made = build(b, *self.node.inputs)
        b.blocks[0].results = list(made) if isinstance(made, tuple) else [made]
        return self.block(b.blocks[0])

    def items(self, position: int) -> list[Streamed]:
        """Return each dim of one of the node's shape operands."""
        shape = self.node.inputs[position]
        if node := shape.made_by("dims"):
            return [self.found[x] for x in node.inputs]
        found = self.found[shape]
        scalars = self.b.scalars(found) if isinstance(found, Value) else None
        if scalars is None:
            self.refuse("the number of its axes is not known")
        return list(scalars)

    def count(self, x: Streamed | int) -> Count:
        """Return a number that is fixed, or that follows from the input's length alone."""
        if isinstance(x, Settled) and x.count is None:
            self.refuse(x)
        number = x.count if isinstance(x, Settled) else x.as_dim if isinstance(x, Value) else x
        if not isinstance(number, int | Count):
            self.refuse("a size along time is known only when the model runs")
        return as_count(number)

    def fixed(self, count: Count, reason: str) -> int:
        """Return what a count is for all but short inputs. Those are noted, to be tried."""
        if count.final is None:
            self.refuse(reason)
        self.doubts = choose(differ(count, count.final), 1, self.doubts)
        return count.final

    def plain(self, x: Streamed) -> Value:
        if not isinstance(x, Value):
            self.refuse(x if isinstance(x, Settled) else "an operand that must be fixed has time")
        return x

    def time_of(self, x: Timed) -> tuple[int, Extent]:
        """Return the time axis of an operand of an op that works along it."""
        if len(x.axes) > 1:
            self.refuse("it works along time on a value that has two time axes")
        if x.merged != UNMERGED:
            self.refuse("it works along an axis in which a reshape has merged time with a batch")
        return next(iter(x.axes.items()))

    def measured(self, count: Count, inputs: frozenset[str]) -> Settled:
        """Return a length as a value."""
        return Settled(self.call.at_end(count), inputs, self.blame(WHOLE_LENGTH), count=count)

    def gated(self, ready: Count, operands: Iterable[object]) -> Count:
        """Hold steps back until the operands that have no time axis are known."""
        for x in operands:
            if isinstance(x, Settled):
                if x.known.final != 1:
                    self.refuse(x)
                ready = ready * x.known
        return ready

    def keep_pace(self, *parts: tuple[Count, frozenset[str]]) -> None:
        """Require that lengths, each given with the inputs that it follows, grow at one rate."""
        (first, inputs), *others = parts
        for length, own in others:
            if length.slope != first.slope:
                if own.isdisjoint(inputs) and length.slope and first.slope:
                    raise OutOfPace(own, first.slope / length.slope)
                self.refuse("it joins values whose lengths grow at different rates")

    def joined(self, *parts: tuple[Extent, frozenset[str]]) -> Extent:
        """Return the steps that values of one length all have."""
        self.keep_pace(*((extent.total, inputs) for extent, inputs in parts))
        extents = [extent for extent, _ in parts]
        total = minimum(*(x.total for x in extents))
        for x in extents:
            self.demand(differ(x.total, total), "the lengths that it joins must be equal")
        return Extent(minimum(*(x.ready for x in extents)), total)

    def demand(self, fails: Count, message: str) -> None:
        """Refuse in `flush` the lengths that the whole-clip model refuses."""
        if fails != NEVER:
            holds = self.b("equal", self.call.at_end(fails), 0)
            self.call.require_in_flush(holds, f"the stream cannot end here: {self.blame(message)}")

    def settled(self, value: Value, operands: Sequence[Streamed], reason: str = "") -> Settled:
        """Return what was computed from values with no time axis, or for `reason` over time."""
        earlier = [x for x in operands if isinstance(x, Settled)]
        extents = [own for x in operands if isinstance(x, Timed) for own in x.axes.values()]
        known = NEVER if reason else minimum(*(x.known for x in earlier))
        reason = self.blame(reason) if reason else min(earlier, key=lambda x: x.known.most).reason
        lags = any(x.lags for x in earlier) or any(x.lags for x in extents)
        return Settled(value, paced_by(operands), reason, known, lags=lags)

    def finished(self, x: Timed) -> Timed:
        """Return the node's result, computed once if it is costly and can be."""
        if len(x.axes) > 1 or x.is_free:
            return x
        ((_, extent),) = x.axes.items()
        piece = self.call.read(x, extent.span)
        piece.name = piece.name or self.node.outputs[0].name
        return self.call.computed(x)


def _layer_of(node: Node) -> str:
    """Return the name of the layer that owns a node's kernel, as in `blocks.0.conv.weight`."""
    kernel = node.inputs[1] if "conv" in node.op.name else None
    *layer, _ = re.split(r"[./]", kernel.name if kernel else "")
    name = "_".join(x for x in layer if x not in ("parametrizations", "weight"))
    return name if name.isidentifier() else ""


def short_lengths(doubts: Count) -> list[int]:
    """Return the doubtful lengths to try: the first ones, and some spread over the rest."""
    lengths = (np.flatnonzero(doubts.table[1:]) + 1).tolist()
    later = [n for n in lengths[16:] if n <= 512]
    return lengths[:16] + later[:: len(later) // 6 + 1]
