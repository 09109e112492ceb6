"""Keeps a stream's histories in place, each as a window on a longer axis in its own block.

A call writes its piece just past the window, reads both there, and at its very end moves the window
on. So a call that fails has changed nothing. A sliding window jumps back by a fixed period once it
has gone that far. The steps that it will then hold are copied there as they are written, so no call
copies more than its own piece.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from ..base.dtypes import INT64
from ..graph.ir import Graph, Node, Value
from ..graph.ops.rules import with_dim
from ..kernels.frames import Packed
from ..kernels.histories import AXIS_BITS
from ..kernels.kept import Kept
from ..loops import expressions as e
from ..loops.buffers import HEADER, Borrowed, Scratch
from ..loops.expressions import Buffer, Size, Term, as_term
from ..loops.indices import ceil, count_of, estimate
from ..loops.nests import assign
from ..loops.statements import Allocate, Call
from ..loops.tensors import Tensor, in_layout, packed
from ..loops.views import sliced, vector
from .context import Context
from .epilogues import assign_fused
from .records import ITEMSIZE, fill_shape, port
from .time_tiles import filter_of, width_for

_LINE = 16  # Steps that fill a cache line, or several, where time is the fastest axis.
# A piece of more steps or bytes than these is long, unless the history is longer still.
_LONG_PIECE, _LONG_BYTES = 256, 2**18


def histories_in(
    graph: Graph, reads: Mapping[Value, Sequence[int]]
) -> dict[Value, tuple[Node, bool]]:
    """Return the variables that can stay in place, each with its `recall` and whether it grows."""
    body, found = graph.body, {}
    for old, new in zip(body.parameters[len(graph.inputs) :], body.results[len(graph.outputs) :]):
        last = new.made_by("remember")
        node = (last.inputs[0] if last else new).made_by("recall")
        if not node or node.inputs[0] is not old or len(reads[old]) > 1 or not old.shape:
            continue
        rank, axis = len(old.shape), node.attributes["axis"]
        if node.inputs[1].rank != rank or rank * AXIS_BITS >= 64 or not -rank <= axis < rank:
            continue
        if not last or last.attributes == {"axis": axis, "maxlen": old.shape[axis]}:
            found[old] = node, not last
    return found


def _window_reader(n: Context, value: Value, axes: Sequence[int]) -> tuple[Node, list[int]] | None:
    """Return a convolution or pooling that reads a history, and the history's axes in its order."""
    progress = n.open[-1]
    for position in progress.reads.get(value, ()):
        node = progress.block.nodes[position] if position < len(progress.block.nodes) else None
        if not node or not node.inputs or node.inputs[0] is not value:
            continue
        if node.op.name in ("conv", "pool", "patches"):
            return node, list(axes)
        if node.op.name in ("transpose", "index", "ensure_shape", "pad"):
            own = [axes[k] for k in node.attributes.get("axes", range(len(axes)))]
            if node.output.rank == len(axes) and (found := _window_reader(n, node.output, own)):
                return found
    return None


def _order_for_reader(n: Context, piece: Tensor, axis: int) -> Sequence[int]:
    """Return the order of axes that suits a history's reader."""
    if not (found := _window_reader(n, n.node.output, range(piece.rank))):
        return range(piece.rank)
    node, axes = found
    kernel, channels = node.inputs[-1].shape or (), piece.dims[axes[-1]]
    is_so = piece.order[-1] == axis
    if node.op.name == "conv" and piece.rank == len(kernel) == 3 and axes[1] == axis:
        inputs = kernel[1]
        groups = channels // inputs if isinstance(channels, int) and type(inputs) is int else 0
        if f := filter_of(kernel, groups, node.attributes["strides"]):
            width = width_for(n.target, max(piece.dtype.itemsize, 4))
            # Many channels that never mix are better side by side, as a piece may be one step.
            if f.runs_along_time(width, piece.dims[axis], is_so and f.inputs * f.outputs > 1):
                return axes[0], axes[2], axes[1]
    return axes


def _field(block: Borrowed, name: str, offset: int = 0) -> Term:
    return e.load(block, Kept.offsets[name] + offset, INT64)


@dataclass(frozen=True)
class _Layout:
    dims: tuple[Size, ...]  # The past's, as the piece calls for them.
    dtype: np.dtype
    axis: int
    order: Sequence[int]

    @property
    def line(self) -> int:
        return _LINE if self.order[-1] == self.axis else 1

    def pitch(self, steps: Size) -> Size:
        """Rows take an odd number of lines, so that they fall in different sets of a cache."""
        return (ceil(steps, self.line) | 1) * self.line

    def steps(self, n: Context, buffer: Buffer, room: Size, first: Size, count: Size) -> Tensor:
        whole = packed(buffer, self.dtype, with_dim(self.dims, self.axis, room), self.order)
        return in_layout(sliced(n, whole, self.axis, first, count), self.order)


