"""Ops that measure, reshape, join and cut tensors."""

from __future__ import annotations

from itertools import zip_longest
from typing import Any

from ....base.errors import ShapeError
from ....base.shape import normal_axis, product, quotient, same_dim
from ....base.symbols import Symbol
from ....graph.ir import Value
from ...table import OpTable
from ..call import Call, never_negative
from .activations import as_matrix

op = OpTable()

op("Concat")(lambda c, *xs: c("concat", *xs, axis=c.get("axis", 1)))
op("Flatten")(lambda c, x: as_matrix(c, x, c["axis"]))
op("Shape")(lambda c, x: c.b.index(c("shape", x), slice(c["start"], c["end"])))
op("Tile")(lambda c, x, repeats: c("tile", x, repeats))


@op("Size")
def _size(c: Call, x: Value) -> Value:
    if x.rank is None:
        return c.reduce("prod", c("shape", x), 0)
    return c.product(c.dims(x))


def _is_measured_from(x: Value, size: Value) -> bool:
    """Whether `size` is a product of free dims of `x`, so that it is 0 only if `x` is empty."""
    count = product(dim for dim in x.shape or () if isinstance(dim, Symbol))
    if size.symbol and size.symbol.is_product and isinstance(count, Symbol) and count.is_product:
        return set(count.axes()).issuperset(size.symbol.axes())
    return size.symbol is not None and quotient(product(x.shape or ()), size.symbol) is not None


def _with_free_dim_solved(c: Call, x: Value, dims: list[Value]) -> list[Value]:
    """Work out a -1 from the dims that change, so that it has a value in an empty batch too."""
    if x.rank is None or [dim.as_dim for dim in dims].count(-1) != 1:
        return dims
    old, new = c.dims(x), []
    for dim in dims:
        if dim.constant is None and dim in old:
            old.remove(dim)
        elif dim.as_dim != -1:
            new.append(dim)
    if len(old) == x.rank or not all(isinstance(d.as_dim, int) and d.as_dim > 0 for d in new):
        return dims
    solved = c("floor_div", c.product(old), c.product(new))
    return [solved if dim.as_dim == -1 else dim for dim in dims]


@op("Reshape")
def _reshape(c: Call, x: Value, shape: Value | None = None) -> Value:
    """A 0 copies the dim of `x` in its place.

    A size that was measured from `x` is taken as it is, which keeps the result's shape known. If
    such a size is 0 then `x` is empty, and copying another dim would fail or give no element.
    """
    target = c.operand(shape, "shape")
    if c["allowzero"]:
        return c("reshape", x, target)
    dims = c.b.scalars(target)
    if dims is None:
        length = c.b.dim(c.ranked(target, 1), 0)
        own = c("concat", c("shape", x), c("fill", [length], 0), axis=0)
        return c(
            "reshape", x, c("where", c("equal", target, 0), c.pick(own, 0, slice(length)), target)
        )

    def resolved(axis: int, dim: Value) -> Value:
        if dim.constant is not None:
            return c.b.dim(x, axis) if dim.as_dim == 0 else dim
        if _is_measured_from(x, dim):
            return dim
        if x.rank is not None and (axis >= x.rank or dim is c.b.dim(x, axis)):
            return dim
        own = c("shape", x)
        own = c("concat", own, c("fill", [axis + 1], 0), axis=0) if x.rank is None else own
        return c("where", c("equal", dim, 0), c.b.index(own, axis), dim)

    dims = [resolved(axis, c.cast(dim)) for axis, dim in enumerate(dims)]
    return c("reshape", x, _with_free_dim_solved(c, x, dims))


@op("Transpose")
def _transpose(c: Call, x: Value) -> Value:
    axes = c["perm"] or tuple(reversed(range(c.rank(x))))
    return c("transpose", x, axes=tuple(normal_axis(axis, len(axes)) for axis in axes))


@op("Squeeze")
def _squeeze(c: Call, x: Value, axes: Value | None = None) -> Value:
    axes = c.operand(axes, "axes")
    return c("squeeze", x, axes=(axes and c.integers(axes)) or None)


@op("Unsqueeze")
def _unsqueeze(c: Call, x: Value, axes: Value | None = None) -> Value:
    places = c.integers(c.operand(axes, "axes"))
    if x.rank is None and (min(places, default=0) >= 0 or max(places) < 0):
        for axis in sorted(places, key=abs):
            x = c("expand_dims", x, axis=axis)
        return x
    rank = c.rank(x) + len(places)
    new = {normal_axis(axis, rank) for axis in places}
    if len(new) < len(places):
        raise ShapeError(f"the axes to insert must differ, but they are {list(places)}")
    return c.b.index(x, *(None if axis in new else slice(None) for axis in range(rank)))


