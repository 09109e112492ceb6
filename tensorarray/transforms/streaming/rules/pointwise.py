"""Ops that compute each step from that same step of their operands."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from ....base.shape import Dim, product, same_dim
from ....base.symbols import Symbol
from ....graph.ir import Axes, Node, Value
from .. import numbers, ranges
from ..counts import Count, minimum
from ..ranges import Range, Region
from ..values import NEVER, Extent, Settled, Spans, Streamed, Timed
from ..views import merged_as, one_step
from ..walk import Rules, Walk, paced_by

rule = Rules()
AxisRule = Callable[[Node, int], Axes | None]
_ONLY_MOVE = ("transpose", "index", "expand_dims", "squeeze", "broadcast_to", "ensure_shape")


class Lined(NamedTuple):
    """Operands whose time axes have been matched with those of a result."""

    operands: list[Streamed]
    places: list[dict[int, int]]  # For each operand, from the result's time axes to its own.
    axes: dict[int, Extent]

    def read(self, w: Walk, spans: Spans) -> list[Value]:
        values = [
            w.call.read(x, {k: spans[axis] for axis, k in own.items()})
            if isinstance(x, Timed)
            else x.value
            if isinstance(x, Settled)
            else x
            for x, own in zip(self.operands, self.places)
        ]
        for axis, span in spans.items():
            sharing = [(k, own[axis]) for k, own in enumerate(self.places) if axis in own]
            dims = [(values[k].shape or ())[own] for k, own in sharing]
            if not all(same_dim(dim, dims[0]) for dim in dims[1:]):
                for k, own in sharing:
                    x = self.operands[k]
                    rows = w.b.dim_value(x.merged.rows if isinstance(x, Timed) else 1)
                    length = w.b("mul", w.call.length(span), rows)
                    values[k] = w.call.with_length(values[k], own, length)
        return values

    def ranges(self, node: Node, region: Region) -> list[Range]:
        query, key = (-1 if axis is None else axis for axis in (region.query, region.key))
        return [
            bounds_of(x, old, region._replace(query=own.get(query), key=own.get(key)))
            for x, old, own in zip(self.operands, node.inputs, self.places)
        ]


def bounds_of(x: Streamed, old: Value, region: Region) -> Range:
    found = ranges.ANY
    if isinstance(x, Value):
        filled = x.made_by("fill")
        found = ranges.of_constant((filled.inputs[1] if filled else x).constant)
    elif isinstance(x, Timed) and x.low and x.high and not x.is_clamped:
        found = ranges.of_positions(x.low, x.high, region.key is not None)
    elif isinstance(x, Timed) and x.bounds:
        found = x.bounds(region)
    return ranges.FLAG if old.dtype.kind == "b" and found == ranges.ANY else found


def lined_up(w: Walk, operands: Sequence[Streamed], labels: Sequence[Axes | None]) -> Lined:
    """`labels` has for each axis of the result the matching axis of each leading operand."""
    operands, places, axes = list(operands), [dict[int, int]() for _ in operands], {}
    for axis, matches in enumerate(labels):
        pairs = [(k, own) for k, own in enumerate(matches or ()) if own is not None]
        timed = {k: x for k, own in pairs if isinstance(x := operands[k], Timed) and own in x.axes}
        totals = (timed[k].axes[own].total for k, own in pairs if k in timed)
        if longer := next((total for total in totals if total.most > 1), None):
            for k, own in pairs:
                if k in timed and timed[k].axes[own].total.most == 1:  # It is broadcast.
                    operands[k] = one_step(w, timed.pop(k), 0, NEVER.is_below(longer))
        if not timed:
            continue
        if like := next((x for x in timed.values() if not x.is_uniform), None):
            for k, x in timed.items():
                operands[k] = timed[k] = merged_as(w, x, like)
        for k, own in pairs:
            if k in timed:
                places[k][axis] = own
            else:
                operands[k] = _of_one_step(w, operands[k], own)
        axes[axis] = w.joined(*((x.axes[places[k][axis]], x.inputs) for k, x in timed.items()))
    for x, matched in zip(operands, places):
        if isinstance(x, Timed) and len(matched) < len(x.axes):
            w.refuse("it mixes steps along time in a way that has no streaming form")
    return Lined(operands, places, axes)


def _of_one_step(w: Walk, x: Streamed, axis: int) -> Streamed:
    """Require that an operand with no time along an axis be broadcast along it."""
    if isinstance(x, Timed):
        w.refuse("it matches time with another axis")
    value = x if isinstance(x, Value) else x.value
    dim = (value.shape or ())[axis]
    if isinstance(dim, Symbol):
        name, position = next(dim.axes())
        w.refuse(f"it matches time with axis {position} of {name!r}, which must be streamed too")
    if dim not in (None, 1):
        w.refuse(f"it matches time with an axis of the fixed length {dim}")
    value = w.call.with_length(value, axis, w.b.constant(1))
    return value if isinstance(x, Value) else replace(x, value=value)


def labels_of(node: Node, axis_rule: AxisRule | None = None) -> list[Axes | None]:
    axis_rule = axis_rule or node.op.axes
    return [axis_rule and axis_rule(node, axis) for axis in range(node.outputs[0].rank or 0)]


def stepwise(w: Walk, lined: Lined, make: Callable[..., Value], *, is_view: bool = False) -> Timed:
    """Return what `make(spans, *operands)` computes for any steps.

    A view is computed where it is read, so a history holds its operand's steps instead.
    """
    node, timed = w.node, [x for x in lined.operands if isinstance(x, Timed)]
    if len({x.merged for x in timed}) > 1:
        w.refuse("it joins values in which reshapes have merged time with different axes")

    def fetch(spans: Spans) -> Value:
        operands = lined.read(w, spans)
        with w.b.at(node.origin):
            made = make(spans, *operands)
        made.name = made.name or node.outputs[0].name
        return made

    @functools.cache
    def bounds(region: Region) -> Range:
        found = lined.ranges(node, region)
        if is_view or node.op.name in _ONLY_MOVE:
            return found[0]
        dtypes = node.inputs[0].dtype, node.outputs[0].dtype
        return ranges.of_op(node.op.name, dtypes, region, *found)

    axes = {k: Extent(w.gated(x.ready, lined.operands), x.total) for k, x in lined.axes.items()}
    is_free = all(x.is_free for x in timed) and node.op.pure
    result = Timed(axes, fetch, paced_by(timed), is_free, merged=timed[0].merged, bounds=bounds)
    result.is_uniform = is_free and all(x.is_uniform for x in timed)
    if is_view or node.op.name in _ONLY_MOVE:
        (x,) = timed
        result.low, result.high, result.is_clamped = x.low, x.high, x.is_clamped
        result.is_blank_before = is_view and x.is_blank_before
    return result if is_view else w.finished(result)


def step_by_step(
    w: Walk, *operands: Streamed, axis_rule: AxisRule | None = None, is_view: bool = False
) -> list[Timed]:
    """Add the node in hand as it is, on pieces."""
    node, b, lined = w.node, w.b, lined_up(w, operands, labels_of(w.node, axis_rule))

    def make(position: int, _spans: Spans, *values: Value) -> Value:
        made = b(node.op.name, *values, **node.attributes)
        return made[position] if isinstance(made, tuple) else made

    makers = (functools.partial(make, k) for k in range(len(node.outputs)))
    return [stepwise(w, lined, each, is_view=is_view) for each in makers]


@rule("*")
def any_op(w: Walk, *operands: Streamed, **attributes: Any) -> Any:
    node = w.node
    if not any(isinstance(x, Timed) for x in operands):
        return _settled(w, operands)
    if expand := node.op.expand:
        names = node.op.operand_names(len(operands), attributes.pop("absent", ()))
        places = node.op.operands.split()
        return w.instead(
            lambda b, *given: expand(b, *map(dict(zip(names, given)).get, places), **attributes)
        )
    if node.op.elementwise and (found := _of_positions(w, operands)):
        return found
    return step_by_step(w, *operands, is_view=node.op.name in _ONLY_MOVE)


def _count_of(x: Streamed) -> Count | None:
    if isinstance(x, Timed):
        return x.exact
    return x.count if isinstance(x, Settled) else numbers.of_constant(x)


def _rows_of(node: Node, operands: Sequence[Streamed]) -> tuple[Count, Dim] | None:
    """Return a length and a size that has no time, if the node gives their product."""
    if node.op.name not in ("mul", "cast") or node.output.shape != ():
        return None
    lengths, size = list[Count](), product(x.as_dim for x in operands if isinstance(x, Value))
    for x in operands:
        if isinstance(x, Settled):
            if not (own := (x.count, 1) if x.count else x.rows):
                return None
            lengths.append(own[0])
            size = product([size, own[1]])
    return (lengths[0], size) if len(lengths) == 1 and size is not None else None


def _as_if_one_row(w: Walk, x: Streamed) -> Count | None:
    """A length times a size that is not 0 compares with 0 as the length does."""
    if not (isinstance(x, Settled) and x.rows):
        return _count_of(x)
    length, size = x.rows
    w.call.require(w.b("greater", w.b.dim_value(size), 0), w.blame("the batch must not be empty"))
    return length


def _settled(w: Walk, operands: Sequence[Streamed]) -> Sequence[Streamed]:
    node, results = w.node, w.replayed()
    if node.op.name in (*_ONLY_MOVE, "reshape", "tile", "fill") or (
        node.op.name,
        len(operands),
    ) == ("stack", 1):
        count = _count_of(operands[node.op.name == "fill"])  # Each element is that length.
    elif node.outputs[0].dtype.kind == "b" and any(
        isinstance(x, Value) and x.as_dim == 0 for x in operands
    ):
        count = numbers.of_node(node, [_as_if_one_row(w, x) for x in operands])
    else:
        count = numbers.of_node(node, list(map(_count_of, operands)))
    if count is None:
        return [replace(x, rows=_rows_of(node, operands)) for x in results]
    if len(count.table) == 1 and not count.gain and node.output.shape == ():
        return [w.b.constant(count.table[0] / count.unit, node.output.dtype)]
    return [replace(results[0], count=count)]


def _of_positions(w: Walk, operands: Sequence[Streamed]) -> Timed | None:
    """Return arithmetic on positions, with what is known of its value at each."""
    node, timed = w.node, [x for x in operands if isinstance(x, Timed)]
    if not all(x.low and not x.is_clamped for x in timed):
        return None
    if any(isinstance(x, Settled) for x in operands):
        return _against_length(w, operands)
    lined = lined_up(w, operands, labels_of(node))
    if len(lined.axes) > 1:
        return None
    if (count := numbers.of_node(node, list(map(_count_of, operands)))) is None:
        return _with_offsets(w, operands)
    (result,) = step_by_step(w, *operands)
    result.low = result.high = count
    if any(x.dtype.kind == "f" for x in node.inputs):
        # float32 cannot count a long stream's steps, so what follows from them is found exactly.
        ((axis, _),), b, as_written = result.axes.items(), w.b, result.fetch

        def fetch(spans: Spans) -> Value:
            values = w.call.of_steps(count, spans[axis])
            rank, dtype = node.output.rank or 0, node.output.dtype
            key = [slice(None) if k == axis else None for k in range(rank)]
            return b.index(b("cast", values, dtype=dtype), *key)

        is_line = all(dim == 1 for k, dim in enumerate(node.output.shape or ()) if k != axis)
        result.fetch = fetch if is_line else as_written
    return result


def _with_offsets(w: Walk, operands: Sequence[Streamed]) -> Timed | None:
    """Positions plus a vector of offsets are a frame at each step."""
    name, ends = w.node.op.name, list[tuple[Count | int, Count | int]]()
    if name not in ("add", "sub", "cast") or w.node.output.dtype.name not in ("int32", "int64"):
        return None
    for x, old in zip(operands, w.node.inputs):
        if isinstance(x, Timed) and x.low and x.high and old.dtype.kind == "i":
            ends.append((x.low, x.high))
        elif isinstance(x, Value) and x.constant is not None and x.constant.size:
            ends.append((int(x.constant.min()), int(x.constant.max())))
        else:
            return None
    if name == "sub":
        ends[1] = ends[1][1] * -1, ends[1][0] * -1
    (result,) = step_by_step(w, *operands)
    result.low, result.high = (sum(side, NEVER) for side in zip(*ends))
    return result


def _against_length(w: Walk, operands: Sequence[Streamed]) -> Timed | None:
    """Positions that are clamped to a length, or compared with one, as interpolation does."""
    place = isinstance(operands[-1], Timed)
    x, length = operands[place], operands[not place]
    if not (isinstance(x, Timed) and x.high and isinstance(length, Settled) and length.count):
        return None
    if (final := numbers.outgrown(w.node, place, x.high, length.count)) is None:
        return None
    (axis, extent), is_clamp = w.time_of(x), w.node.op.name == "minimum"
    if (
        is_clamp
        and (final - extent.total).least >= 0
        and w.node.output.rank == w.node.inputs[place].rank
    ):
        return x
    held = replace(x, axes={axis: Extent(minimum(extent.ready, final), extent.total)})
    (result,) = step_by_step(w, *((length.value, held) if place else (held, length.value)))
    if is_clamp:  # The clamp takes an index no further back than the last step.
        result.low, result.high, result.is_clamped = x.low, x.high, True
    return result
