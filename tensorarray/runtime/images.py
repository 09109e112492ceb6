"""Resampling, and the choice among overlapping boxes."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..base.errors import ShapeError
from .checks import check_indices

_F = np.float32  # The frameworks place samples in single precision, which decides ties.


def _positions(old: int, new: int, grid: str) -> np.ndarray:
    steps = np.arange(new, dtype=_F)
    if grid == "align_corners":
        return steps * (_F(old - 1) / _F(max(new - 1, 1)))
    scale = _F(old) / _F(new)
    return (steps + _F(0.5)) * scale - _F(0.5) if grid == "half_pixel" else steps * scale


def _interpolate(x: np.ndarray, positions: np.ndarray, axis: int) -> np.ndarray:
    last, floor = x.shape[axis] - 1, np.floor(positions)
    low, high = (
        x.take(np.clip(side, 0, last).astype(np.intp), axis) for side in (floor, np.ceil(positions))
    )
    weights = (positions - floor).astype(x.dtype).reshape(-1, *[1] * (x.ndim - axis - 1))
    return low + (high - low) * weights


def resample(x: np.ndarray, size: Any, method: str, grid: str) -> np.ndarray:
    """Resample axes 1, 2, ... to `size`.

    `method` is linear, or floor or round for the nearest sample (a half rounds up). `grid` is
    asymmetric, half_pixel or align_corners.
    """
    for axis, new in enumerate(size, 1):
        old = x.shape[axis]
        if min(old, new) <= 0:
            raise ShapeError("cannot resize {} to {}", x.shape, tuple(size))
        positions = _positions(old, new, grid)
        if method == "linear":
            x = _interpolate(x, positions, axis)
        else:
            nearest = np.floor(positions + _F(0.5 if method == "round" else 0))
            x = x.take(np.clip(nearest, 0, old - 1).astype(np.intp), axis)
    return x


def crop_and_resize(
    images: np.ndarray, boxes: np.ndarray, owners: np.ndarray, size: Any, method: str, fill: float
) -> np.ndarray:
    """Sample a grid of `size` from each box, whose corners are fractions of its owner's size."""
    check_indices(owners, len(images), False)
    axes = []
    for axis, count in enumerate(size):
        last = images.shape[axis + 1] - 1
        start, stop = boxes[:, axis, None], boxes[:, axis + 2, None]
        step = (stop - start) * _F(last) / _F(max(count - 1, 1))
        at = start * _F(last) + np.arange(count, dtype=_F) * step
        at = at if count > 1 else _F(0.5) * (start + stop) * _F(last)
        inside = (at >= 0) & (at <= last)
        at = np.where(inside, at if method == "linear" else np.floor(at + _F(0.5)), 0)
        parts = (inside, np.floor(at).astype(np.intp), np.ceil(at).astype(np.intp), at % 1)
        axes.append([np.expand_dims(part, 2 - axis) for part in parts])
    (rows_inside, top, bottom, down), (columns_inside, left, right, across) = axes

    def along_row(row: np.ndarray) -> np.ndarray:
        first, second = (images[owners[:, None, None], row, side] for side in (left, right))
        return first + (second - first) * across[..., None] if method == "linear" else first

    upper = along_row(top)
    result = upper + (along_row(bottom) - upper) * down[..., None] if method == "linear" else upper
    return np.where((rows_inside & columns_inside)[..., None], result, _F(fill))


def suppress_boxes(
    boxes: np.ndarray, scores: np.ndarray, limit: Any, overlap: Any, threshold: Any, sigma: Any
) -> tuple[np.ndarray, np.ndarray]:
    """Non-maximum suppression: return the positions and scores of the boxes kept, best first.

    With a positive `sigma` a box that overlaps a kept one loses score instead of being dropped.
    """
    if boxes.shape != (len(scores), 4):
        raise ShapeError("{} scores do not fit boxes of shape {}", len(scores), boxes.shape)
    low, high = np.minimum(boxes[:, :2], boxes[:, 2:]), np.maximum(boxes[:, :2], boxes[:, 2:])
    areas = np.prod(high - low, 1)
    scores, kept = scores.copy(), list[int]()
    left = np.flatnonzero(scores > threshold)
    while len(left) and len(kept) < limit:
        best = left[np.argmax(scores[left])]
        kept.append(best)
        left = left[left != best]
        sides = np.minimum(high[left], high[best]) - np.maximum(low[left], low[best])
        shared = np.prod(np.maximum(sides, 0), 1)
        ratio = shared / np.where(shared > 0, areas[left] + areas[best] - shared, 1)
        if sigma > 0:
            scores[left] *= np.exp(-0.5 / sigma * ratio * ratio)
        left = left[scores[left] > threshold if sigma > 0 else ~(ratio > overlap)]
    return np.array(kept, np.int64), scores[kept]
