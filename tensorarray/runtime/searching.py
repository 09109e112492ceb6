"""Finding values among others, and paths through a decoder's steps."""

from __future__ import annotations

from typing import Any

import numpy as np

from .checks import check_indices


def unique(x: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return a vector's values in order of appearance, each item's place there, and the counts."""
    _, first, places, counts = np.unique(x, True, True, True, equal_nan=False)
    order = np.argsort(first)
    return x[first[order]], np.argsort(order)[places], counts[order]


def search_sorted(rows: np.ndarray, values: np.ndarray, side: Any) -> np.ndarray:
    """Search one sorted vector for all `values`, or each row of a matrix for its own."""
    if rows.ndim == 1:
        return np.searchsorted(rows, values, side)
    found = [np.searchsorted(row, own, side) for row, own in zip(rows, values, strict=True)]
    return np.array(found, np.int64).reshape(values.shape)


def lookup(keys: np.ndarray, values: np.ndarray, wanted: Any, default: Any) -> Any:
    """Return the value of each wanted key, or `default`. `keys` is sorted."""
    wanted = np.asarray(wanted, keys.dtype)
    result = np.empty(wanted.shape + values.shape[1:], values.dtype)
    result[...] = default
    if len(keys):
        places = np.minimum(np.searchsorted(keys, wanted), len(keys) - 1)
        found = keys[places] == wanted
        result[found] = values[places[found]]
    return result[()]


def broadcast_axes(shape: Any, other: Any) -> np.ndarray:
    """Return the axes of the two shapes' broadcast on which `shape` has a 1 or nothing."""
    rank = len(np.broadcast_shapes(tuple(shape), tuple(other)))
    if tuple(shape) == tuple(other):
        return np.zeros(0, np.int64)
    return np.flatnonzero(np.array([1] * (rank - len(shape)) + list(shape)) == 1)


def trace_beams(ids: np.ndarray, parents: np.ndarray, lengths: np.ndarray, end: Any) -> np.ndarray:
    """Follow [time, batch, beam] `parents` backwards, and put `end` after each beam's first."""
    steps, batch, width = ids.shape
    result = np.full_like(ids, end)
    beams = np.broadcast_to(np.arange(width), (batch, width))
    for step in reversed(range(steps)):
        check_indices(beams, width, False)
        active = (step < lengths)[:, None]
        result[step] = np.where(active, np.take_along_axis(ids[step], beams, 1), end)
        beams = np.where(active, np.take_along_axis(parents[step], beams, 1), beams)
    return np.where(np.logical_or.accumulate(result == end), end, result).astype(ids.dtype)
