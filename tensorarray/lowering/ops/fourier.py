"""Fourier transforms."""

from __future__ import annotations

import math
from operator import mul

import numpy as np

from ...graph.ops.fourier import fft_dtype
from ...graph.ops.rules import with_dim
from ...loops import expressions as e
from ...loops.builder import Builder
from ...loops.expressions import Scalar, Size
from ...loops.indices import count_of
from ...loops.nests import assign, early, stored, unravel
from ...loops.tensors import Tensor, astype
from ...loops.views import along, head, integers, mapped, move_axis, pick
from ..form import Forms
from .complexes import conj
from .padding import padded
from .solving import Row, row_of

form = Forms()
_WORKING = np.dtype(np.complex128)
_LARGEST_RADIX = 64  # A stage costs its radix for each element; Bluestein's way costs about this.


def _fitted(n: Builder, x: Tensor, axis: int, length: Size) -> Tensor:
    """Cut an axis to `length`, or lengthen it with zeros."""
    missing = n.size(e.maximum(length - x.dims[axis], 0))
    x = padded(n, x, with_dim(((0, 0),) * x.rank, axis, (0, missing)), 0)
    return along(n, x, axis, length, lambda k: k)


def _stage(
    n: Builder, old: Row, new: Row, roots: Tensor, done: Size, radix: Size, rest: Size
) -> None:
    """Join `radix` transforms of length `done` into one, for each of `rest` offsets."""
    with n.when(e.equal(radix, 2)), n.range(done) as k:
        root = n.let(roots[k * rest])
        with n.range(rest) as t:
            even, odd = n.let(old(2 * k * rest + t)), n.let(root * old((2 * k + 1) * rest + t))
            n.store(new(k * rest + t), even + odd)
            n.store(new((k + done) * rest + t), even - odd)
    with n.otherwise(), n.grid([radix, done, rest]) as (high, k, t):
        total, turn = n.variable(e.cast(0.0, _WORKING)), n.variable(0)
        step = n.let((high * done + k) * rest)
        with n.range(radix) as j:
            n.set(total, total + roots[turn] * old((k * radix + j) * rest + t))
            n.set(turn, e.where(turn + step < roots.count, turn + step, turn + step - roots.count))
        n.store(new(step + t), total)


def _turn(part: Size, whole: Size) -> Scalar:
    """Return the point of the unit circle that is `part / whole` of the way round."""
    angle = e.cast(part, float) * (2 * math.pi) / e.cast(whole, float)
    return e.pair(e.library("cos", angle), e.library("sin", angle))


def _stockham(n: Builder, x: Tensor, sign: int) -> Tensor:
    """Transform the last axis, with a stage for each prime factor of its length."""
    *outer, length = x.dims
    roots = early(n, n.tensor([length], lambda k: _turn(sign * k, length)))
    work = n.new(_WORKING, [2, *x.dims])
    assign(n, pick(n, work, 0, 0), x)
    with n.nest(x.count * 40, count_of(outer)) as task:
        row, side = unravel(n, task, outer), n.variable(0)
        done, rest, radix = n.variable(1), n.variable(length), n.variable(2)
        with n.while_(rest > 1):
            with n.while_(e.not_(e.equal(e.divide(rest, radix)[1], 0))):
                n.set(radix, radix + 1)
            n.poll(4 * length * radix)
            n.set(rest, e.divide(rest, radix)[0])
            old, new = (row_of(work, [each, *row]) for each in (side, 1 - side))
            _stage(n, old, new, roots, done, radix, rest)
            n.set(done, done * radix)
            n.set(side, 1 - side)
        with n.when(side > 0), n.range(length) as k:
            n.store(work[(0, *row, k)], work[(1, *row, k)])
    return pick(n, work, 0, 0)


