"""Products, small dense linear algebra, and Fourier transforms.

JAX answers a singular matrix with infinities or NaN, which a program may go on to mask, whereas the
graph's own solvers raise. So the factorisations here are loops over columns.
"""

from __future__ import annotations

import math
from typing import Any

from ....base.dtypes import BOOL, FLOAT64, INT32
from ....graph.ir import Value
from ....graph.ops.indexing import WHOLE
from ... import equations
from ...matrices import adjoint, conjugate, flipped, substituted
from ...table import OpTable
from ...unsupported import Unsupported
from ..call import Call

op = OpTable()


@op("dot_general")
def _dot(c: Call, x: Value, y: Value) -> Value:
    (inner_x, inner_y), (batch_x, batch_y) = c["dimension_numbers"]
    dtype = INT32 if c.dtype == BOOL else c.dtype
    if x.dtype != y.dtype or x.dtype.itemsize <= dtype.itemsize:  # A narrower result is rounded.
        x, y = c.cast(x, dtype), c.cast(y, dtype)
    if len(inner_x) == 1 and not len(batch_x) and c.rank(y) <= 2:
        x, y = c.move_axis(x, int(inner_x[0]), c.rank(x) - 1), c.move_axis(y, int(inner_y[0]), 0)
        return c.cast(c("matmul", x, y), c.dtype)
    ranks = c.rank(x), c.rank(y)
    equation = equations.of_product(ranks, zip(inner_x, inner_y), zip(batch_x, batch_y))
    return c.cast(c("einsum", x, y, equation=equation), c.dtype)


def _row(c: Call, x: Value, k: Value) -> Value:
    return c.b.index(x, ..., k, None, WHOLE)


def _column(c: Call, x: Value, k: Value) -> Value:
    return c.b.index(x, ..., k, None)


def _places(c: Call, x: Value) -> tuple[Value, Value]:
    """Return the numbers of the rows as a column, and those of the columns as a row."""
    rows, columns = (c.arange(dim) for dim in c.dims(x)[-2:])
    return c.expand(rows, 1), columns


def _exchanged(c: Call, places: Value, first: Value, second: Value) -> Value:
    others = c("where", c("equal", places, second), first, places)
    return c("where", c("equal", places, first), second, others)


@op("triangular_solve")
def _triangular_solve(c: Call, a: Value, y: Value) -> Value:
    is_flipped = bool(c["transpose_a"]) == bool(c["left_side"])
    a = flipped(c, a) if is_flipped else a
    a = conjugate(c, a) if c["conjugate_a"] else a
    is_vector = c.rank(y) < c.rank(a)
    y = c.expand(y, -1) if is_vector else y if c["left_side"] else flipped(c, y)
    x = substituted(c, a, y, lower=bool(c["lower"]) != is_flipped, unit=c["unit_diagonal"])
    return c.pick(x, -1, 0) if is_vector else x if c["left_side"] else flipped(c, x)


@op("cholesky")
def _cholesky(c: Call, x: Value) -> Value:
    rows, columns = _places(c, x)

    def eliminate(k: Value, a: Value, is_sound: Value) -> list[Any]:
        pivot = c("real", _row(c, _column(c, a, k), k))
        column = c("div", _column(c, a, k), c.cast(c("sqrt", pivot), x.dtype))
        rest = c("sub", a, c("mul", column, adjoint(c, column)))
        a = c("where", c("equal", columns, k), column, c("where", c("less", columns, k), a, rest))
        return [True, a, c("and", is_sound, c("greater", pivot, 0))]

    *batch, side, _ = c.dims(x)
    a, is_sound = c.b.loop(eliminate, [x, c("fill", [*batch, 1, 1], True)], trips=side)
    return c("where", is_sound, c("where", c("less", rows, columns), 0, a), math.nan)


