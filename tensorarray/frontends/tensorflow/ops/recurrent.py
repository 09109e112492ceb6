"""Fused recurrent cells and decoding steps, written out as ordinary ops and loops."""

from __future__ import annotations

from typing import Any

from ....graph.ir import Value
from ..call import Call, OpTable

op = OpTable()


def _affine(c: Call, x: Value, h: Value, weights: Value, bias: Value) -> Value:
    joined = c("concat", c.ranked(x, 2), c.ranked(h, 2), axis=1)
    return c("add", c("matmul", joined, weights), bias)


@op("LSTMBlockCell")
def _lstm_cell(
    c: Call, x: Value, cell: Value, h: Value, weights: Value, *vectors: Value
) -> list[Value]:
    *peepholes, bias = vectors
    gates = c.split_evenly(_affine(c, x, h, weights, bias), 4, 1)
    if c.node.op.endswith("V2"):
        enter, forget, candidate, leave = gates
    else:
        enter, candidate, forget, leave = gates
        forget = c("add", forget, c["forget_bias"])

    def gate(total: Value, state: Value, number: int) -> Value:
        if c["use_peephole"]:
            total = c("add", total, c("mul", state, peepholes[number]))
        return c("sigmoid", total)

    enter, forget, candidate = gate(enter, cell, 0), gate(forget, cell, 1), c("tanh", candidate)
    cell = c("add", c("mul", candidate, enter), c("mul", cell, forget))
    if c["cell_clip"] > 0:
        cell = c("maximum", c("minimum", cell, c["cell_clip"]), -c["cell_clip"])
    leave, squashed = gate(leave, cell, 2), c("tanh", cell)
    return [enter, cell, forget, leave, candidate, squashed, c("mul", squashed, leave)]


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
    reset, update = c.split_evenly(c("sigmoid", _affine(c, x, h, gate_weights, gate_bias)), 2, 1)
    candidate = c("tanh", _affine(c, x, c("mul", h, reset), weights, bias))
    return [reset, update, candidate, c("add", c("mul", update, c("sub", h, candidate)), candidate)]


op("GatherTree Addons>GatherTree")(lambda c, *operands: c("trace_beams", *operands))


@op("CTCGreedyDecoder")
def _ctc_greedy(c: Call, logits: Value, lengths: Value) -> list[Value]:
    logits = c.move_axis(c.ranked(logits, 3), 0, 1)
    batch, steps, classes = c.dims(logits)
    best = c("argmax", logits, axis=2)
    inside = c("less", c.arange(steps), c.expand(c.cast(c.ranked(lengths, 1)), 1))
    blank = c["blank_index"] if c["blank_index"] >= 0 else c("add", classes, c["blank_index"])
    kept = c("and", inside, c("not_equal", best, blank))
    if c["merge_repeated"]:
        shifted = c("pad", best, [0, 1], [0, 0], c.like(best, -1), mode="constant")
        kept = c("and", kept, c("not_equal", best, c.b.index(shifted, slice(None), slice(-1))))
    places = c("argwhere", kept)
    columns = c("cumsum", c.cast(kept), axis=1, exclusive=True, reverse=False)
    column, label = (c("gather_nd", x, places, batch_dims=0, wrap=False) for x in (columns, best))
    longest = c("maximum", c.reduce("max", c.reduce("sum", c.cast(kept), 1)), 0)
    score = c.reduce("sum", c("where", inside, c.reduce("max", logits, 2), 0), 1, keepdims=True)
    indices = c("stack", c.b.index(places, slice(None), 0), column, axis=1)
    return [indices, label, c.vector(batch, longest), c("neg", score)]
