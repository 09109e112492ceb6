"""Joins PyTorch's tensors. Viewing one as an ndarray costs more than joining a small one does."""

from __future__ import annotations

import ctypes
import functools
import sys
from contextlib import suppress
from typing import Any

import numpy as np

from ...base.dtypes import as_array, as_dtype
from .joining import Marks, join_tensors

_IMPL_WORDS = 24  # A `TensorImpl` is at least this long.
_as_dtype = functools.cache(as_dtype)


def join_torch(arrays: Any, axis: int | None, stacking: bool) -> np.ndarray | None:
    """Return the join of a list of tensors of one dtype, or None for any other."""
    torch: Any = sys.modules.get("torch")
    if not (torch and type(arrays) in (list, tuple) and arrays and type(arrays[0]) is torch.Tensor):
        return None
    with suppress(RuntimeError, TypeError, IndexError, AttributeError):
        tensors, first, marks = tuple(arrays), arrays[0], _dispatch_keys(torch)
        if marks and axis is not None and not (first.is_neg() or first.is_conj()):
            joined = join_tensors(tensors, axis, stacking, _as_dtype(first.dtype), marks)
            if joined is not None:
                return joined
        # PyTorch promotes by its own rules, and lets an empty vector pass for any rank.
        if len({x.dtype for x in tensors}) == 1:
            if stacking:
                return np.ascontiguousarray(as_array(torch.stack(tensors, axis)))
            if len({x.ndim for x in tensors}) == 1:
                return np.ascontiguousarray(as_array(torch.cat(tensors, axis)))
    return None


@functools.cache
def _dispatch_keys(torch: Any) -> Marks | None:
    """Find the word that says whether a view stands for the negative or conjugate of its bytes.

    DLPack omits that, and to ask each tensor costs as much as the join.
    """

    def find(start: int, count: int, word: int) -> int:
        words = (ctypes.c_uint64 * count).from_address(start)
        return next(place for place in range(count) if words[place] == word)

    def marks_of(x: Any) -> Marks:
        keys = torch._C._dispatch_keys(x).raw_repr()
        return Marks(
            find(id(x), type(x).__basicsize__ // 8, x._cdata), find(x._cdata, _IMPL_WORDS, keys)
        )

    with suppress(AttributeError, RuntimeError, StopIteration):
        plain = torch.zeros(2, dtype=torch.complex64, device="cpu")
        found = set(map(marks_of, (plain, plain.conj(), plain.conj().imag)))
        return found.pop() if len(found) == 1 else None
    return None
