"""Elementwise functions that NumPy lacks, or defines otherwise than the frameworks do."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ..base.errors import ModelError

_erf = np.frompyfunc(math.erf, 1, 1)
_erfc = np.frompyfunc(math.erfc, 1, 1)


def _one_lgamma(x: float) -> float:
    try:
        return math.lgamma(x)
    except (ValueError, OverflowError):  # At a pole, or past the largest float.
        return math.inf


_lgamma = np.frompyfunc(_one_lgamma, 1, 1)


def cast(x: Any, dtype: Any) -> Any:
    return np.asarray(x).astype(dtype)[()]


def sigmoid(x: Any) -> Any:
    if x.dtype.itemsize == 2:
        return sigmoid(x.astype(np.float32)).astype(x.dtype)
    one = x.dtype.type(1)
    return one / (one + np.exp(-x))


def softplus(x: Any) -> Any:
    return np.logaddexp(x, x.dtype.type(0))


def erf(x: Any) -> Any:
    return np.asarray(_erf(x), np.float64).astype(x.dtype)[()]


def erfc(x: Any) -> Any:
    return np.asarray(_erfc(x), np.float64).astype(x.dtype)[()]


def _require_divisor(y: Any) -> None:
    if np.asarray(y).dtype.kind in "iu" and not np.all(y):
        raise ModelError("integer division by zero")


def floor_div(x: Any, y: Any) -> Any:
    _require_divisor(y)
    return x // y


def trunc_div(x: Any, y: Any) -> Any:
    _require_divisor(y)
    return (x - np.fmod(x, y)) // y


def mod(x: Any, y: Any) -> Any:
    _require_divisor(y)
    return x % y


def make_complex(real: Any, imag: Any) -> Any:
    result = np.empty(np.broadcast(real, imag).shape, np.result_type(real, imag, 1j))
    result.real, result.imag = real, imag
    return result[()]


def arange(start: Any, stop: Any, step: Any, dtype: Any) -> np.ndarray:
    if step == 0:
        raise ModelError("a range's step cannot be 0")
    if np.dtype(dtype).kind in "iu":
        return np.arange(int(start), int(stop), int(step)).astype(dtype, copy=False)
    count = max(0, math.ceil((stop - start) / step))
    return (start + np.arange(count).astype(dtype) * step).astype(dtype)


def lgamma(x: Any) -> Any:
    return np.asarray(_lgamma(x), np.float64).astype(x.dtype)[()]


def fft(x: np.ndarray, lengths: Any, kind: str, dtype: Any) -> np.ndarray:
    """Transform the last `len(lengths)` axes. `kind` is fft, ifft, rfft or irfft."""
    transform = getattr(np.fft, f"{kind}n")
    return transform(x, tuple(lengths), range(-len(lengths), 0)).astype(dtype, copy=False)


def bitcast(x: Any, dtype: Any) -> Any:
    """A narrower dtype adds a last axis, and a wider one takes it away."""
    x = np.asarray(x)
    old, new = x.dtype.itemsize, np.dtype(dtype).itemsize
    shape = x.shape[:-1] if new > old else x.shape + (old // new,) * (new < old)
    return x.ravel().view(dtype).reshape(shape)[()]
