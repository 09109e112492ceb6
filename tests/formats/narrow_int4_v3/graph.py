"""Converted by tensorarray. `forward` takes the weights, the inputs and any state."""

import numpy as np

from tensorarray import runtime as rt


def forward(w, tokens):
    """(int64[?]) -> float32[?, 32]"""
    wide_table = rt.widen(w.table, w.table_scales, None, (64, 32), 8, True)
    transposed = np.transpose(rt.take(wide_table, tokens, 1, True), (1, 0))
    wide_inner = rt.widen(w.inner, w.inner_scales, None, (64, 48), 4, True)
    wide_outer = rt.widen(w.outer, w.outer_scales, None, (48, 32), 8, True)
    return np.tanh(transposed @ wide_inner) @ wide_outer
