"""A stream's histories."""

from __future__ import annotations

import numpy as np


def recall(past: np.ndarray, piece: np.ndarray, axis: int) -> np.ndarray:
    """Return a history's steps, and then those of the new piece.

    Until the first piece tells the free dims they are 0, so a history with no elements is zeros.
    """
    if not past.size:
        shape = (*piece.shape[:axis], past.shape[axis], *piece.shape[axis + 1 :])
        past = np.zeros(shape, piece.dtype)
    return np.concatenate((past, piece), axis)
