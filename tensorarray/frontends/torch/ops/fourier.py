"""Fourier transforms, whole and by windows."""

from __future__ import annotations

from functools import partial, reduce
from typing import Any

import numpy as np

from ....base.errors import ShapeError
from ....graph.ir import Value
from ...imperative.values import known
from ...table import OpTable
from ...unsupported import Unsupported
from ..call import Call
from .layout import pad, windows_of

op = OpTable()


@op("fft_fft fft_ifft fft_rfft fft_irfft")
def fft(c: Call, x: Value, /, n: Any = None, dim: Any = -1, norm: Any = None) -> Value:
    kind, axis, last = c.node.kind.removeprefix("aten::fft_"), c.axis_of(x, dim), c.rank(x) - 1
    swap = tuple({axis: last, last: axis}.get(i, i) for i in range(last + 1))
    size = c.b.dim(x, axis)
    own = c("mul", c("sub", size, 1), 2) if kind == "irfft" else size
    (x,) = c.alike(x, floats=True)
    x = x if kind == "rfft" else c.value(x, np.result_type(x.dtype, 1j))
    length = own if n is None else c.as_int(n)
    result = c("fft", c("transpose", x, axes=swap), [length], kind=kind)
    if norm not in (None, "backward"):
        factor = c("sqrt", c.as_float(length)) if norm == "ortho" else length
        result = c("mul" if kind.startswith("i") else "div", result, c.cast(factor, result.dtype))
    return c("transpose", result, axes=swap)


def _taper(c: Call, window: Value | None, size: int, win_length: Any, dtype: np.dtype) -> Value:
    width = known(win_length) or size
    taper = window or c.full([width], 1, dtype)
    return pad(c, taper, [(size - width) // 2, (size - width + 1) // 2])


@op("stft")
def stft(
    c: Call,
    x: Value,
    n_fft: Any,
    /,
    hop_length: Any = None,
    win_length: Any = None,
    window: Value | None = None,
    normalized: Any = False,
    onesided: Any = None,
    return_complex: Any = None,
    center: Any = False,
    pad_mode: str = "reflect",
) -> Value:
    x, size = c.ranked(x, 1, 2), known(n_fft, "n_fft")
    if x.dtype.kind == "c":
        raise Unsupported("of complex numbers")
    if known(center):
        x = c.b.index(pad(c, c.b.index(x, None), [size // 2] * 2, pad_mode), 0)
    taper = _taper(c, window, size, win_length, x.dtype)
    frames = windows_of(c, x, c.rank(x) - 1, *c.as_ints([size, hop_length or size // 4]))
    frames = c("mul", frames, c("mul", taper, size**-0.5 if known(normalized) else 1))
    if known(onesided) is False:
        result = c("fft", c.value(frames, np.result_type(x.dtype, 1j)), [size], kind="fft")
    else:
        result = c("fft", frames, [size], kind="rfft")
    result = c("transpose", result, axes=(1, 0) if x.rank == 1 else (0, 2, 1))
    return (
        result
        if known(return_complex)
        else c("stack", c("real", result), c("imag", result), axis=-1)
    )


def _overlap_add(c: Call, frames: Value, size: int, hop: int) -> Value:
    """Add up [..., count, size] frames that start `hop` apart. Zeros may follow the last."""
    parts, (*batch, count, _) = -(-size // hop), c.dims(frames)
    frames = pad(c, frames, [0, parts * hop - size])
    pieces = (c.pick(frames, len(batch) + 1, slice(k * hop, (k + 1) * hop)) for k in range(parts))
    shifted = (pad(c, x, [0, 0, k, parts - 1 - k]) for k, x in enumerate(pieces))
    length = c("mul", c("add", count, parts - 1), hop)
    return c("reshape", reduce(partial(c, "add"), shifted), [*batch, length])


@op("istft")
def istft(
    c: Call,
    x: Value,
    n_fft: Any,
    /,
    hop_length: Any = None,
    win_length: Any = None,
    window: Value | None = None,
    center: Any = True,
    normalized: Any = False,
    onesided: Any = None,
    length: Any = None,
    return_complex: Any = False,
) -> Value:
    x, size = c.ranked(x, 2, 3), known(n_fft, "n_fft")
    if x.dtype.kind != "c" or known(return_complex) or (window and window.dtype.kind == "c"):
        raise Unsupported("other than from complex numbers to real ones")
    hop, last = known(hop_length, "hop_length") or size // 4, c.rank(x) - 2
    if not 0 < hop <= size:
        raise ShapeError(f"hop_length must be from 1 to n_fft, {size}, but it is {hop}")
    *_, bins, count = c.dims(x)
    fits = c("or", c("equal", bins, size), c("equal", bins, size // 2 + 1))
    c.require(fits, "the frequencies must number n_fft // 2 + 1, or n_fft")
    x = c("transpose", x, axes=(*range(last), last + 1, last))
    frames = c("fft", c.pick(x, last + 1, slice(size // 2 + 1)), [size], kind="irfft")
    taper = _taper(c, window, size, win_length, frames.dtype)
    frames = c("mul", frames, c("mul", taper, size**0.5 if known(normalized) else 1))
    squares = c("broadcast_to", c("mul", taper, taper), [count, size])
    start, end = size // 2 * bool(known(center)), c("add", c("mul", c("sub", count, 1), hop), size)
    stop = c("sub", end, start) if length is None else c("add", c.as_int(length), start)
    kept = slice(start, c("minimum", stop, end))
    envelope = c.pick(_overlap_add(c, squares, size, hop), 0, kept)
    covers = c("greater", c("min", envelope, axes=None, keepdims=False), 1e-11)
    c.require(covers, "the windows must overlap enough to cover every sample")
    result = c("div", c.pick(_overlap_add(c, frames, size, hop), last, kept), envelope)
    return pad(c, result, [0, c("maximum", c("sub", stop, end), 0)])
