"""Memory that machine code reads in place."""

import numpy as np

CACHE_LINE = 64  # Bytes.


def aligned_zeros(size: int) -> np.ndarray:
    """Return this many bytes, from the start of a cache line."""
    memory = np.zeros(size + CACHE_LINE, np.uint8)
    return memory[-memory.ctypes.data % CACHE_LINE :][:size]
