"""Attention over time, whose keys and values become a growing array or a window."""

from __future__ import annotations

import math
from typing import Any

from ....base.dtypes import BOOL
from ....graph.ir import Axes, Value
from .. import ranges
from ..ranges import HIDDEN, Region
from ..values import Spans, Streamed, Timed
from ..walk import Rules, Walk
from .pointwise import any_op, lined_up
from .reductions import banded, require_a_key

rule = Rules()


@rule("attention")
def _attention(w: Walk, *operands: Streamed, causal: bool = False, absent: Any = ()) -> Any:
    """It stays whole, for its kernel. With time elsewhere, its expansion says what it does."""
    node, call, b = w.node, w.call, w.b
    rows = [(x.rank or 0) - 2 for x in node.inputs]
    if not all(isinstance(x, Timed) and list(x.axes) == [k] for x, k in zip(operands[:3], rows)):
        return any_op(w, *operands, causal=causal, absent=absent)
    query = (node.output.rank or 0) - 2
    has_mask = "mask" not in absent and len(operands) > 3
    labels: list[Axes | None] = [None] * query + [[rows[0], None, None], [None, *rows[1:3]]]
    for label, place in zip(labels[query:], (-2, -1) if has_mask else ()):
        shape = node.inputs[3].shape or ()
        if label and len(shape) >= -place and shape[place] != 1:
            label.append(len(shape) + place)
    lined = lined_up(w, operands, labels)

    def is_hidden(region: Region) -> bool:
        if not has_mask or (causal and region.least > 0):
            return causal and region.least > 0
        mask = ranges.flat(lined.ranges(node, region)[3], region)
        return mask.high <= (0 if node.inputs[3].dtype == BOOL else HIDDEN)

    def make(spans: Spans, *values: Value) -> Value:
        given = dict(zip(node.op.operand_names(len(values), absent), values))
        if has_mask and not causal and given["mask"].dtype != BOOL:
            largest = b("max", given["mask"], axes=(-1,), keepdims=False)
            require_a_key(w, largest, lambda x: lined.ranges(node, x)[3], query, query + 1)
        if causal:  # Its own flag would count the piece's queries from 0.
            asking, asked = (call.positions(spans[k]) for k in (query, query + 1))
            seen, mask = (
                b("less_equal", asked, b.index(asking, slice(None), None)),
                given.get("mask"),
            )
            if mask is not None:
                hidden = b.constant(False if mask.dtype == BOOL else -math.inf, mask.dtype)
                seen = b("where", seen, mask, hidden)
            given["mask"] = seen
        return b("attention", *map(given.get, node.op.operands.split()))

    return banded(w, lined, query, query + 1, is_hidden, make)