@op("Expand")
def _expand(c: Call, x: Value, shape: Value) -> Value:
    """Unlike NumPy's, this broadcast goes both ways: a 1 in `shape` keeps the dim of `x`."""
    dims = c.b.scalars(shape)
    if dims is None or x.rank is None:
        return c("where", c("fill", shape, True), x, x)

    def wider(own: Value, asked: Value) -> Value:
        if own.as_dim == 1 or same_dim(own.as_dim, asked.as_dim):
            return asked
        if isinstance(own.as_dim, int) and asked.constant is None:
            fits = c("or", c("equal", asked, 1), c("equal", asked, own))
            c("assert", fits, message=f"Expand cannot change a dim of {own.as_dim}")
            return own
        return c("where", c("equal", asked, 1), own, asked)

    pairs = zip_longest(c.dims(x)[::-1], dims[::-1], fillvalue=c.b.constant(1))
    return c("broadcast_to", x, [wider(*pair) for pair in pairs][::-1])


@op("Split")
def _split(c: Call, x: Value, lengths: Value | None = None) -> tuple[Value, ...]:
    axis, count = c.get("axis", 0), len(c.node.outputs)
    lengths = c.operand(lengths, "split")
    if c.get("num_outputs", count) != count:
        raise ShapeError(f"num_outputs is {c['num_outputs']}, but the node has {count} outputs")
    if lengths and lengths.shape != (0,):
        lengths = c("ensure_shape", c.cast(lengths), [count])
        return c("split", x, *(c.b.index(lengths, i) for i in range(count)), axis=axis)
    total = c.b.dim(x, axis)
    if c["num_outputs"] is None:
        return c.split_evenly(x, count, axis)
    each = c("floor_div", c("add", total, count - 1), count)
    rest = c("sub", total, c("mul", each, count - 1))
    return c("split", x, *[each] * (count - 1), rest, axis=axis)


@op("Pad")
def _pad(
    c: Call,
    x: Value,
    pads: Value | None = None,
    fill: Value | None = None,
    axes: Value | None = None,
) -> Value:
    widths = c.operand(pads, "pads" if c.opset > 1 else "paddings")
    if x.rank is None and axes is None:
        x = c.ranked(x, len(c.items(widths)) // 2)
    places = [c.axis(x, axis) for axis in c.integers(axes)] if axes else range(c.rank(x))
    amounts = c.items(widths, 2 * len(places))
    before: list[Any] = [0] * c.rank(x)
    after = list(before)
    for axis, first, last in zip(places, amounts, amounts[len(places) :]):
        if not (never_negative(first) and never_negative(last)):  # A negative amount crops.
            start = c("maximum", c("neg", first), 0)
            stop = c("add", c.b.dim(x, axis), c("minimum", last, 0))
            x = c.pick(x, axis, slice(start, c("maximum", stop, 0)))
            excess = c("minimum", c("sub", stop, start), 0)  # It comes off the other side's pad.
            first, last = (c("maximum", c("add", amount, excess), 0) for amount in (first, last))
        before[axis], after[axis] = first, last
    mode = c.choice("mode", {name: name for name in ("constant", "reflect", "edge", "wrap")})
    value = c.scalar(fill) if fill and fill.shape != (0,) else c.like(x, c.get("value", 0))
    return c("pad", x, before, after, value, mode=mode)


def _blocks_first(c: Call) -> bool:
    return c.choice("mode", {None: True, "DCR": True, "CRD": False})


@op("DepthToSpace")
def _depth_to_space(c: Call, x: Value) -> Value:
    size, (batch, channels, height, width) = c["blocksize"], c.dims(c.ranked(x, 4))
    depth = c("floor_div", channels, size * size)
    blocks_first = _blocks_first(c)
    inner = [size, size, depth] if blocks_first else [depth, size, size]
    axes = (0, 3, 4, 1, 5, 2) if blocks_first else (0, 1, 4, 2, 5, 3)
    moved = c("transpose", c("reshape", x, [batch, *inner, height, width]), axes=axes)
    return c("reshape", moved, [batch, depth, c("mul", height, size), c("mul", width, size)])


@op("SpaceToDepth")
def _space_to_depth(c: Call, x: Value) -> Value:
    size, (batch, channels, *sides) = c["blocksize"], c.dims(c.ranked(x, 4))
    height, width = (c("floor_div", side, size) for side in sides)
    axes = (0, 3, 5, 1, 2, 4) if _blocks_first(c) else (0, 1, 3, 5, 2, 4)
    moved = c("transpose", c("reshape", x, [batch, channels, height, size, width, size]), axes=axes)
    return c("reshape", moved, [batch, c("mul", channels, size * size), height, width])
