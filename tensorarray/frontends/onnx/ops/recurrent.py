"""Recurrent layers, which become ordinary loops."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

from ....base.errors import ShapeError
from ....graph.composites.recurrent import GRU, LSTM, RNN, Activation, Cell, Product, Weights, layer
from ....graph.ir import Value
from ...table import OpTable
from ...unsupported import Unsupported
from ..call import Call
from .activations import NAMED
from .quantization import by_column, dynamic_product

op = OpTable()

_CELLS: dict[str, tuple[type[Cell], tuple[str, ...]]] = {
    "RNN": (RNN, ("Tanh",)),
    "GRU": (GRU, ("Sigmoid", "Tanh")),
    "LSTM": (LSTM, ("Sigmoid", "Tanh", "Tanh")),
}
_CELLS["DynamicQuantizeLSTM"] = _CELLS["LSTM"]
_REVERSED = {"forward": [False], "reverse": [True], "bidirectional": [False, True]}


def _activations(c: Call, directions: int) -> list[list[Activation]]:
    """Each function takes the next alpha and beta, if it has such a parameter."""
    usual = _CELLS[c.node.op][1]
    names = c["activations"] or usual * directions
    if len(names) < len(usual) * directions:
        raise ShapeError(f"expected {len(usual) * directions} activations, but got {list(names)}")
    known = {name.lower(): entry for name, entry in NAMED.items()}
    given = {key: iter(c[f"activation_{key}"] or ()) for key in ("alpha", "beta")}
    functions: list[Activation] = []
    for name in names:
        if name.lower() not in known:
            raise Unsupported(f"the activation {name!r}")
        function, defaults = known[name.lower()]
        functions.append((function, *(next(given[k], v) for k, v in defaults.items())))
    return [functions[i * len(usual) : (i + 1) * len(usual)] for i in range(directions)]


def _cell(
    c: Call, weights: Weights, activations: Sequence[Activation], peepholes: Value | None
) -> Cell:
    clip = c["clip"]
    if c.node.op == "RNN":
        return RNN(weights, activations[0], clip=clip)
    if c.node.op == "GRU":
        return GRU(weights, "zrn", bool(c["linear_before_reset"]), activations, clip=clip)
    by_gate = dict(zip("iof", c.split_evenly(peepholes, 3, 0))) if peepholes else None
    return LSTM(weights, "iofg", activations, by_gate, coupled=bool(c["input_forget"]), clip=clip)


def _matrix(c: Call, w: Value, side: int, scaling: Sequence[Value]) -> Value | Product:
    """Quantised weights come with a scale and a zero point, and are transposed already."""
    if not scaling:
        return c("transpose", c.b.index(w, side), axes=(1, 0))
    own = by_column(c, *(c.b.index(part, side) for part in (w, *scaling)))
    return Product(own.values, partial(dynamic_product, c, own))


@op("RNN GRU LSTM com.microsoft.DynamicQuantizeLSTM", ignores="output_sequence")
def _recurrent(c: Call, x: Value, w: Value, r: Value, *optional: Any) -> list[Value]:
    bias, lengths, first_h, first_c, peepholes = (*optional, *[None] * 5)[:5]
    reverses, batch_first = c.choice("direction", _REVERSED), c["layout"]
    scalings, order = (optional[5:7], optional[7:]), -1 if optional[5:] else 1
    count, units = len(reverses), c["hidden_size"] or c.b.dim(c.ranked(r, 3), (1, 2)[::order][1])
    columns = c("mul", units, _CELLS[c.node.op][0].gates)
    w = c("ensure_shape", w, [count, *[columns, -1][::order]])
    r = c("ensure_shape", r, [count, *[columns, units][::order]])
    bias = bias and c("ensure_shape", bias, [count, c("mul", columns, 2)])
    peepholes = peepholes and c("ensure_shape", peepholes, [count, c("mul", units, 3)])

    def swapped(tensor: Value) -> Value:
        return c.move_axis(c.ranked(tensor, 3), 1 if batch_first else 0, 0)

    x = swapped(x)
    initial = [s and c("ensure_shape", swapped(s), [count, -1, -1]) for s in (first_h, first_c)]
    if lengths:
        fits = c(
            "and", c("greater_equal", lengths, 0), c("less_equal", c.cast(lengths), c.b.dim(x, 0))
        )
        c("assert", fits, message="a sequence length is negative or longer than the input")
    if lengths and optional[5:]:  # The steps that no row reaches have no say in the input's scale.
        is_reached = c("less", c.arange(c.b.dim(x, 0)), c.reduce("max", c.cast(lengths), 0))
        x = c("where", c.along(is_reached, 0, 3), x, 0)
    results = []
    for side, (reverse, activations) in enumerate(zip(reverses, _activations(c, count))):
        first, second = (_matrix(c, m, side, own) for m, own in zip((w, r), scalings))
        weights = Weights(
            first, second, *(c.split_evenly(c.b.index(bias, side), 2, 0) if bias else ())
        )
        cell = _cell(c, weights, activations, peepholes and c.b.index(peepholes, side))
        with c.b.at(c.b.origin + ("/reverse" if side else "")):
            state = [s and c.b.index(s, side) for s in initial]
            y, last = layer(c.b, cell, x, state, reverse=reverse, lengths=lengths)
        # A row without steps ends with zeros, as in onnxruntime. The standard does not say.
        if lengths:
            started = c.along(c("greater", lengths, 0), 0, 2)
            last = tuple(c("where", started, s, c.like(s, 0)) for s in last)
        results.append((y, *last))
    y, *states = (_joined(c, parts, 1 if i == 0 else 0) for i, parts in enumerate(zip(*results)))
    return [c.move_axis(y, 2, 0) if batch_first else y, *map(swapped, states)]


def _joined(c: Call, directions: Sequence[Value], axis: int) -> Value:
    if len(directions) == 1:
        return c("expand_dims", directions[0], axis=axis)
    return c("stack", *directions, axis=axis)
