"""The built-in recurrent layers and cells, and packed sequences."""

from __future__ import annotations

from typing import Any

from ....base.dtypes import FLOAT32
from ....graph.composites import recurrent
from ....graph.ir import Value
from ....graph.ops.indexing import WHOLE
from ...imperative.values import DTypeNeeded, known
from ...table import OpTable
from ..call import Call
from .norms import dropped
from .quantized import cell_weights

op = OpTable()
_SWAP = (1, 0, 2)


def _cell(c: Call, x: Value, weights: list[Any], projection: Value | None = None) -> recurrent.Cell:
    if "quantized" in c.node.kind:
        own, dtype = cell_weights(c, weights), FLOAT32
    else:
        first, second = (c("transpose", w, axes=(1, 0)) for w in weights[:2])
        own, dtype = recurrent.Weights(first, second, *weights[2:]), first.dtype
    if x.dtype != dtype:
        raise DTypeNeeded(x, dtype)
    if "lstm" in c.node.kind:
        return recurrent.LSTM(
            own, projection=projection and c("transpose", projection, axes=(1, 0))
        )
    if "gru" in c.node.kind:
        return recurrent.GRU(own)
    return recurrent.RNN(own, recurrent.RELU if "relu" in c.node.kind else recurrent.TANH)


@op("lstm_cell gru_cell rnn_tanh_cell rnn_relu_cell")
@op("quantized::quantized_lstm_cell_dynamic quantized::quantized_gru_cell_dynamic")
@op("quantized::quantized_rnn_tanh_cell_dynamic quantized::quantized_rnn_relu_cell_dynamic")
def step(c: Call, x: Value, state: Any, /, *weights: Any) -> Any:
    cell = _cell(c, x, list(weights))
    x = c("ensure_shape", x, [-1, recurrent.size_of(c.b, cell.weights.input, 0)])
    parts = zip(state if isinstance(state, list) else [state], cell.state_widths(c.b))
    after = cell.step(c.b, x, [c("ensure_shape", h, [c.b.dim(x, 0), width]) for h, width in parts])
    return after if len(after) > 1 else after[0]


@op("lstm gru rnn_tanh rnn_relu quantized_lstm quantized_gru")
def layers(c: Call, x: Value, /, *arguments: Any) -> Any:
    arguments = arguments[:8]  # The rest repeat what packed weights say of themselves.
    if c.node.arguments[1].name == "batch_sizes":
        batch_sizes, *settings = arguments
        padded, lengths = _unpacked(c, x, batch_sizes, 0)
        result, *state = _run(c, padded, lengths, *settings)
        return c("gather_nd", result, _places(c, batch_sizes), batch_dims=0, wrap=False), *state
    *settings, batch_first = arguments
    order = _SWAP if known(batch_first) else (0, 1, 2)
    result, *state = _run(c, c("transpose", c.ranked(x, 3), axes=order), None, *settings)
    return c("transpose", result, axes=order), *state


def _run(c: Call, x: Value, lengths: Value | None, state: Any, weights: Any, *settings: Any) -> Any:
    has_biases, depth, dropout, train, bidirectional = known(settings)
    sides, plain = 1 + bidirectional, 4 if has_biases else 2
    each = len(weights) // (depth * sides)
    parts = state if isinstance(state, list) else [state]
    parts = [c("ensure_shape", part, [depth * sides, -1, -1]) for part in parts]
    c.require(c("greater", c.b.dim(x, 0), 0), "the sequence must not be empty")
    finals = []
    for level in range(depth):
        x = dropped(c, x, dropout) if level and train else x
        results = []
        for side in range(sides):
            at = level * sides + side
            own = weights[at * each : (at + 1) * each]
            cell = _cell(c, x, own[:plain], own[plain] if each > plain else None)
            first = [c.b.index(part, at) for part in parts]
            with c.b.at(f"{c.b.origin}/l{level}{'_reverse' * side}"):
                result, last = recurrent.layer(
                    c.b, cell, x, first, reverse=bool(side), lengths=lengths
                )
            results.append(result)
            finals.append(last)
        x = c("concat", *results, axis=2)
    return x, *(c("stack", *column, axis=0) for column in zip(*finals))


def _active(c: Call, batch_sizes: Value) -> Value:
    """Return, for each step and each sequence, whether the sequence still runs."""
    batch_sizes = c.ranked(c.indices(batch_sizes), 1)
    rows = c("range", 0, c.b.index(batch_sizes, 0), 1)
    return c("less", rows, c.b.index(batch_sizes, WHOLE, None))


def _places(c: Call, batch_sizes: Value) -> Value:
    return c("argwhere", _active(c, batch_sizes))


def _count(c: Call, flags: Value, axis: int) -> Value:
    return c.reduce("sum", c.cast(flags), axis)


def _unpacked(
    c: Call, data: Value, batch_sizes: Value, fill: Any, least: Any = 0
) -> tuple[Value, Value]:
    active = _active(c, batch_sizes)
    steps, batch = c.dims(active)
    shape = [c("maximum", steps, c.as_int(least)), batch, *c.dims(data)[1:]]
    blank = c.full(shape, fill, data.dtype)
    padded = c("scatter_nd", blank, c("argwhere", active), data, combine="set", wrap=False)
    return padded, _count(c, active, 0)


def _swapped(c: Call, x: Value, batch_first: Any) -> Value:
    return c("transpose", x, axes=(1, 0, *range(2, c.rank(x)))) if known(batch_first) else x


@op("_pack_padded_sequence")
def pack(c: Call, x: Value, lengths: Value, batch_first: Any, /) -> tuple[Value, Value]:
    x = _swapped(c, x, batch_first)
    lengths = c("ensure_shape", c.indices(lengths), [c.b.dim(x, 1)])
    following = c("concat", c.b.index(lengths, slice(1, None)), c.b.constant([1]), axis=0)
    ordered = c("all", c("greater_equal", lengths, following), axes=None, keepdims=False)
    c.require(ordered, "the lengths must be positive and in decreasing order")
    steps = c.b.index(c("range", 0, c.b.index(lengths, 0), 1), WHOLE, None)
    active = c("less", steps, lengths)
    return c("gather_nd", x, c("argwhere", active), batch_dims=0, wrap=False), _count(c, active, 1)


@op("_pad_packed_sequence")
def unpack(c: Call, data: Value, sizes: Value, batch_first: Any, fill: Any, total: Any, /) -> Any:
    padded, lengths = _unpacked(c, data, sizes, fill, total)
    return _swapped(c, padded, batch_first), lengths
