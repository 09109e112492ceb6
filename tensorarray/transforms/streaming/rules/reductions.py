"""Ops that combine steps: running sums, and sums over a band of attention's scores."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

from ....graph.ir import Axes, Node, Value
from ....graph.ops.linalg import einsum_axes, einsum_letters
from ....graph.ops.reductions import PAIRWISE
from ....graph.ops.rules import broadcast_axes, with_dim
from .. import ranges
from ..call import along
from ..counts import MAX_TABLE, as_count, maximum, minimum
from ..ranges import HIDDEN, Range, Region
from ..values import UNMERGED, Extent, Settled, Span, Spans, Streamed, Timed
from ..walk import Rules, Walk, paced_by
from .pointwise import Lined, any_op, labels_of, lined_up, step_by_step

rule = Rules()
_OVER_TIME = "it combines all steps along time"
# Whether elements in a range leave a reduction as it is.
_IS_NEUTRAL: dict[str, Callable[[Range], bool]] = {
    **dict.fromkeys(("sum", "any"), lambda x: x == Range(0, 0)),
    **dict.fromkeys(("prod", "all"), lambda x: x == Range(1, 1)),
    "max": lambda x: x.high <= HIDDEN,
    "min": lambda x: x.low >= -HIDDEN,
}


def _reach(is_hidden_past: Callable[[int], bool]) -> int | None:
    """Return the least distance past which all keys are hidden."""
    low, high = -1, 0
    while not is_hidden_past(high):
        low, high = high, 2 * high + 1
        if high > MAX_TABLE:
            return None
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (low, middle) if is_hidden_past(middle) else (middle, high)
    return high


def banded(
    w: Walk,
    lined: Lined,
    query: int,
    key: int,
    is_hidden: Callable[[Region], bool],
    make: Callable[..., Value],
) -> Timed:
    """Return what `make(spans, *operands)` gives for new queries and the keys that they see."""
    queries, keys = lined.axes[query], lined.axes[key]
    paces = [
        (lined.axes[axis].total, paced_by(x for x, own in zip(*lined[:2]) if list(own) == [axis]))
        for axis in (query, key)
    ]
    w.keep_pace(*paces)
    ahead = _reach(lambda most: is_hidden(Region(query, key, most + 1, math.inf)))
    if ahead is None:
        w.refuse("each step attends to all later ones; it needs a causal or a banded mask")
    back = _reach(lambda most: is_hidden(Region(query, key, -math.inf, -most - 1)))
    ready = minimum(queries.ready, maximum(keys.ready - ahead, 0))
    extent = Extent(w.gated(ready, lined.operands), queries.total)
    span = extent.span
    seen = Span(
        as_count(0) if back is None else maximum(span.first - back, 0),
        minimum(span.ready + ahead, keys.ready),
        minimum(span.total + ahead, keys.total),
    )
    spans = {query: span, key: seen}
    return w.call.kept(make(spans, *lined.read(w, spans)), query, extent, paced_by(lined.operands))


def _contracted(
    w: Walk, operands: Sequence[Streamed], labels: list[Axes | None], summed: list[Axes], kind: str
) -> Any:
    """`summed` has the operands' axes for each axis that the result has lost."""
    node, lined = w.node, lined_up(w, operands, [*labels, *summed])
    kept, lost = ([k for k in lined.axes if (k >= len(labels)) == side] for side in (False, True))
    if not lost:
        return step_by_step(w, *operands, axis_rule=lambda _, axis: labels[axis])
    if kind not in _IS_NEUTRAL:
        w.refuse(_OVER_TIME)
    if len(lost) == 2 and (flag := _proven(lined, node, lost)) is not None:
        return w.b.constant(flag)
    is_merged = any(isinstance(x, Timed) and x.merged != UNMERGED for x in operands)
    if len(lined.axes) > 2 or len(lost) > 1 or is_merged:
        w.refuse("it combines steps along several axes")
    if not kept:
        return _running(w, lined, lost[0], PAIRWISE[kind])

    def is_hidden(region: Region) -> bool:
        return any(_IS_NEUTRAL[kind](ranges.flat(x, region)) for x in lined.ranges(node, region))

    def make(_spans: Spans, *values: Value) -> Value:
        result: Value = w.emit(*values)
        if kind == "max":
            require_a_key(w, result, lambda x: lined.ranges(node, x)[0], kept[0], lost[0])
        return result

    return banded(w, lined, kept[0], lost[0], is_hidden, make)


