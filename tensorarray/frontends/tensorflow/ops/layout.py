"""Ops that measure, make, rearrange or join tensors."""

from __future__ import annotations

from functools import partial, reduce
from typing import Any

from ....base.dtypes import INT32
from ....graph.ir import Value
from ....graph.ops.arrays import array_type
from ...matrices import conjugate
from ...table import OpTable
from ...unsupported import Unsupported
from ..call import Call
from .lists import VECTOR, packed

op = OpTable()


def _shape(c: Call, x: Value) -> Value:
    if not x.is_array:
        return c("shape", x)
    is_vector = all(origin.endswith(VECTOR) for origin in array_type(x).origins)
    return c.vector(c("size", x)) if is_vector else c.vector()  # To TensorFlow a list is a scalar.


op("Shape")(lambda c, x: c.cast(_shape(c, x), c["out_type"]))
op("ShapeN")(lambda c, xs: [c.cast(_shape(c, x), c["out_type"]) for x in xs])
op("Size")(lambda c, x: c.cast(c.reduce("prod", _shape(c, x), 0), c["out_type"]))
op("Rank")(lambda c, x: c.cast(c.b.dim(_shape(c, x), 0), INT32))
op("ExpandDims")(lambda c, x, axis: c.expand(x, c.integer(axis)))
op("Squeeze")(lambda c, x: c("squeeze", x, axes=c["squeeze_dims"] or None))
op("BroadcastTo")(lambda c, x, shape: c("broadcast_to", x, shape))
op("Fill")(
    lambda c, shape, x: c("fill", c.vector(shape) if shape.rank == 0 else shape, c.scalar(x))
)
op("Empty")(lambda c, shape: c("fill", shape, c.b.constant(0, c["dtype"])))
op("ZerosLike")(lambda c, x: c("zero_array", x) if x.is_array else c.full_like(x, 0))
op("OnesLike")(lambda c, x: c.full_like(x, 1))
op("Tile")(lambda c, x, repeats: c("tile", x, repeats))
op("Range")(lambda c, *bounds: c("range", *map(c.scalar, bounds)))
op("ConcatV2")(lambda c, values, axis: c("concat", *values, axis=c.integer(axis)))
op("Concat")(lambda c, axis, values: c("concat", *values, axis=c.integer(axis)))
op("Split")(lambda c, axis, x: c.split_evenly(x, c["num_split"], c.integer(axis)))


@op("Reshape")
def _reshape(c: Call, x: Value, shape: Value) -> Value:
    """Beside a dim of 0, TensorFlow works out -1 as if every 0 in both shapes were a 1."""
    shape = c.vector(shape) if shape.rank == 0 else shape
    result, given = c("reshape", x, shape), c.b.scalars(shape)
    if x.rank is None or not given or None not in (result.shape or ()):
        return result
    if sum(not isinstance(dim.as_dim, int) or dim.as_dim < 1 for dim in given) < 2:
        return result
    dims = [c.cast(dim) for dim in given]
    has_zero = reduce(partial(c, "or"), (c("equal", dim, 0) for dim in dims))
    own, others = (c.product([c("maximum", dim, 1) for dim in side]) for side in (c.dims(x), dims))
    missing = c("floor_div", c("where", has_zero, own, c.product(c.dims(x))), others)
    return c("reshape", x, [c("where", c("equal", dim, -1), missing, dim) for dim in dims])


@op("LinSpace")
def _linear_space(c: Call, start: Value, stop: Value, count: Value) -> Value:
    """The two ends are given exactly, however the steps between them round."""
    places, last = c.arange(count), c("sub", count, 1)
    step = c("div", c("sub", stop, start), c.cast(last, start.dtype))
    between = c("add", start, c("mul", step, c.cast(places, start.dtype)))
    rest = c("where", c("equal", places, last), stop, between)
    return c("where", c("equal", places, 0), start, rest)


@op("Transpose")
def _transpose(c: Call, x: Value, axes: Value) -> Value:
    if axes.constant is None:
        return c("permute", x, axes)
    order = c.integers(axes)
    return c("transpose", x, axes=tuple(axis + len(order) * (axis < 0) for axis in order))


op("ConjugateTranspose")(lambda c, x, axes: conjugate(c, _transpose(c, x, axes)))


@op("Pack")
def _pack(c: Call, values: list[Value]) -> Value:
    return packed(c, values) if values[0].is_array else c("stack", *values, axis=c["axis"])


@op("Unpack")
def _unpack(c: Call, x: Value) -> list[Value]:
    count, axis = c["num"], c["axis"]
    if x.is_array and array_type(x).item:
        return [c("read", x, position) for position in range(count)]
    if x.rank is None:
        return [c("squeeze", p, axes=(axis,)) for p in c("split", x, *[1] * count, axis=axis)]
    axis = c.axis(x, axis)
    x = c("ensure_shape", x, [count if i == axis else -1 for i in range(x.rank)])
    return [c.pick(x, axis, position) for position in range(count)]


@op("SplitV")
def _split_by_lengths(c: Call, x: Value, lengths: Value, axis: Value) -> Any:
    count = c["num_split"]
    if lengths.constant is not None:
        sizes = [c.b.constant(size) for size in c.integers(lengths)]
    else:
        sizes = [c.cast(c.b.index(lengths, position)) for position in range(count)]
    given = reduce(partial(c, "add"), (c("maximum", size, 0) for size in sizes))
    rest = c("sub", c.b.dim(x, c.integer(axis)), given)
    sizes = [s if s.symbol else c("where", c("equal", s, -1), rest, s) for s in sizes]
    return c("split", x, *sizes, axis=c.integer(axis))


