"""Fused recurrent cells and decoding steps.

A cell op also gives its gates, which the graph's cells do not. They are computed beside the cell,
and are pruned unless the model uses them.
"""

from __future__ import annotations

import math
from typing import Any

from ....graph.composites.recurrent import GRU, LSTM, Weights
from ....graph.ir import Value
from ...table import OpTable
from ..call import Call

op = OpTable()


def _affine(c: Call, x: Value, h: Value, weights: Value, bias: Value) -> Value:
    return c("add", c("matmul", c("concat", x, h, axis=1), weights), bias)


def _split_weights(c: Call, matrix: Value, bias: Value, gates: int) -> Weights:
    """TensorFlow keeps the rows for the input and those for the state in one matrix."""
    matrix = c.ranked(matrix, 2)
    rows, columns = c.dims(matrix)
    inputs = c("sub", rows, c("floor_div", columns, gates))
    return Weights(c.b.index(matrix, slice(inputs)), c.b.index(matrix, slice(inputs, None)), bias)


@op("LSTMBlockCell")
def _lstm_cell(
    c: Call, x: Value, cell: Value, h: Value, weights: Value, *vectors: Value
) -> list[Value]:
    *peepholes, bias = vectors
    x, cell, h = (c.ranked(value, 2) for value in (x, cell, h))
    order = "ifgo" if c.node.op.endswith("V2") else "igfo"
    if order == "igfo":
        i, g, f, o = c.split_evenly(c.ranked(bias, 1), 4, 0)
        bias = c("concat", i, g, c("add", f, c["forget_bias"]), o, axis=0)
    totals = dict(zip(order, c.split_evenly(_affine(c, x, h, weights, bias), 4, 1)))
    peeping = dict(zip("ifo", peepholes)) if c["use_peephole"] else {}

    def gate(letter: str, state: Value) -> Value:
        if not peeping:
            return c("sigmoid", totals[letter])
        return c("sigmoid", c("add", totals[letter], c("mul", state, peeping[letter])))

    admit, keep, candidate = gate("i", cell), gate("f", cell), c("tanh", totals["g"])
    if (limit := c["cell_clip"]) > 0:  # The graph's cell can clip its gates, but not its state.
        cell = c.clamp(c("add", c("mul", candidate, admit), c("mul", cell, keep)), -limit, limit)
        h = c("mul", c("tanh", cell), gate("o", cell))
    else:
        lstm = LSTM(_split_weights(c, weights, bias, LSTM.gates), order, peepholes=peeping)
        h, cell = lstm.step(c.b, x, (h, cell))
    return [admit, cell, keep, gate("o", cell), candidate, c("tanh", cell), h]


@op("BlockLSTM BlockLSTMV2")
def _lstm(c: Call, steps: Value, xs: Value, cell: Value, h: Value, *weights: Value) -> list[Value]:
    """Gives each of the cell's seven results at every step, and zeros after `steps`."""
    xs, cell, h = c.ranked(xs, 3), c.ranked(cell, 2), c.ranked(h, 2)
    histories = []
    for name in ("i", "cs", "f", "o", "ci", "co", "h"):
        with c.b.at(f"{c.b.origin}/{name}"):
            histories.append(c("new_array", c.b.dim(xs, 0), c.dims(h), dtype=xs.dtype))

    def body(step: Value, cell: Value, h: Value, *arrays: Value) -> list[Any]:
        results = _lstm_cell(c, c.b.index(xs, step), cell, h, *weights)
        written = (c("write", array, step, x) for array, x in zip(arrays, results))
        return [True, results[1], results[6], *written]

    _, _, *histories = c.b.loop(body, [cell, h, *histories], trips=steps)
    return [c("stack_array", array, c.dims(h), axis=0) for array in histories]


@op("GRUBlockCell")
def _gru_cell(
    c: Call, x: Value, h: Value, gate_weights: Value, weights: Value, gate_bias: Value, bias: Value
) -> list[Value]:
    x, h = c.ranked(x, 2), c.ranked(h, 2)
    reset, update = c.split_evenly(c("sigmoid", _affine(c, x, h, gate_weights, gate_bias)), 2, 1)
    candidate = c("tanh", _affine(c, x, c("mul", h, reset), weights, bias))
    joined = c("concat", gate_weights, weights, axis=1), c("concat", gate_bias, bias, axis=0)
    gru = GRU(_split_weights(c, *joined, GRU.gates), linear_before_reset=False)
    return [reset, update, candidate, *gru.step(c.b, x, (h,))]


op("GatherTree Addons>GatherTree")(lambda c, *operands: c("trace_beams", *operands))


@op("CTCGreedyDecoder")
def _ctc_greedy(c: Call, logits: Value, lengths: Value) -> list[Value]:
    logits = c.move_axis(c.ranked(logits, 3), 0, 1)
    _, steps, classes = c.dims(logits)
    # The search starts from the first class, and no later NaN takes its place.
    logits = c("where", c("equal", c.arange(classes), 0), logits, c.at_least(logits, -math.inf))
    best = c("argmax", logits, axis=2)
    inside = c("less", c.arange(steps), c.expand(c.cast(c.ranked(lengths, 1)), 1))
    blank = c["blank_index"] if c["blank_index"] >= 0 else c("add", classes, c["blank_index"])
    kept = c("and", inside, c("not_equal", best, blank))
    score = c.reduce("sum", c("where", inside, c.reduce("max", logits, 2), 0), 1, keepdims=True)
    return [*_sparse_labels(c, best, kept), c("neg", score)]


@op("CTCBeamSearchDecoder")
def _ctc_beams(c: Call, logits: Value, lengths: Value) -> list[Value]:
    scores, count = c("log_softmax", c.ranked(logits, 3), axis=2), c["top_paths"]
    labels, totals = c("ctc_beams", scores, lengths, width=c["beam_width"], count=count)
    paths = (c.b.index(labels, rank) for rank in range(count))
    sparse = [_sparse_labels(c, path, c("greater_equal", path, 0)) for path in paths]
    return [*(part for column in zip(*sparse) for part in column), totals]


def _sparse_labels(c: Call, labels: Value, kept: Value) -> list[Value]:
    """Return the indices, values and shape of the kept labels, at the start of their rows."""
    if c["merge_repeated"]:
        shifted = c("pad", labels, [0, 1], [0, 0], c.like(labels, -1), mode="constant")
        kept = c("and", kept, c("not_equal", labels, c.b.index(shifted, slice(None), slice(-1))))
    places = c("argwhere", kept)
    columns = c("cumsum", c.cast(kept), axis=1, exclusive=True, reverse=False)
    column, label = (c("gather_nd", x, places, batch_dims=0, wrap=False) for x in (columns, labels))
    longest = c("maximum", c.reduce("max", c.reduce("sum", c.cast(kept), 1), 0), 0)
    indices = c("stack", c.b.index(places, slice(None), 0), column, axis=1)
    return [indices, label, c.vector(c.b.dim(labels, 0), longest)]
