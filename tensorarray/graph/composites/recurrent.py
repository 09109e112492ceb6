"""Recurrent cells, and the layer that runs one over a sequence as an ordinary counted loop.

    weights = Weights(w, r, input_bias, hidden_bias)         # w: [inputs, gates * units]
    h, c = LSTM(weights).step(b, x, (h, c))                  # x: [batch, inputs]
    outputs, (h, c) = layer(b, LSTM(weights), xs, (h, c))    # xs: [time, batch, inputs]

The first item of a cell's state is its output. `clip` bounds each gate before its activation.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, NamedTuple

from ...base.dtypes import INT64
from ..emitter import Emitter
from ..ir import Value
from .family import Family, plus

composite = Family()
Activation = tuple[Any, ...]  # An op's name, then the numbers that it takes after `x`.
State = tuple[Value, ...]
SIGMOID, TANH, RELU = ("sigmoid",), ("tanh",), ("relu",)


class Product(NamedTuple):
    """A matrix that multiplies in a way of its own, as a quantised one does."""

    matrix: Value
    multiply: Callable[[Value], Value]


class Weights(NamedTuple):
    """Matrices that multiply from the right, with the gates side by side along the columns."""

    input: Value | Product
    hidden: Value | Product
    input_bias: Value | None = None
    hidden_bias: Value | None = None


def _times(b: Emitter, x: Value, w: Value | Product) -> Value:
    return w.multiply(x) if isinstance(w, Product) else b("matmul", x, w)


def size_of(b: Emitter, w: Value | Product, axis: int) -> Value:
    return b.dim(w.matrix if isinstance(w, Product) else w, axis)


def _activated(b: Emitter, activation: Activation, x: Value, clip: float | None = None) -> Value:
    if clip is not None:
        x = b("minimum", b("maximum", x, -clip), clip)
    return b(activation[0], x, *activation[1:])


def _both_biases(b: Emitter, first: Value | None, second: Value | None) -> Value | None:
    return second if first is None else plus(b, first, second)


def _all_gates(b: Emitter, x: Value, h: Value, weights: Weights) -> Value:
    products = b("add", _times(b, x, weights.input), _times(b, h, weights.hidden))
    return plus(b, products, _both_biases(b, weights.input_bias, weights.hidden_bias))


def _units(b: Emitter, hidden: Value | Product, gates: int) -> Value:
    return b("floor_div", size_of(b, hidden, 1), gates)


def _columns(b: Emitter, x: Value, units: Value, gate: int, count: int = 1) -> Value:
    return b.index(x, ..., slice(b("mul", units, gate), b("mul", units, gate + count)))


@composite
def rnn_cell(
    b: Emitter,
    x: Value,
    h: Value,
    w: Value,
    r: Value,
    input_bias: Value | None = None,
    hidden_bias: Value | None = None,
    *,
    activation: Activation,
    clip: float | None,
) -> State:
    total = _all_gates(b, x, h, Weights(w, r, input_bias, hidden_bias))
    return (_activated(b, activation, total, clip),)


@composite
def gru_cell(
    b: Emitter,
    x: Value,
    h: Value,
    w: Value,
    r: Value,
    input_bias: Value | None = None,
    hidden_bias: Value | None = None,
    *,
    order: str,
    linear_before_reset: bool,
    activations: Sequence[Activation],
    clip: float | None,
) -> State:
    units = _units(b, r, 3)
    if linear_before_reset:
        from_input = plus(b, _times(b, x, w), input_bias)
        from_hidden = plus(b, _times(b, h, r), hidden_bias)
    else:
        from_input = plus(b, b("matmul", x, w), _both_biases(b, input_bias, hidden_bias))
        from_hidden = b("matmul", h, _columns(b, r, units, 0, 2))

    def gate(letter: str) -> Value:
        terms = (_columns(b, t, units, order.index(letter)) for t in (from_input, from_hidden))
        return _activated(b, activations[0], b("add", *terms), clip)

    reset, update = gate("r"), gate("z")
    if linear_before_reset:
        recalled = b("mul", reset, _columns(b, from_hidden, units, 2))
    else:
        recalled = b("matmul", b("mul", reset, h), _columns(b, r, units, 2))
    new = _activated(b, activations[1], b("add", _columns(b, from_input, units, 2), recalled), clip)
    return (b("add", b("mul", b("sub", 1, update), new), b("mul", update, h)),)


@composite
def lstm_cell(
    b: Emitter,
    x: Value,
    h: Value,
    c: Value,
    w: Value,
    r: Value,
    input_bias: Value | None = None,
    hidden_bias: Value | None = None,
    input_peephole: Value | None = None,
    forget_peephole: Value | None = None,
    output_peephole: Value | None = None,
    projection: Value | None = None,
    *,
    order: str,
    activations: Sequence[Activation],
    coupled: bool,
    clip: float | None,
) -> State:
    total, units = _all_gates(b, x, h, Weights(w, r, input_bias, hidden_bias)), _units(b, r, 4)

    def gate(letter: str, cell: Value, peephole: Value | None = None) -> Value:
        part = _columns(b, total, units, order.index(letter))
        part = plus(b, part, peephole and b("mul", peephole, cell))
        return _activated(b, activations[letter == "g"], part, clip)

    admit = gate("i", c, input_peephole)
    keep = b("sub", 1, admit) if coupled else gate("f", c, forget_peephole)
    c = b("add", b("mul", keep, c), b("mul", admit, gate("g", c)))
    h = b("mul", gate("o", c, output_peephole), _activated(b, activations[2], c))
    return (h if projection is None else b("matmul", h, projection)), c


@dataclass(frozen=True)
class Cell:
    """A cell's weights and settings. The defaults are PyTorch's."""

    gates: ClassVar[int]
    weights: Weights
    clip: float | None = field(default=None, kw_only=True)

    def step(self, b: Emitter, x: Value, state: Sequence[Value]) -> State:
        raise NotImplementedError

    def state_widths(self, b: Emitter) -> State:
        return (size_of(b, self.weights.hidden, 0),)

    def _apply(self, b: Emitter, cell: Callable[..., State], *operands: Any, **named: Any) -> State:
        """A node's operands are values, so a cell with a `Product` is written out."""
        if any(isinstance(w, Product) for w in self.weights):
            return cell(b, *operands, clip=self.clip, **named)
        return b(cell.__name__, *operands, clip=self.clip, **named)


