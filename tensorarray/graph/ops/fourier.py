"""Fourier transforms."""

from __future__ import annotations

import math
from operator import mul
from typing import Any

import numpy as np

from ...base.shape import merge
from ..ir import Value
from ..types import TensorType
from .complexes import conj
from .padding import padded
from .rules import Loops, Tensor, full_shape, runtime_op, with_dim

_WORKING = np.dtype(np.complex128)
_LARGEST_RADIX = 64  # A stage costs its radix for each element; Bluestein's way costs about this.


def _result_dtype(dtype: np.dtype, kind: str) -> np.dtype:
    return np.finfo(dtype).dtype if kind == "irfft" else np.result_type(dtype, 1j)


def _fft_type(x: Value, lengths: Value, *, kind: str) -> TensorType:
    dtype, dims = _result_dtype(x.dtype, kind), full_shape(lengths)
    if x.shape is None or not dims:
        return TensorType(dtype, None)
    if kind == "rfft":
        dims = (*dims[:-1], dims[-1] // 2 + 1 if isinstance(dims[-1], int) else None)
    merge(x.shape[-len(dims) :], (None,) * len(dims))
    return TensorType(dtype, x.shape[: -len(dims)] + dims)


def _fitted(n: Loops, x: Tensor, axis: int, length: Any) -> Tensor:
    """Cut an axis to `length`, or lengthen it with zeros."""
    missing = n.size(n.maximum(length - x.dims[axis], 0))
    x = padded(n, x, with_dim(((0, 0),) * x.rank, axis, (0, missing)), 0)
    return n.along(x, axis, length, lambda k: k)


def _stage(n: Loops, old: Any, new: Any, roots: Tensor, done: Any, radix: Any, rest: Any) -> None:
    """Join `radix` transforms of length `done` into one, for each of `rest` offsets."""
    with n.when(n.equal(radix, 2)), n.range(done) as k:
        root = n.let(roots[k * rest])
        with n.range(rest) as t:
            even, odd = n.let(old(2 * k * rest + t)), n.let(root * old((2 * k + 1) * rest + t))
            n.store(new(k * rest + t), even + odd)
            n.store(new((k + done) * rest + t), even - odd)
    with n.otherwise(), n.grid([radix, done, rest]) as (high, k, t):
        total, turn = n.variable(n.cast(0.0, _WORKING)), n.variable(0)
        step = n.let((high * done + k) * rest)
        with n.range(radix) as j:
            n.set(total, total + roots[turn] * old((k * radix + j) * rest + t))
            n.set(turn, n.where(turn + step < roots.count, turn + step, turn + step - roots.count))
        n.store(new(step + t), total)


def _turn(n: Loops, part: Any, whole: Any) -> Any:
    """Return the point of the unit circle that is `part / whole` of the way round."""
    angle = n.cast(part, float) * (2 * math.pi) / n.cast(whole, float)
    return n.pair(n.library("cos", angle), n.library("sin", angle))


def _stockham(n: Loops, x: Tensor, sign: int) -> Tensor:
    """Transform the last axis, with a stage for each prime factor of its length."""
    *outer, length = x.dims
    roots = n.early(n.tensor([length], lambda k: _turn(n, sign * k, length)))
    work = n.new(_WORKING, [2, *x.dims])
    n.assign(n.pick(work, 0, 0), x)
    with n.nest(x.count * 40, n.count_of(outer)) as task:
        row, side = n.unravel(task, outer), n.variable(0)
        done, rest, radix = n.variable(1), n.variable(length), n.variable(2)
        with n.while_(rest > 1):
            with n.while_(n.not_(n.equal(n.divide(rest, radix)[1], 0))):
                n.set(radix, radix + 1)
            n.poll(4 * length * radix)
            n.set(rest, n.divide(rest, radix)[0])
            sides = (lambda k, side=s: work[(side, *row, k)] for s in (side, 1 - side))
            _stage(n, *sides, roots, done, radix, rest)  # type: ignore[call-arg]
            n.set(done, done * radix)
            n.set(side, 1 - side)
        with n.when(side > 0), n.range(length) as k:
            n.store(work[(0, *row, k)], work[(1, *row, k)])
    return n.pick(work, 0, 0)


def _bluestein(n: Loops, x: Tensor, sign: int) -> Tensor:
    """Transform the last axis as a convolution with a chirp, whose length is a power of two."""
    length, last = x.dims[-1], x.rank - 1
    if isinstance(length, int):
        padded_length = 1 << (2 * length - 2).bit_length()
    else:
        power = n.variable(1)
        with n.while_(power < 2 * length - 1):
            n.set(power, 2 * power)
        padded_length = n.size(power)

    def chirp_at(k: Any) -> Any:
        square = n.cast(k, np.uint64) * n.cast(k, np.uint64) % n.cast(2 * length, np.uint64)
        return _turn(n, sign * n.cast(square, np.int64), 2 * length)

    chirp = n.early(n.tensor([length], chirp_at))

    def kernel_at(k: Any) -> Any:
        distance = n.minimum(k, padded_length - k)
        return n.guarded(distance < length, conj(n, chirp[distance]), 0)

    kernel = _stockham(n, n.tensor([padded_length], kernel_at), -1)
    signal = _stockham(n, _fitted(n, n.map(mul, x, chirp), last, padded_length), -1)
    convolved = n.first(_stockham(n, n.map(mul, signal, kernel), 1), length, last)
    scale = n.let(n.cast(1 / n.cast(padded_length, float), _WORKING))
    return n.map(lambda z, turn: z * turn * scale, convolved, chirp)


def _has_small_factors(n: Loops, length: Any) -> Any:
    if isinstance(length, int):
        return math.factorial(_LARGEST_RADIX) ** length.bit_length() % length == 0
    rest = n.variable(length)
    with n.range(_LARGEST_RADIX + 1, 2) as k, n.while_(n.equal(n.divide(rest, k)[1], 0)):
        n.set(rest, n.divide(rest, k)[0])
    return n.equal(rest, 1)


def _transform(n: Loops, x: Tensor, axis: int, sign: int) -> Tensor:
    x = n.move_axis(x, axis, -1)
    is_smooth = _has_small_factors(n, x.dims[-1])
    if isinstance(is_smooth, bool):
        return n.move_axis((_stockham if is_smooth else _bluestein)(n, x, sign), -1, axis)
    result = n.new(_WORKING, x.dims)
    with n.when(is_smooth):
        n.assign(result, _stockham(n, x, sign))
    with n.otherwise():
        n.assign(result, _bluestein(n, x, sign))
    return n.move_axis(result, -1, axis)


def _mirrored(n: Loops, x: Tensor, length: Any) -> Tensor:
    """Return the whole spectrum of a real signal, from its first half on the last axis."""
    half = n.stored(_fitted(n, x, x.rank - 1, length // 2 + 1))

    def element(*i: Any) -> Any:
        real, imaginary = n.parts(half[(*i[:-1], n.minimum(i[-1], length - i[-1]))])
        return n.pair(real, n.where(2 * i[-1] > length, -imaginary, imaginary))

    return n.tensor((*x.dims[:-1], length), element)


def _fft_loops(n: Loops, x: Tensor, lengths: Tensor, *, kind: str) -> Tensor:
    sizes, dtype = n.checked_sizes(n.items(lengths)), _result_dtype(x.dtype, kind)
    fits = len(sizes) <= x.rank and n.every(size > 0 for size in sizes)
    n.check(fits, "shape", "cannot transform {} with the lengths {}", x.dims, sizes)
    x, axes = n.astype(x, _WORKING), list(enumerate(sizes, x.rank - len(sizes)))
    for axis, size in axes if kind == "irfft" else reversed(axes):
        is_last = axis == x.rank - 1
        x = _mirrored(n, x, size) if is_last and kind == "irfft" else _fitted(n, x, axis, size)
        x = _transform(n, x, axis, 1 if kind[0] == "i" else -1)
        x = n.along(x, axis, size // 2 + 1, lambda k: k) if is_last and kind == "rfft" else x
    if kind[0] == "i":
        scale = n.let(1 / n.cast(n.count_of(sizes), float))
        x = n.map(lambda z: n.pair(*(part * scale for part in n.parts(z))), x)
    return n.astype(x, dtype)


OPS = [runtime_op("fft", "x lengths", "kind out", _fft_type, shape_operands=[1], loops=_fft_loops)]