@op("ConcatOffset")
def _concat_offsets(c: Call, axis: Value, shapes: list[Value]) -> list[Value]:
    offsets, start = [], c.b.constant(0)
    for shape in shapes:
        dims = c.items(shape)
        place = c.integer(axis) % len(dims)
        offset = c.vector(*(start if i == place else 0 for i in range(len(dims))))
        offsets.append(c.cast(offset, shape.dtype))
        start = c("add", start, c.cast(dims[place]))
    return offsets


def _sides(c: Call, pairs: Value) -> list[Value]:
    """Return the two columns of a matrix of (before, after) pairs."""
    rows = pairs.made_by("stack")
    if rows and rows.attributes["axis"] == 0:  # Keeps the sizes in it known.
        return [c.vector(*(c.b.index(row, side) for row in rows.inputs)) for side in (0, 1)]
    return [c.b.index(c.ranked(pairs, 2), slice(None), side) for side in (0, 1)]


@op("Pad PadV2")
def _pad(c: Call, x: Value, widths: Value, value: Value | None = None) -> Value:
    return c("pad", x, *_sides(c, widths), value or c.like(x, 0), mode="constant")


@op("MirrorPad")
def _mirror_pad(c: Call, x: Value, widths: Value) -> Value:
    mode = c.choice("mode", {"REFLECT": "reflect", "SYMMETRIC": "symmetric"})
    return c("pad", x, *_sides(c, widths), c.like(x, 0), mode=mode)


def _reversed(c: Call, x: Value, axes: Any) -> Value:
    for axis in axes:
        x = c.pick(x, axis, slice(None, None, -1))
    return x


op("ReverseV2")(lambda c, x, axes: _reversed(c, x, c.integers(axes)))
op("Reverse")(lambda c, x, flags: _reversed(c, x, c.known(flags, "axes").nonzero()[0].tolist()))


@op("ReverseSequence")
def _reverse_sequence(c: Call, x: Value, lengths: Value) -> Value:
    rank, batch, time = c.rank(x), c.axis(x, c["batch_dim"]), c.axis(x, c["seq_dim"])
    lengths = c("ensure_shape", c.cast(lengths), [c.b.dim(x, batch)])
    steps, lengths = c.along(c.arange(c.b.dim(x, time)), time, rank), c.along(lengths, batch, rank)
    mirrored = c("where", c("less", steps, lengths), c("sub", c("sub", lengths, 1), steps), steps)
    result = c("take_along", x, mirrored, axis=time, wrap=False)
    return c("ensure_shape", result, c.dims(x))


@op("Roll")
def _roll(c: Call, x: Value, shifts: Value, axes: Value) -> Value:
    for shift, axis in zip([shifts] if shifts.rank == 0 else c.items(shifts), c.integers(axes)):
        length = c.b.dim(x, axis)
        places = c("mod", c("sub", c.arange(length), c.cast(shift)), c("maximum", length, 1))
        x = c("take", x, places, axis=axis)
    return x


@op("SpaceToBatchND")
def _space_to_batch(c: Call, x: Value, block: Value, widths: Value) -> Value:
    blocks = c.integers(block, "a block shape")
    count, spare = len(blocks), c.rank(x) - len(blocks) - 1
    sides = ([0, *c.items(side, count), *[0] * spare] for side in _sides(c, widths))
    x = c("pad", x, *sides, c.like(x, 0), mode="constant")
    batch, *dims = c.dims(x)
    outer = [c("floor_div", dim, size) for dim, size in zip(dims, blocks)]
    x = c("reshape", x, [batch, *(d for pair in zip(outer, blocks) for d in pair), *dims[count:]])
    stop = 2 * count + 1
    order = (*range(2, stop, 2), 0, *range(1, stop, 2), *range(stop, stop + spare))
    x = c("transpose", x, axes=order)
    return c("reshape", x, [c.product([batch, *blocks]), *outer, *dims[count:]])


@op("BatchToSpaceND")
def _batch_to_space(c: Call, x: Value, block: Value, crops: Value) -> Value:
    blocks = c.integers(block, "a block shape")
    count, (batch, *dims) = len(blocks), c.dims(x)
    batch = c("floor_div", batch, c.product(blocks))
    x = c("reshape", x, [*blocks, batch, *dims])
    paired = (axis for i in range(count) for axis in (count + 1 + i, i))
    x = c("transpose", x, axes=(count, *paired, *range(2 * count + 1, c.rank(x))))
    sizes = [c("mul", dim, size) for dim, size in zip(dims, blocks)]
    x = c("reshape", x, [batch, *sizes, *dims[count:]])
    before, after = (c.items(c.cast(side), count) for side in _sides(c, crops))
    spans = (slice(a, c("sub", size, z)) for a, size, z in zip(before, sizes, after))
    return c.b.index(x, slice(None), *spans)


@op("SpaceToDepth DepthToSpace")
def _trade_depth(c: Call, x: Value) -> Value:
    first = c.choice("data_format", {"NHWC": False, "NCHW": True})
    x, size = c.ranked(x, 4), c["block_size"]
    if size < 1:
        raise Unsupported(f"block_size={size}")
    x = c.move_axis(x, 1, 3) if first else x
    batch, height, width, depth = c.dims(x)
    if c.node.op == "SpaceToDepth":
        height, width = c("floor_div", height, size), c("floor_div", width, size)
        inner = [batch, height, size, width, size, depth]
        final = [batch, height, width, c("mul", depth, size * size)]
    else:
        depth = c("floor_div", depth, size * size)
        inner = [batch, height, width, size, size, depth]
        final = [batch, c("mul", height, size), c("mul", width, size), depth]
    x = c("reshape", c("transpose", c("reshape", x, inner), axes=(0, 1, 3, 2, 4, 5)), final)
    return c.move_axis(x, 3, 1) if first else x