@dataclass(frozen=True)
class RNN(Cell):
    """The state is (h,)."""

    gates = 1
    activation: Activation = TANH

    def step(self, b: Emitter, x: Value, state: Sequence[Value]) -> State:
        return self._apply(b, rnn_cell, x, *state, *self.weights, activation=self.activation)


@dataclass(frozen=True)
class GRU(Cell):
    """The state is (h,).

    `order` places the reset (r) and update (z) gates; the candidate (n) comes last. `activations`
    are for the gates and the candidate. With `linear_before_reset` the reset gate scales the
    candidate's hidden product and bias, and otherwise it scales `h`.
    """

    gates = 3
    order: str = "rzn"
    linear_before_reset: bool = True
    activations: Sequence[Activation] = (SIGMOID, TANH)

    def step(self, b: Emitter, x: Value, state: Sequence[Value]) -> State:
        settings = {"order": self.order, "activations": tuple(self.activations)}
        operands = (x, *state, *self.weights)
        return self._apply(
            b, gru_cell, *operands, linear_before_reset=self.linear_before_reset, **settings
        )


@dataclass(frozen=True)
class LSTM(Cell):
    """The state is (h, c).

    `order` places the input (i), forget (f), candidate (g) and output (o) gates. `activations` are
    for the gates, the candidate and the cell. `peepholes` maps i, f and o to vectors. `projection`
    is [units, outputs]. With `coupled`, the forget gate is one minus the input gate.
    """

    gates = 4
    order: str = "ifgo"
    activations: Sequence[Activation] = (SIGMOID, TANH, TANH)
    peepholes: dict[str, Value] | None = None
    projection: Value | None = None
    coupled: bool = False

    def state_widths(self, b: Emitter) -> State:
        return (*super().state_widths(b), _units(b, self.weights.hidden, self.gates))

    def step(self, b: Emitter, x: Value, state: Sequence[Value]) -> State:
        settings = {"order": self.order, "activations": tuple(self.activations)}
        operands = (x, *state, *self.weights, *map((self.peepholes or {}).get, "ifo"))
        return self._apply(
            b, lstm_cell, *operands, self.projection, coupled=self.coupled, **settings
        )


def layer(
    b: Emitter,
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
    xs = b("ensure_shape", xs, [-1, -1, size_of(b, cell.weights.input, 0)])
    if isinstance(first := cell.weights.input, Product):  # Runtimes quantise all steps together.
        xs, done = first.multiply(xs), Product(first.matrix, lambda x: x)
        cell = replace(cell, weights=cell.weights._replace(input=done))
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
