"""Converted by tensorarray. `forward` takes the weights, the inputs and any state."""

import numpy as np

from tensorarray import runtime as rt


def forward(w, tokens):
    """(int64[?]) -> float32[?, 32]"""
    wide_table = rt.widen(w.table, None, None, (64, 32), 16, False)
    transposed = np.transpose(rt.take(wide_table, tokens, 1, True), (1, 0))
    wide_inner = rt.widen(w.inner, None, None, (64, 48), 16, False)
    wide_outer = rt.widen(w.outer, None, None, (48, 32), 16, False)
    return np.tanh(transposed @ wide_inner) @ wide_outer
