"""Makes the operands of `widen`: rounds a matrix, and lays it out as `runtime.narrow` says."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..base.dtypes import FLOAT32, WEIGHT_BITS, as_dtype
from ..base.memory import aligned_zeros
from ..runtime.narrow import PANEL, shift_of
from .builder import Builder
from .ir import Value

BLOCK = 32  # Weights along the depth that share a scale.
FEWEST_WEIGHTS = 2**10  # A smaller matrix is as well off in floats.
FEWEST_CHANNELS = 48  # A narrower convolution runs along time, from weights in registers.
BLOCKS = (128, 64, 32, 16)  # That a matrix may have which is quantised already.
_CHUNK = 2**16  # Weights that are rounded at a time, so that they stay cached.
# Where a block's largest weight may land, in codes of 4 bits. Clipping it often suits the others.
_REACHES = (8.0, 7.0, 7.5, 8.5, 9.0)


class Narrow(NamedTuple):
    arrays: tuple[np.ndarray, ...]  # The panels, then any scales and zeros.
    bits: int
    may_round: bool = False

    def widened(self, b: Builder, shape: tuple[int, ...], name: str) -> Value:
        """Add the weights, as float32 of this shape."""
        names = name, f"{name}_scales", f"{name}_zeros"
        with b.outside(0):
            operands = [b.constant(x, name=own) for x, own in zip(self.arrays, names)]
            wide: Value = b(
                "widen", *operands, shape=shape, bits=self.bits, may_round=self.may_round
            )
        wide.name = wide.name or f"wide_{name}"
        return wide


def stored_bytes(depth: int, columns: int, bits: int) -> int:
    """Return the size of a rounded matrix, with its scales and what fills it out."""
    blocks = -(-depth // BLOCK)
    each = 2 * depth if bits == 16 else blocks * (BLOCK * bits // 8 + 2)
    return each * -(-columns // PANEL) * PANEL


def _in_panels(matrix: np.ndarray, rows: int | None = None) -> np.ndarray:
    (depth, columns), whole = matrix.shape, matrix.shape[1] // PANEL
    panels = np.zeros((-(-columns // PANEL), rows or depth, PANEL), matrix.dtype)
    panels[:whole, :depth] = matrix[:, : whole * PANEL].reshape(depth, whole, PANEL).swapaxes(0, 1)
    panels[whole:, :depth, : columns % PANEL] = matrix[:, whole * PANEL :]
    return panels


def _in_words(codes: np.ndarray, bits: int) -> np.ndarray:
    places = codes.reshape(len(codes), -1, 32 // bits, PANEL)
    words = np.zeros_like(places[:, :, 0], np.uint32)
    for place in range(32 // bits):
        words |= places[:, :, place].astype(np.uint32) << shift_of(place, bits)
    return words.view(np.int32)


def _joined(parts: Sequence[np.ndarray]) -> np.ndarray:
    """The result starts on a cache line, since machine code reads it in place."""
    room, first = aligned_zeros(sum(x.nbytes for x in parts)), parts[0]
    return np.concatenate(parts, out=room.view(first.dtype).reshape(-1, *first.shape[1:]))


def from_codes(
    codes: np.ndarray, scales: np.ndarray, zeros: np.ndarray | None, bits: int, may_round: bool
) -> Narrow:
    """Lay out a matrix that is quantised already.

    `codes` is uint8 [blocks * block, columns], and the others are [blocks, columns]. A block is a
    multiple of 16. Without `zeros`, the middle code means 0.
    """
    given = [scales] if zeros is None else [scales, zeros]
    return Narrow(
        (_joined([_in_words(_in_panels(codes), bits)]), *map(_in_panels, given)), bits, may_round
    )


def from_blocks(
    values: np.ndarray, scales: np.ndarray, zeros: np.ndarray, block: int, may_round: bool = False
) -> Narrow:
    """Lay out `(values - zeros) * scales` exactly, in as few bits as it takes.

    `values` is [depth, columns] of bytes, and the others have a row for each block of the depth.
    """
    low, high, zeros = int(values.min()), int(values.max()), zeros.astype(FLOAT32)
    bits = 4 if high - low < 16 else 8
    first = float(zeros[0, 0]) - 2 ** (bits - 1)  # What code 0 is, if the middle one means 0.
    is_centred = first.is_integer() and first <= low and high < first + 2**bits
    is_centred = is_centred and bool((zeros == zeros[0, 0]).all())
    first = int(first) if is_centred else max(min(low, 0), high + 1 - 2**bits)
    codes = np.zeros((len(scales) * block, values.shape[1]), np.uint8)
    codes[: len(values)] = values.view(np.uint8) - np.uint8(first % 256)
    zeros = zeros - first
    zeros = zeros.astype(np.uint8) if (np.clip(np.rint(zeros), 0, 255) == zeros).all() else zeros
    return from_codes(codes, scales, None if is_centred else zeros, bits, may_round)


def from_elements(values: np.ndarray, scales: np.ndarray, zeros: np.ndarray) -> Narrow | None:
    """As `from_blocks`, given a scale and a zero for each value. None if they form no blocks."""

    def is_even(x: np.ndarray, block: int) -> bool:
        starts = range(0, len(x), block) if x.strides[0] else ()
        return all((x[k : k + block] == x[k]).all() for k in starts)

    # A block's scale takes as much room as four weights.
    for block in sorted(BLOCKS, key=lambda size: -(-len(values) // size) * (size + 4)):
        if is_even(scales, block) and is_even(zeros, block):
            return from_blocks(values, scales[::block], zeros[::block], block)
    return None


def rounded(matrix: np.ndarray, weight_dtype: str) -> Narrow:
    """Round [depth, columns]. For an integer form it must be finite."""
    (depth, columns), bits = matrix.shape, WEIGHT_BITS[weight_dtype]
    step, parts = max(_CHUNK // (depth * PANEL), 1) * PANEL, []
    for start in range(0, columns, step):
        part = matrix[:, start : start + step]
        parts.append(_as_floats(part, weight_dtype) if bits == 16 else _as_codes(part, bits))
    return Narrow(tuple(map(_joined, zip(*parts))), bits, may_round=bits < 16)


def _as_floats(matrix: np.ndarray, name: str) -> list[np.ndarray]:
    halves = matrix.astype(as_dtype(name), copy=False)
    if name == "float16":
        return [_in_panels(halves)]
    return [_in_words(_in_panels(halves.view(np.uint16), len(halves) + len(halves) % 2), 16)]


def _as_codes(matrix: np.ndarray, bits: int) -> list[np.ndarray]:
    panels = _in_panels(matrix.astype(FLOAT32, copy=False), -(-len(matrix) // BLOCK) * BLOCK)
    blocks = panels.reshape(len(panels), -1, BLOCK, PANEL)
    # bfloat16 has float32's range, and the codes make up for its rounding.
    scales = _scales(blocks, bits).astype(as_dtype("bfloat16"))
    codes = _codes(blocks, scales.astype(FLOAT32), bits) + 2 ** (bits - 1)
    return [_in_words(codes.astype(np.uint8), bits), scales[:, :, 0]]


def _codes(blocks: np.ndarray, scales: np.ndarray, bits: int) -> np.ndarray:
    codes = blocks / np.where(scales == 0, np.float32(np.inf), scales)
    return np.clip(np.rint(codes, out=codes), -(2 ** (bits - 1)), 2 ** (bits - 1) - 1, out=codes)


def _scales(blocks: np.ndarray, bits: int) -> np.ndarray:
    """The lowest code is the furthest from 0, so the sign puts the largest weight on that side."""
    low, high = blocks.min(2, keepdims=True), blocks.max(2, keepdims=True)
    peak = -np.where(high > -low, high, low)
    if bits == 8:
        return peak / 127
    # Of a few roundings, keep that whose best scale leaves the least squared error.
    units = blocks / np.where(peak == 0, 1, peak)
    best, most = np.zeros_like(peak), np.zeros_like(peak)
    for reach in _REACHES:
        codes = _codes(units, np.array(1 / reach, FLOAT32), bits)
        along, length = (np.einsum("pbkc,pbkc->pbc", codes, x)[:, :, None] for x in (units, codes))
        scale = along / np.maximum(length, 1)
        best, most = np.where(scale * along > most, scale, best), np.maximum(scale * along, most)
    return best * peak