@op("lu")
def _lu(c: Call, x: Value) -> list[Value]:
    """Gives both factors in one matrix, the row swapped at each step, and the final order."""
    (*batch, height, width), (rows, columns) = c.dims(x), _places(c, x)
    count, axis = c("minimum", height, width), len(batch)

    def eliminate(k: Value, a: Value, swaps: Value, order: Value) -> list[Any]:
        column = _column(c, a, k)
        size = c("abs", column)
        if x.dtype.kind == "c":  # LAPACK's measure, so that the same row wins.
            size = c("add", c("abs", c("real", column)), c("abs", c("imag", column)))
        best = c("argmax", c("where", c("less", rows, k), -1, size), axis=axis)
        source = _exchanged(c, rows, k, c.expand(best, -1))
        a, order = (c("take_along", each, source, axis=axis, wrap=False) for each in (a, order))
        column, row = _column(c, a, k), _row(c, a, k)
        pivot = _row(c, column, k)
        factors = c("div", column, c("where", c("equal", pivot, 0), 1, pivot))
        rest = c("where", c("less", columns, k), a, c("sub", a, c("mul", factors, row)))
        a = c("where", c("greater", rows, k), c("where", c("equal", columns, k), factors, rest), a)
        return [True, a, c("where", c("equal", c.arange(count), k), best, swaps), order]

    start = [x, c("fill", [*batch, count], 0), c("broadcast_to", rows, [*batch, height, 1])]
    a, swaps, order = c.b.loop(eliminate, start, trips=count)
    return [a, c.cast(swaps, INT32), c.cast(c.pick(order, -1, 0), INT32)]


@op("lu_pivots_to_permutation")
def _order_of_swaps(c: Call, swaps: Value) -> Value:
    shape = c.result_shape()
    places, axis = c.arange(shape[-1]), len(shape) - 1

    def swap(k: Value, order: Value) -> list[Any]:
        source = _exchanged(c, places, k, c.cast(_column(c, swaps, k)))
        return [True, c("take_along", order, source, axis=axis, wrap=False)]

    (order,) = c.b.loop(swap, [c("broadcast_to", places, shape)], trips=c.dims(swaps)[-1])
    return c.cast(order, c.dtype)


@op("qr")
def _qr(c: Call, x: Value) -> list[Value]:
    """Householder's reflections, with LAPACK's signs."""
    if c["pivoting"] or x.dtype.kind == "c":
        raise Unsupported("pivoting or complex numbers")
    (*batch, height, width), (rows, columns) = c.dims(x), _places(c, x)
    count = c("minimum", height, width)

    def inner(u: Value, v: Value) -> Value:
        return c.reduce("sum", c("mul", u, v), len(batch), keepdims=True)

    def reflect(k: Value, *matrices: Value) -> list[Any]:
        column = _column(c, matrices[0], k)
        head, tail = _row(c, column, k), c("where", c("greater", rows, k), column, 0)
        rest = inner(tail, tail)
        lead = c("add", head, c("copysign", c("sqrt", c("add", rest, c("square", head))), head))
        normal = c("where", c("equal", rows, k), lead, tail)
        scale = c("where", c("equal", rest, 0), 0, c("div", 2, inner(normal, normal)))
        scaled = c("mul", normal, scale)
        return [True, *(c("sub", a, c("mul", scaled, inner(normal, a))) for a in matrices)]

    identity = c.cast(c("equal", rows, c.arange(height)), FLOAT64)
    start = [c.cast(x, FLOAT64), c("broadcast_to", identity, [*batch, height, height])]
    r, q = c.b.loop(reflect, start, trips=count)
    r = c("where", c("greater", rows, columns), 0, r)
    if not c["full_matrices"]:
        r, q = (c.pick(a, len(batch), slice(count)) for a in (r, q))
    return [c.cast(flipped(c, q), x.dtype), c.cast(r, x.dtype)]


@op("fft")
def _fft(c: Call, x: Value) -> Value:
    lengths = [c.size(length) for length in c["fft_lengths"]]
    return c("fft", x, lengths, kind=c["fft_type"].name.lower()) if lengths else x
