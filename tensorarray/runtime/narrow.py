"""The layout of a matrix of narrow weights, which machine code reads where it lies.

The columns are cut into panels of 16, and the last is filled out. A panel of float16 is
[depth, 16]. Other weights are packed along the depth into words of 32 bits, so a panel of them is
[words, 16]. A word holds two bfloat16s, or integer codes of 4 or 8 bits. Each block of codes along
the depth has a scale, and a code q means `(q - zero) * scale`.
"""

from __future__ import annotations

import math

import numpy as np

PANEL = 16


def shift_of(place: int, bits: int) -> int:
    """Return where a word has its code for this place along the depth.

    Neighbours lie in its two halves, so that one instruction multiplies both as 16-bit integers.
    """
    return place % 2 * 16 + place // 2 * bits


def widen(
    panels: np.ndarray,
    scales: np.ndarray | None,
    zeros: np.ndarray | None,
    shape: tuple[int, ...],
    bits: int,
    may_round: bool,
) -> np.ndarray:
    """Return the float32 weights of this shape, whose last axis is the columns.

    `scales` and `zeros` are [panels, blocks, 16]. By default a zero is the middle code. With
    `may_round`, machine code may round what it multiplies the weights by to 16 bits.
    """
    if scales is not None:
        shifts = np.array([[shift_of(k, bits)] for k in range(32 // bits)], np.int32)
        codes = (panels[:, :, None] >> shifts & 2**bits - 1).astype(np.float32)
        codes = codes.reshape(*scales.shape[:2], -1, PANEL)
        codes -= 2 ** (bits - 1) if zeros is None else zeros[:, :, None].astype(np.float32)
        codes *= scales[:, :, None].astype(np.float32)
        panels = codes.reshape(len(codes), -1, PANEL)
    elif panels.dtype == np.int32:
        pairs = np.stack([panels << 16, panels & -(2**16)], 2)
        panels = pairs.reshape(len(pairs), -1, PANEL).view(np.float32)
    rows = panels[:, : math.prod(shape[:-1])].swapaxes(0, 1).astype(np.float32, order="C")
    return rows.reshape(len(rows), -1)[:, : shape[-1]].reshape(shape)
