"""Buffers that turn a stray read or write into a crash."""

import ctypes
import mmap

import numpy as np
from tensorarray.kernels.frames import Frame

_protect = ctypes.CDLL(None).mprotect


def guarded(rng, shape, dtype):
    """Return random bytes that start just after, or end just before, a page that faults."""
    count, page = int(np.prod(shape)) * np.dtype(dtype).itemsize, mmap.PAGESIZE
    inner = -(-count // page) * page
    memory = np.frombuffer(mmap.mmap(-1, inner + 2 * page), np.uint8)
    for start in (0, page + inner):
        assert _protect(ctypes.c_void_p(memory.ctypes.data + start), ctypes.c_size_t(page), 0) == 0
    data = memory[page : page + inner]
    data = data[inner - count :] if rng.random() < 0.7 else data[:count]
    data[:] = np.frombuffer(rng.bytes(count), np.uint8)
    return data.view(dtype).reshape(shape)


def fence(model, seed):
    """Give each buffer of a model that was made with `apart=True` guard pages, and random bytes."""
    rng, blocks = np.random.default_rng(seed), []

    @ctypes.CFUNCTYPE(*[ctypes.c_int64] * 5)
    def grow(_frame, place, count, keeps):
        slot = (ctypes.c_int64 * 2).from_address(place)
        blocks.append(guarded(rng, count, np.uint8))
        ctypes.memmove(blocks[-1].ctypes.data, slot[0], slot[1] * keeps)
        slot[:] = blocks[-1].ctypes.data, count
        return 0

    model._native.fence = grow
    set_in_frame(model, grow=ctypes.cast(grow, ctypes.c_void_p).value)


def set_in_frame(model, **fields):
    """Change the frame that the model's calls use."""
    for name, value in fields.items():
        address = model._native.idle_frame() + 8 * Frame.offsets[name]
        ctypes.c_int64.from_address(address).value = value
