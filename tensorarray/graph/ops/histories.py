"""Ops on a stream's histories: the steps of a value that later pieces still read.

A history is a variable of the state. A call joins it with the new piece, and keeps the result for
the next call: its last `maxlen` steps, or all of it.
"""

from __future__ import annotations

from ...base.shape import normal_axis, total
from ..emitter import Emitter
from ..ir import Node, Op, Value
from ..types import TensorType
from .rules import common_dtype, ranked, runtime_op, with_dim


def _recall_type(past: Value, piece: Value, *, axis: int) -> TensorType:
    dims = piece.shape or ()
    length = total([ranked(past, len(dims))[normal_axis(axis, len(dims))], dims[axis]])
    return TensorType(common_dtype(past, piece), with_dim(dims, axis, length))


def _simplify_recall(_b: Emitter, past: Value, piece: Value, *, axis: int) -> Value | None:
    return piece if past.constant is not None and past.constant.shape[axis] == 0 else None


def _remember_type(steps: Value, *, axis: int, maxlen: int) -> TensorType:
    dims = steps.shape or ()
    return TensorType(common_dtype(steps), with_dim(dims, normal_axis(axis, len(dims)), maxlen))


def _remember_source(node: Node, steps: str) -> str:
    axis, maxlen = node.attributes["axis"], node.attributes["maxlen"]
    along = f"axis={axis}" if axis else ""
    elements = f"unstack({steps}, {along})" if axis else steps
    return f"TensorArray(maxlen={maxlen}).extend({elements}).stack({along})"


OPS = [
    runtime_op("recall", "past piece", "axis", _recall_type, simplify=_simplify_recall),
    # The last `maxlen` steps of what `recall` gave, which has at least as many.
    Op("remember", "steps", _remember_type, _remember_source),
]