def _bluestein(n: Builder, x: Tensor, sign: int) -> Tensor:
    """Transform the last axis as a convolution with a chirp, whose length is a power of two."""
    length, last = x.dims[-1], x.rank - 1
    if isinstance(length, int):
        padded_length: Size = 1 << (2 * length - 2).bit_length()
    else:
        power = n.variable(1)
        with n.while_(power < 2 * length - 1):
            n.set(power, 2 * power)
        padded_length = n.size(power)

    def chirp_at(k: Size) -> Scalar:
        square = e.cast(k, np.uint64) * e.cast(k, np.uint64) % e.cast(2 * length, np.uint64)
        return _turn(sign * e.cast(square, np.int64), 2 * length)

    chirp = early(n, n.tensor([length], chirp_at))

    def kernel_at(k: Size) -> Scalar:
        distance = e.minimum(k, padded_length - k)
        return e.guarded(distance < length, conj(chirp[distance]), 0)

    kernel = _stockham(n, n.tensor([padded_length], kernel_at), -1)
    signal = _stockham(n, _fitted(n, mapped(n, mul, x, chirp), last, padded_length), -1)
    convolved = head(n, _stockham(n, mapped(n, mul, signal, kernel), 1), length, last)
    scale = n.let(e.cast(1 / e.cast(padded_length, float), _WORKING))
    return mapped(n, lambda z, turn: z * turn * scale, convolved, chirp)


def _has_small_factors(n: Builder, length: Size) -> Scalar:
    if isinstance(length, int):
        return math.factorial(_LARGEST_RADIX) ** length.bit_length() % length == 0
    rest = n.variable(length)
    with n.range(_LARGEST_RADIX + 1, 2) as k, n.while_(e.equal(e.divide(rest, k)[1], 0)):
        n.set(rest, e.divide(rest, k)[0])
    return e.equal(rest, 1)


def _transform(n: Builder, x: Tensor, axis: int, sign: int) -> Tensor:
    x = move_axis(n, x, axis, -1)
    is_smooth = _has_small_factors(n, x.dims[-1])
    if isinstance(is_smooth, bool):
        return move_axis(n, (_stockham if is_smooth else _bluestein)(n, x, sign), -1, axis)
    result = n.new(_WORKING, x.dims)
    with n.when(is_smooth):
        assign(n, result, _stockham(n, x, sign))
    with n.otherwise():
        assign(n, result, _bluestein(n, x, sign))
    return move_axis(n, result, -1, axis)


def _mirrored(n: Builder, x: Tensor, length: Size) -> Tensor:
    """Return the whole spectrum of a real signal, from its first half on the last axis."""
    half = stored(n, _fitted(n, x, x.rank - 1, length // 2 + 1))

    def element(*i: Size) -> Scalar:
        real, imaginary = e.parts(half[(*i[:-1], e.minimum(i[-1], length - i[-1]))])
        return e.pair(real, e.where(2 * i[-1] > length, -imaginary, imaginary))

    return n.tensor((*x.dims[:-1], length), element)


@form("fft")
def _fft(n: Builder, x: Tensor, lengths: Tensor, *, kind: str) -> Tensor:
    sizes, dtype = n.checked_sizes(integers(n, lengths)), fft_dtype(x.dtype, kind)
    fits = len(sizes) <= x.rank and e.every(size > 0 for size in sizes)
    n.check(fits, "shape", "cannot transform {} with the lengths {}", x.dims, sizes)
    x, axes = astype(x, _WORKING), list(enumerate(sizes, x.rank - len(sizes)))
    for axis, size in axes if kind == "irfft" else reversed(axes):
        is_last = axis == x.rank - 1
        x = _mirrored(n, x, size) if is_last and kind == "irfft" else _fitted(n, x, axis, size)
        x = _transform(n, x, axis, 1 if kind[0] == "i" else -1)
        x = along(n, x, axis, size // 2 + 1, lambda k: k) if is_last and kind == "rfft" else x
    if kind[0] == "i":
        scale = n.let(e.apply("div", 1, e.cast(count_of(sizes), float)))
        x = mapped(n, lambda z: e.pair(*(part * scale for part in e.parts(z))), x)
    return astype(x, dtype)
