"""Matrix products and Fourier transforms."""

from __future__ import annotations

import re
from typing import Any

from ....base.dtypes import FLOAT32, FLOAT64
from ....base.errors import ShapeError
from ....graph.ir import Value
from ... import equations
from ...table import OpTable
from ..call import Call

op = OpTable()

op("MatMul")(lambda c, x, y: c("matmul", x, y))
op("Det")(lambda c, x: c.cast(c("determinant", _single_or_double(c, x)), x.dtype))
op("com.microsoft.Inverse")(lambda c, x: c.cast(c("inverse", _single_or_double(c, x)), x.dtype))


def _single_or_double(c: Call, x: Value) -> Value:
    return x if x.dtype == FLOAT64 else c.cast(x, FLOAT32)


@op("Gemm", ignores="broadcast")
def gemm(c: Call, x: Value, y: Value, bias: Value | None = None) -> Value:
    def matrix(operand: Value, flag: str) -> Value:
        return c.move_axis(operand, -1, -2) if c[flag] and c.rank(operand) > 1 else operand

    x, y = c.ranked(x, 2) if c.opset < 29 else x, c.ranked(y, 2)
    dtype = x.dtype
    if c["alpha"] != 1 or c["beta"] != 1:  # A 16-bit term may overflow before it is scaled.
        x, y, bias = c.full_precision(x), c.full_precision(y), bias and c.full_precision(bias)
    terms = [(c("matmul", matrix(x, "transA"), matrix(y, "transB")), c["alpha"])]
    terms += [(bias, c["beta"])] if bias and c["beta"] else []
    exact = x.dtype.kind not in "iu" or all(factor % 1 == 0 for _, factor in terms)
    scaled = [c("mul", term if exact else c.cast(term, FLOAT64), factor) for term, factor in terms]
    return c.cast(c("add", *scaled) if scaled[1:] else scaled[0], dtype)


@op("Einsum")
def _einsum(c: Call, *operands: Value) -> Value:
    equation = c["equation"].replace(" ", "")
    term = r"[a-zA-Z]*(\.\.\.[a-zA-Z]*)?"
    if not re.fullmatch(f"{term}(,{term})*(->{term})?", equation):
        raise ShapeError(f"expected an equation like 'ij,jk->ik', but got {equation!r}")
    return c("einsum", *operands, equation=equations.with_output(equation))


def _transform(c: Call, pairs: Value, length: Any, inverse: bool, onesided: bool) -> Value:
    """Transform the axis before the last, which holds a real part and perhaps an imaginary one."""
    parts = c.integer(c.b.dim(pairs, -1), "the size of the last axis")
    wide = _single_or_double(c, pairs)
    real = c.pick(wide, -1, 0)
    signal = c("complex", real, c.pick(wide, -1, 1) if parts == 2 else c.like(real, 0))
    if onesided and inverse:
        result = c("expand_dims", c("fft", signal, [length], kind="irfft"), axis=-1)
        return c.cast(result, pairs.dtype)
    if onesided and parts == 1:
        spectrum = c("fft", real, [length], kind="rfft")
    else:
        spectrum = c("fft", signal, [length], kind="ifft" if inverse else "fft")
        if onesided:
            spectrum = c.pick(spectrum, -1, slice(c("add", c("floor_div", length, 2), 1)))
    return c.cast(c("stack", c("real", spectrum), c("imag", spectrum), axis=-1), pairs.dtype)


@op("DFT")
def _dft(c: Call, x: Value, length: Value | None = None, axis: Value | None = None) -> Value:
    place = c.axis(x, c.integer(axis) if axis else c.get("axis", -2))
    inverse, onesided, size = bool(c["inverse"]), bool(c["onesided"]), c.b.dim(x, place)
    size = c("mul", c("sub", size, 1), 2) if inverse and onesided else size
    size = c.cast(c.scalar(length)) if length else size
    return c.move_axis(_transform(c, c.move_axis(x, place, -2), size, inverse, onesided), -2, place)


@op("STFT")
def _stft(
    c: Call, x: Value, hop: Value, window: Value | None = None, length: Value | None = None
) -> Value:
    x = c("expand_dims", x, axis=2) if x.rank == 2 else c.ranked(x, 3)
    samples = c.b.dim(x, 1)
    size = c.cast(c.scalar(length)) if length else c.b.dim(window, 0) if window else samples
    starts = c("range", 0, c("add", c("sub", samples, size), 1), c.cast(c.scalar(hop)))
    places = c("add", c.along(starts, 0, 2), c.arange(size))
    frames = c("take", c.full_precision(x), places, axis=1)
    frames = c("mul", frames, c.along(c.full_precision(window), 0, 2)) if window else frames
    return c.cast(_transform(c, frames, size, False, bool(c["onesided"])), x.dtype)