def _proven(lined: Lined, node: Node, axes: list[int]) -> bool | None:
    """Return what a test of a whole mask gives, as PyTorch's layers make to see if it is causal."""
    if node.op.name not in ("all", "any") or node.output.shape != ():
        return None
    parts = ((-math.inf, -1), (0, 0), (1, math.inf))
    found = {lined.ranges(node, Region(axes[0], axes[1], *part))[0] for part in parts}
    return node.op.name == "all" if all(map(_IS_NEUTRAL[node.op.name], found)) else None


def require_a_key(
    w: Walk, largest: Value, bounds: Callable[[Region], Range], query: int, key: int
) -> None:
    """A finite mask hides later keys only beside one that it does not hide."""

    def is_absolute(most: int) -> bool:
        later = Region(query, key, most + 1, math.inf)
        return ranges.flat(bounds(later), later).high == -math.inf

    if not w.call.is_decoding and _reach(is_absolute) is None:
        reason = "its mask hides every key from a step, so that step attends to later ones too"
        w.call.require(w.b("not", w.b("less_equal", largest, HIDDEN)), w.blame(reason))


def _running(w: Walk, lined: Lined, axis: int, combine: str) -> Settled:
    extent = lined.axes[axis]
    span = Extent(w.gated(extent.ready, lined.operands), extent.total).span
    call, b, values = w.call, w.b, lined.read(w, {axis: span})
    none = [along(b, x, own[axis], slice(0)) if own else x for x, own in zip(values, lined.places)]
    name, before = call.carried("total", w.emit(*none), span)
    call.next_state[name] = b(combine, before, w.emit(*values))
    whole = Timed(
        {axis: Extent(span.ready, span.total)}, lambda _: before, paced_by(lined.operands)
    )
    return w.settled(call.next_state[name], [whole], _OVER_TIME)


@rule(*PAIRWISE, "mean", "argmax", "argmin")
def _reduce(w: Walk, x: Streamed, **attributes: Any) -> Any:
    if not isinstance(x, Timed):
        return any_op(w, x, **attributes)
    rank = w.node.inputs[0].rank or 1
    summed: list[Axes] = [[k % rank] for k in attributes.get("axes") or [attributes["axis"]]]
    return _contracted(w, [x], labels_of(w.node), summed, w.node.op.name)


def _matmul_axes(node: Node, axis: int) -> Axes:
    (x, y), rank = (own.rank or 0 for own in node.inputs), node.output.rank or 0
    if axis == rank - 1 and y > 1:
        return [None, y - 1]
    if axis == rank - 1 - (y > 1) and x > 1:
        return [x - 2]
    if min(x, y) > 1:
        return broadcast_axes(node, axis)
    return [axis] if x > 1 else [None, axis]


@rule("matmul", "byte_matmul")
def _matmul(w: Walk, x: Streamed, y: Streamed) -> Any:
    if not isinstance(x, Timed) and not isinstance(y, Timed):
        return any_op(w, x, y)
    left, right = (own.rank or 0 for own in w.node.inputs)
    inner: Axes = [left - 1, max(right - 2, 0)]
    return _contracted(w, [x, y], labels_of(w.node, _matmul_axes), [inner], "sum")


@rule("einsum")
def _einsum(w: Walk, *operands: Streamed, equation: str) -> Any:
    if not any(isinstance(x, Timed) for x in operands):
        return any_op(w, *operands, equation=equation)
    *terms, result = einsum_letters(w.node)
    lost = dict.fromkeys(letter for term in terms for letter in term if letter not in result)
    summed = [einsum_axes(w.node, letter) or [] for letter in lost]
    return _contracted(w, operands, labels_of(w.node), summed, "sum")


@rule("cumsum", "cumprod")
def _cumulative(w: Walk, x: Streamed, *, axis: int, exclusive: bool, reverse: bool) -> Any:
    axis %= w.node.output.rank or 1
    if not isinstance(x, Timed) or axis not in x.axes:
        return any_op(w, x, axis=axis, exclusive=exclusive, reverse=reverse)
    if reverse:
        w.refuse("it runs backwards over time")
    call, b, (_, extent) = w.call, w.b, w.time_of(x)
    piece = call.read(x, extent.span)
    dims = with_dim(tuple(b.dim(piece, k) for k in range(piece.rank or 0)), axis, b.constant(1))
    identity = b("fill", dims, b.constant(w.node.op.name == "cumprod", piece.dtype))
    name, before = call.carried("total", identity, extent.span)
    totals = w.emit(b("concat", before, piece, axis=axis), exclusive=False)
    last = along(b, totals, axis, slice(-1, None))
    call.next_state[name] = call.with_length(last, axis, b.constant(1))
    steps = along(b, totals, axis, slice(-1) if exclusive else slice(1, None))
    return call.kept(steps, axis, extent, x.inputs)
