"""Recurrent cells, and the layer that runs one over a sequence as an ordinary counted loop.

    weights = Weights(w, r, input_bias, hidden_bias)         # w: [inputs, gates * units]
    h, c = LSTM(weights).step(b, x, (h, c))                  # x: [batch, inputs]
    outputs, (h, c) = layer(b, LSTM(weights), xs, (h, c))    # xs: [time, batch, inputs]

The first item of a cell's state is its output.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

from ..graph.builder import Builder
from ..graph.ir import Value
from ..graph.types import INT64

Activation = Callable[[Builder, Value], Value]
State = tuple[Value, ...]


def sigmoid(b: Builder, x: Value) -> Value:
    return b("sigmoid", x)


def tanh(b: Builder, x: Value) -> Value:
    return b("tanh", x)


def relu(b: Builder, x: Value) -> Value:
    return b("maximum", x, 0)


@dataclass(frozen=True)
class Weights:
    """Matrices that multiply from the right, with the gates side by side along the columns."""

    input: Value
    hidden: Value
    input_bias: Value | None = None
    hidden_bias: Value | None = None


@dataclass(frozen=True)
class Cell:
    """`clip` bounds each gate before its activation."""

    gates: ClassVar[int]
    weights: Weights
    clip: float | None = field(default=None, kw_only=True)

    def step(self, b: Builder, x: Value, state: Sequence[Value]) -> State:
        raise NotImplementedError

    def state_widths(self, b: Builder) -> State:
        return (b.dim(self.weights.hidden, 0),)

    def _units(self, b: Builder) -> Value:
        return b("floor_div", b.dim(self.weights.hidden, 1), self.gates)

    def _columns(self, b: Builder, x: Value, gate: int, count: int = 1) -> Value:
        start, stop = (b("mul", self._units(b), edge) for edge in (gate, gate + count))
        return b.index(x, ..., slice(start, stop))

    def _sum(self, b: Builder, x: Value, h: Value) -> Value:
        weights = self.weights
        products = b("add", b("matmul", x, weights.input), b("matmul", h, weights.hidden))
        return _plus(b, products, self._bias(b))

    def _bias(self, b: Builder) -> Value | None:
        first, second = self.weights.input_bias, self.weights.hidden_bias
        return second if first is None else _plus(b, first, second)

    def _gate(self, b: Builder, activation: Activation, x: Value) -> Value:
        if self.clip is not None:
            x = b("minimum", b("maximum", x, -self.clip), self.clip)
        return activation(b, x)


@dataclass(frozen=True)
class RNN(Cell):
    """The state is (h,)."""

    gates = 1
    activation: Activation = tanh

    def step(self, b: Builder, x: Value, state: Sequence[Value]) -> State:
        return (self._gate(b, self.activation, self._sum(b, x, state[0])),)


@dataclass(frozen=True)
class GRU(Cell):
    """The state is (h,). The defaults are PyTorch's.

    `order` places the reset (r) and update (z) gates; the candidate (n) comes last. `activations`
    are for the gates and the candidate. With `linear_before_reset` the reset gate scales the
    candidate's hidden product and bias, and otherwise it scales `h`.
    """

    gates = 3
    order: str = "rzn"
    linear_before_reset: bool = True
    activations: Sequence[Activation] = (sigmoid, tanh)

    def step(self, b: Builder, x: Value, state: Sequence[Value]) -> State:
        (h,), weights, (gate, candidate) = state, self.weights, self.activations
        bias = weights.input_bias if self.linear_before_reset else self._bias(b)
        from_input = _plus(b, b("matmul", x, weights.input), bias)
        if self.linear_before_reset:
            from_hidden = _plus(b, b("matmul", h, weights.hidden), weights.hidden_bias)
        else:
            from_hidden = b("matmul", h, self._columns(b, weights.hidden, 0, 2))

        def gate_named(letter: str) -> Value:
            terms = (
                self._columns(b, t, self.order.index(letter)) for t in (from_input, from_hidden)
            )
            return self._gate(b, gate, b("add", *terms))

        reset, update = gate_named("r"), gate_named("z")
        if self.linear_before_reset:
            recalled = b("mul", reset, self._columns(b, from_hidden, 2))
        else:
            recalled = b("matmul", b("mul", reset, h), self._columns(b, weights.hidden, 2))
        new = self._gate(b, candidate, b("add", self._columns(b, from_input, 2), recalled))
        return (b("add", b("mul", b("sub", 1, update), new), b("mul", update, h)),)


@dataclass(frozen=True)
class LSTM(Cell):
    """The state is (h, c). The defaults are PyTorch's.

    `order` places the input (i), forget (f), candidate (g) and output (o) gates. `activations` are
    for the gates, the candidate and the cell. `peepholes` maps i, f and o to vectors. `projection`
    is [units, outputs]. With `coupled`, the forget gate is one minus the input gate.
    """

    gates = 4
    order: str = "ifgo"
    activations: Sequence[Activation] = (sigmoid, tanh, tanh)
    peepholes: dict[str, Value] | None = None
    projection: Value | None = None
    coupled: bool = False

    def state_widths(self, b: Builder) -> State:
        return (*super().state_widths(b), self._units(b))

    def step(self, b: Builder, x: Value, state: Sequence[Value]) -> State:
        (h, c), (gate, candidate, squash) = state, self.activations
        total = self._sum(b, x, h)

        def gate_named(letter: str, activation: Activation, cell: Value) -> Value:
            part = self._columns(b, total, self.order.index(letter))
            if self.peepholes and letter in self.peepholes:
                part = b("add", part, b("mul", self.peepholes[letter], cell))
            return self._gate(b, activation, part)

        admit = gate_named("i", gate, c)
        keep = b("sub", 1, admit) if self.coupled else gate_named("f", gate, c)
        c = b("add", b("mul", keep, c), b("mul", admit, gate_named("g", candidate, c)))
        h = b("mul", gate_named("o", gate, c), squash(b, c))
        return (h if self.projection is None else b("matmul", h, self.projection)), c


def layer(
    b: Builder,
    cell: Cell,
    xs: Value,
    state: Sequence[Value | None] = (),
    *,
    reverse: bool = False,
    lengths: Value | None = None,
) -> tuple[Value, State]:
    """Run `cell` over `xs`, and return its outputs [time, batch, width] and its last state.

    State that is None or left out starts as zeros. Past its item of `lengths`, a row of the batch
    keeps its state and gives zeros, so in `reverse` it starts at its own last step.
    """
    xs = b("ensure_shape", xs, [-1, -1, b.dim(cell.weights.input, 0)])
    steps, batch, zero = b.dim(xs, 0), b.dim(xs, 1), b.constant(0, xs.dtype)
    shapes = [[batch, width] for width in cell.state_widths(b)]
    initial = [
        b("fill", shape, zero) if given is None else b("ensure_shape", given, shape)
        for shape, given in zip(shapes, [*state, *[None] * len(shapes)])
    ]
    if lengths is not None:
        lengths = b("ensure_shape", b("cast", lengths, dtype=INT64), [batch])
        lengths = b.index(lengths, slice(None), None)
    last = b("sub", steps, 1)

    def body(step: Value, outputs: Value, *before: Value) -> list[Any]:
        time = b("sub", last, step) if reverse else step
        after = cell.step(b, b("take", xs, time, axis=0), before)
        output = after[0]
        if lengths is not None:
            active = b("less", time, lengths)
            output = b("where", active, output, zero)
            after = tuple(b("where", active, new, old) for new, old in zip(after, before))
        return [True, b("write", outputs, time, output), *after]

    empty = b("new_array", steps, shapes[0], dtype=xs.dtype)
    outputs, *final = b.loop(body, [empty, *initial], trips=steps)
    return b("stack_array", outputs, shapes[0], axis=0), tuple(final)


def _plus(b: Builder, x: Value, bias: Value | None) -> Value:
    return x if bias is None else b("add", x, bias)