def _block_with_room(
    n: Context, past: Tensor, layout: _Layout, home: Size, needed: Size, wanted: Size
) -> Borrowed:
    """Return the history's `Kept`. A new one is the state only once the call has succeeded."""
    number = n.histories[n.node].port
    record, order, axis = port(number), layout.order, layout.axis
    block = record[Packed.offsets["kept"]]
    has_room = _field(Borrowed(n.let(block), depth=n.depth), "room") >= needed
    with n.when(e.not_(has_room & e.every(map(e.equal, past.dims, layout.dims)))):
        n.store(record[ITEMSIZE], layout.dtype.itemsize)
        fill_shape(n, record, Packed.offsets["shape"], vector(n, layout.dims))
        code = sum(own << AXIS_BITS * k for k, own in enumerate(reversed(order)))
        words = (e.address(HEADER), number, code, axis, home, needed, layout.pitch(wanted))
        n.emit(Call("lay_out", tuple(map(as_term, words))))
    return Borrowed(n.let(block), depth=n.depth)


def _write_piece(n: Context, target: Tensor, piece: Tensor) -> None:
    value = n.node.inputs[1]
    assign_fused(n, target, piece, [value])
    n.bind(value, target)  # Its other readers find it here.


def _grow(n: Context, past: Tensor, piece: Tensor, layout: _Layout) -> Tensor:
    kept, added = past.dims[layout.axis], piece.dims[layout.axis]
    needed = n.size(e.maximum(kept + added, 1))
    block = _block_with_room(n, past, layout, -1, needed, 2 * needed)
    data, room = Borrowed(n.let(_field(block, "data")), depth=0), n.size(_field(block, "room"))
    n.histories[n.node].advance = _field(block, "shape", 1 + layout.axis), kept + added
    _write_piece(n, layout.steps(n, data, room, kept, added), piece)
    return layout.steps(n, data, room, 0, kept + added)


def _slide(n: Context, past: Tensor, piece: Tensor, layout: _Layout) -> Tensor:
    """A long piece joins the past in scratch memory, which all layers share, and leaves its end."""
    history, steps, line = n.histories[n.node], partial(layout.steps, n), layout.line
    kept, added = past.dims[layout.axis], piece.dims[layout.axis]
    step_bytes = layout.dtype.itemsize * estimate(count_of(with_dim(layout.dims, layout.axis)))
    longest = e.maximum(kept, min(_LONG_PIECE, _LONG_BYTES // max(step_bytes, 1)))
    home = -kept % line  # So that a piece starts on a line.
    needed = n.size(home + 2 * (kept + e.minimum(added, longest) + line))
    block = _block_with_room(n, past, layout, home, needed, needed + e.minimum(added, longest))
    data, room = Borrowed(n.let(_field(block, "data")), depth=0), n.size(_field(block, "room"))
    first, is_long, scratch = n.size(_field(block, "first")), added > longest, Scratch(depth=0)
    places = [n.variable(x) for x in (data.address, room, first)]
    with n.when(is_long):
        pitch = n.size(layout.pitch(home + kept + added))
        sizes = (layout.dtype.itemsize, *with_dim(layout.dims, layout.axis, pitch))
        n.emit(Allocate(scratch, tuple(map(as_term, sizes))))
        assign(n, steps(scratch, pitch, home, kept), steps(data, room, first, kept))
        for place, own in zip(places, (e.address(scratch), pitch, home)):
            n.set(place, own)
    joined = Borrowed(n.let(places[0]), scratch, depth=0)
    pitch, start = map(n.size, places[1:])
    _write_piece(n, steps(joined, pitch, start + kept, added), piece)
    with n.when(is_long):
        assign(n, steps(data, room, first + kept, kept), steps(joined, pitch, start + added, kept))
    # A period holds the past and any piece that the block has room for, and so does what is left.
    period = n.size((room - home >> 1) & -line)
    following = n.size(first + e.where(is_long, kept, added))
    unseen = n.size(e.maximum(e.maximum(first + kept, following), home + period))
    with n.when(unseen < following + kept):
        count = n.size(following + kept - unseen)
        assign(n, steps(data, room, unseen - period, count), steps(data, room, unseen, count))
    wrapped = e.where(following < home + period, following, following - period)
    history.advance = _field(block, "first"), n.size(wrapped)
    return steps(joined, pitch, start, kept + added)


def recall_in_place(n: Context, past: Tensor, piece: Tensor, axis: int) -> Tensor:
    """Return the past and the piece as one view. The caller has checked that their shapes fit."""
    dims = with_dim(piece.dims, axis, past.dims[axis])
    layout = _Layout(dims, piece.dtype, axis, _order_for_reader(n, piece, axis))
    history = n.histories[n.node]
    steps = (_grow if history.is_growing else _slide)(n, past, piece, layout)
    history.memory = steps.buffer
    return steps
