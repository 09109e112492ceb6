"""Ops that rearrange a tensor. Most give a view, which knows how to write itself back."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ....base.dtypes import is_half
from ....base.errors import ShapeError
from ....graph.ir import Value
from ....graph.ops.indexing import WHOLE
from ... import formulas, matrices, picking
from ...imperative.values import DTypeNeeded, known
from ...table import OpTable
from ...unsupported import Unsupported
from ..call import Call

op = OpTable()


def _reshaped(c: Call, read: Callable[[Value], Value]) -> Any:
    return c.view(read, lambda base, new: c("reshape", new, c("shape", base)))


@op("view _unsafe_view")
def view(c: Call, x: Value, size: Any, /) -> Any:
    if isinstance(size, int):
        raise Unsupported("as another dtype")
    dims = c.as_ints(size)
    return _reshaped(c, lambda base: c("reshape", base, dims))


@op("view_as")
def view_as(c: Call, x: Value, other: Value, /) -> Any:
    return _reshaped(c, lambda base: c("reshape", base, c("shape", other)))


@op("reshape")
def reshape(c: Call, x: Value, size: Any, /) -> Any:
    return c.maybe_view(c("reshape", x, c.as_ints(size)))


@op("reshape_as")
def reshape_as(c: Call, x: Value, other: Value, /) -> Any:
    return c.maybe_view(c("reshape", x, c("shape", other)))


@op("contiguous")
def contiguous(c: Call, x: Value, /) -> Any:
    return c.maybe_view(x)


@op("flatten ravel")
def flatten(c: Call, x: Value, /, start_dim: Any = 0, end_dim: Any = -1) -> Any:
    if x.rank is None and (start_dim, end_dim) == (0, -1):
        return c.maybe_view(c("reshape", x, [-1]))
    sizes, first, stop = c.dims(x), c.axis_of(x, start_dim), c.axis_of(x, end_dim) + 1
    if first >= stop:
        raise ShapeError("the first dim to flatten comes after the last")
    merged = c.product(sizes[first:stop])
    return c.maybe_view(c("reshape", x, [*sizes[:first], merged, *sizes[stop:]]))


@op("unflatten")
def unflatten(c: Call, x: Value, dim: Any, parts: Any, /) -> Any:
    sizes, axis = c.dims(x), c.axis_of(x, dim)
    dims = [*sizes[:axis], *c.as_ints(parts), *sizes[axis + 1 :]]
    return _reshaped(c, lambda base: c("reshape", base, dims))


@op("unsqueeze")
def unsqueeze(c: Call, x: Value, dim: Any, /) -> Any:
    return _reshaped(c, lambda base: c("expand_dims", base, axis=known(dim, "the dim")))


@op("squeeze")
def squeeze(c: Call, x: Value, /, dim: Any = None) -> Any:
    """An axis whose size is not known goes only if it turns out to be 1, so each is a branch."""
    dims = range(c.rank(x)) if dim is None else dim if isinstance(dim, list) else [dim]
    axes = sorted({c.axis_of(x, d) for d in dims}) if x.rank != 0 else []
    sizes = c.dims(x)

    def decided(left: list[int], gone: tuple[int, ...]) -> tuple[Any, ...]:
        if not left:
            return (_reshaped(c, lambda base: c("squeeze", base, axes=gone)),)
        return c.flow.branch(
            c("equal", sizes[left[0]], 1),
            lambda: decided(left[1:], (*gone, left[0])),
            lambda: decided(left[1:], gone),
        )

    return decided(axes, ())[0]


@op("permute")
def permute(c: Call, x: Value, dims: Any, /) -> Any:
    axes = tuple(c.axis_of(c.ranked(x, len(known(dims))), dim) for dim in dims)
    back = picking.inverse(axes)
    return c.view(
        lambda base: c("transpose", base, axes=axes), lambda _, new: c("transpose", new, axes=back)
    )


@op("transpose swapaxes swapdims")
def transpose(c: Call, x: Value, first: Any, second: Any, /) -> Any:
    swap = {c.axis_of(x, first): c.axis_of(x, second), c.axis_of(x, second): c.axis_of(x, first)}
    return permute(c, x, [swap.get(axis, axis) for axis in range(c.rank(x))])


@op("t numpy_T")
def reverse_axes(c: Call, x: Value, /) -> Any:
    x = c.ranked(x, 0, 1, 2) if c.node.kind == "aten::t" else x
    return permute(c, x, list(range(c.rank(x)))[::-1])


@op("mT")
def transpose_matrices(c: Call, x: Value, /) -> Any:
    return transpose(c, x, -2, -1)


@op("mH adjoint")
def adjoint(c: Call, x: Value, /) -> Any:
    if x.dtype.kind != "c":
        return transpose_matrices(c, x) if c.rank(x) else alias(c, x)
    return c.view(partial(matrices.adjoint, c), lambda _, new: matrices.adjoint(c, new))


@op("movedim moveaxis")
def move_axes(c: Call, x: Value, source: Any, target: Any, /) -> Any:
    old, new = (
        [c.axis_of(x, d) for d in (v if isinstance(v, list) else [v])] for v in (source, target)
    )
    rest = iter(axis for axis in range(c.rank(x)) if axis not in old)
    return permute(c, x, [old[new.index(i)] if i in new else next(rest) for i in range(c.rank(x))])


@op("expand broadcast_to")
def expand(c: Call, x: Value, size: Any, /) -> Any:
    dims, own = c.as_ints(size), c.dims(x)
    if len(own) > len(dims):
        raise ShapeError(f"cannot expand {len(own)} dims to {len(dims)}")
    for axis in range(-len(own), 0):
        if dims[axis].as_dim is None:
            dims[axis] = c("where", c("equal", dims[axis], -1), own[axis], dims[axis])
        elif dims[axis].as_dim == -1:
            dims[axis] = own[axis]
    return c.view(lambda base: c("broadcast_to", base, dims), None)


@op("expand_as")
def expand_as(c: Call, x: Value, other: Value, /) -> Any:
    return c.view(lambda base: c("broadcast_to", base, c("shape", other)), None)


@op("repeat tile")
def repeat(c: Call, x: Value, repeats: Any, /) -> Value:
    counts = c.as_ints(repeats)
    spare = len(counts) - c.rank(x)
    if spare < 0 and c.node.kind == "aten::repeat":
        raise ShapeError(f"cannot repeat {x.rank} dims by {len(counts)} counts")
    return c("tile", c.b.index(x, *[None] * spare) if spare > 0 else x, [*[1] * -spare, *counts])


@op("repeat_interleave", ignores="output_size")
def repeat_interleave(c: Call, x: Value, /, repeats: Any = None, dim: Any = None) -> Value:
    if repeats is None:
        return c.cast(c("repeat", c.arange(c.b.dim(c.ranked(x, 1), 0)), c.indices(x)), x.dtype)
    x, dim = (c("reshape", x, [-1]), 0) if dim is None else (x, dim)
    sizes, axis = c.dims(x), c.axis_of(x, dim)
    if isinstance(repeats, Value):
        places = c("repeat", c("range", 0, sizes[axis], 1), c.indices(repeats))
        return c("take", x, places, axis=axis)
    before, after, count = sizes[: axis + 1], sizes[axis + 1 :], c.as_int(repeats)
    wide = c("broadcast_to", c("expand_dims", x, axis=axis + 1), [*before, count, *after])
    return c("reshape", wide, [*before[:-1], c("mul", before[-1], count), *after])


@op("flip")
def flip(c: Call, x: Value, dims: Any, /) -> Value:
    for dim in known(dims) if x.rank != 0 else ():
        x = c.pick(x, dim, slice(None, None, -1))
    return x


@op("roll")
def roll(c: Call, x: Value, shifts: Any, dims: Any, /) -> Value:
    if not known(dims):
        return c("reshape", roll(c, c("reshape", x, [-1]), shifts, [0]), c("shape", x))
    for shift, dim in zip(c.as_ints(shifts), dims):
        x = formulas.rolled(c, x, shift, dim)
    return x


def windows_of(c: Call, x: Value, axis: int, size: Value, step: Value) -> Value:
    """Return the windows along `axis`, with their elements along a new last axis."""
    room = c("sub", c.b.dim(x, axis), size)
    c.require(c("greater_equal", room, 0), "the window is longer than the axis")
    starts = c.b.index(c("range", 0, c("add", room, 1), step), WHOLE, None)
    taken = c("take", x, c("add", starts, c("range", 0, size, 1)), axis=axis)
    others = [i for i in range(c.rank(taken)) if i != axis + 1]
    return c("transpose", taken, axes=(*others, axis + 1))


@op("unfold")
def unfold(c: Call, x: Value, dim: Any, size: Any, step: Any, /) -> Any:
    if x.rank == 0:
        return c.view(lambda base: c.pick(c.expand(base, 0), 0, slice(c.as_int(size))), None)
    axis = c.axis_of(x, dim)
    return c.view(lambda base: windows_of(c, base, axis, *c.as_ints([size, step])), None)


@op("detach alias prim::data")
def alias(c: Call, x: Value, /) -> Any:
    """The result shares its elements with `x`, but has a shape of its own."""
    return c.view(lambda base: base, lambda _, new: new)


@op("real imag")
def complex_part(c: Call, x: Value, /) -> Any:
    part = c.node.kind.removeprefix("aten::")
    if x.dtype.kind != "c":
        if part == "imag":
            raise DTypeNeeded(x, np.dtype(np.complex64))
        return c.given[0]

    def write(base: Value, new: Value) -> Value:
        return c("complex", *(new if name == part else c(name, base) for name in ("real", "imag")))

    return c.view(partial(c, part), write)


@op("conj")
def conjugate(c: Call, x: Value, /) -> Any:
    if x.dtype.kind != "c":
        return c.given[0]
    return c.view(partial(c, "conj"), lambda _, new: c("conj", new))


def _as_pairs(c: Call, x: Value) -> Value:
    return c("stack", c("real", x), c("imag", x), axis=-1)


def _from_pairs(c: Call, x: Value) -> Value:
    return c("complex", c.pick(x, -1, 0), c.pick(x, -1, 1))


@op("view_as_real")
def view_as_real(c: Call, x: Value, /) -> Any:
    return c.view(partial(_as_pairs, c), lambda _, new: _from_pairs(c, new))


@op("view_as_complex")
def view_as_complex(c: Call, x: Value, /) -> Any:
    if is_half(x.dtype):
        raise Unsupported("on 16-bit floats")
    return c.view(partial(_from_pairs, c), lambda _, new: _as_pairs(c, new))


@op("pad")
def pad(c: Call, x: Value, widths: Any, /, mode: str = "constant", value: Any = None) -> Value:
    amounts, rank = c.as_ints(widths), c.rank(x)
    if len(amounts) % 2 or len(amounts) > 2 * rank:
        raise ShapeError(f"cannot pad {rank} dims by {len(amounts)} amounts")
    if mode != "constant":
        c.ranked(x, len(amounts) // 2 + 1, len(amounts) // 2 + 2)
    amounts += [c.as_int(0)] * (2 * rank - len(amounts))
    before, after = amounts[-2::-2], amounts[::-2]
    if mode == "reflect":
        for size, *sides in zip(c.dims(x), before, after):
            if (widest := c("maximum", *sides)).as_dim != 0:
                c.require(c("less", widest, size), "the padding must be less than the dim")
    kind = {"replicate": "edge", "circular": "wrap"}.get(mode, mode)
    grown = ([c("maximum", amount, 0) for amount in side] for side in (before, after))
    fill = c.value(value or 0, x.dtype)
    if mode == "circular":  # Only this mode cuts first, and so wraps what is left.
        return c("pad", _cut(c, x, before, after), *grown, fill, mode=kind)
    return _cut(c, c("pad", x, *grown, fill, mode=kind), before, after)


def _cut(c: Call, x: Value, before: list[Value], after: list[Value]) -> Value:
    """Apply the negative amounts of padding."""
    for axis, sides in enumerate(zip(before, after)):
        start, cut = (c("maximum", c("neg", amount), 0) for amount in sides)
        stop = None if cut.as_dim == 0 else c("sub", c.b.dim(x, axis), cut)
        x = c.pick(x, axis, slice(start, stop))
    return x


def _padded(mode: str, c: Call, x: Value, widths: Any, /, value: Any = None) -> Value:
    return pad(c, x, widths, mode, value)


op("constant_pad_nd")(partial(_padded, "constant"))
op("reflection_pad1d reflection_pad2d")(partial(_padded, "reflect"))
op("replication_pad1d replication_pad2d")(partial(_padded, "replicate"))
