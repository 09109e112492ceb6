"""Ops on images, whose channels come last, and on boxes."""

from __future__ import annotations

from typing import Any

from ..ir import Value
from ..types import FLOAT32, INT64, TensorType
from .gathering import checked_indices
from .rules import Loops, Tensor, common_dtype, full_shape, ranked, runtime_op, with_dim


def _resize_type(x: Value, size: Value, **_: str) -> TensorType:
    dims = full_shape(size)
    if x.shape is None or dims is None:
        return TensorType(common_dtype(x), x.shape and (None,) * len(x.shape))
    return TensorType(common_dtype(x), (*x.shape[:1], *dims, *x.shape[len(dims) + 1 :]))


def _crop_type(images: Value, boxes: Value, owners: Value, size: Value, **_: object) -> TensorType:
    shape = (ranked(boxes, 2)[0], *(full_shape(size) or (None, None)), ranked(images, 4)[3])
    return TensorType(common_dtype(images, boxes), shape)


def _suppress_type(boxes: Value, scores: Value, *_limits: Value) -> tuple[TensorType, TensorType]:
    return TensorType(INT64, (None,)), TensorType(common_dtype(boxes, scores), (None,))


def _place(n: Loops, position: Any, length: Any) -> Any:
    return n.minimum(n.maximum(n.cast(position, INT64), 0), length - 1)


def _neighbours(n: Loops, position: Any, length: Any) -> tuple[Any, Any, Any]:
    """Return the places below and above a position, and the share of the one above."""
    low, high = n.apply("floor", position), n.apply("ceil", position)
    return _place(n, low, length), _place(n, high, length), position - low


def _resample_axis(n: Loops, x: Tensor, axis: int, new: Any, method: str, grid: str) -> Tensor:
    old, corner = x.dims[axis], int(grid == "align_corners")
    n.check((old > 0) & (new > 0), "shape", "cannot resize an axis of {} to {}", old, new)
    scale = n.let(n.cast(old - corner, FLOAT32) / n.cast(n.maximum(new - corner, 1), FLOAT32))
    shift, x = 0.5 * (grid == "half_pixel"), n.cheap(x)

    def element(*i: Any) -> Any:
        position = (n.cast(i[axis], FLOAT32) + shift) * scale - shift
        if method != "linear":
            nearest = n.apply("floor", position + 0.5 * (method == "round"))
            return x[with_dim(i, axis, _place(n, nearest, old))]
        *places, share = _neighbours(n, position, old)
        low, high = (x[with_dim(i, axis, at)] for at in places)
        return low + (high - low) * n.cast(share, x.dtype)

    result = n.tensor(with_dim(x.dims, axis, new), element)
    result.order = x.order
    return result


def _resample_loops(n: Loops, x: Tensor, size: Tensor, *, method: str, grid: str) -> Tensor:
    for axis, new in enumerate(n.checked_sizes(n.items(size)), 1):
        x = _resample_axis(n, x, n.axis(x, axis), new, method, grid)
    return x


def _crop_loops(
    n: Loops,
    images: Tensor,
    boxes: Tensor,
    owners: Tensor,
    size: Tensor,
    *,
    method: str,
    fill: float,
) -> Tensor:
    images, boxes = n.stored(n.ranked(images, 4)), n.cheap(n.ranked(boxes, 2))
    counts = n.checked_sizes(n.items(size))
    n.check_dims((*owners.dims, 4, 2), (*boxes.dims, len(counts)))
    owners = checked_indices(n, owners, images.dims[0], False)
    result = n.new(images.dtype, (boxes.dims[0], *counts, images.dims[3]))

    def sample(box: Any, axis: int, k: Any) -> tuple[Any, ...]:
        length, start, stop = images.dims[axis + 1], boxes[box, axis], boxes[box, axis + 2]
        last, gaps = (n.cast(x, boxes.dtype) for x in (length - 1, n.maximum(counts[axis] - 1, 1)))
        spread = start * last + n.cast(k, boxes.dtype) * ((stop - start) * last / gaps)
        at = n.let(n.where(counts[axis] > 1, spread, 0.5 * (start + stop) * last))
        nearest = at if method == "linear" else n.apply("floor", at + 0.5)
        return (at >= 0) & (at <= last), *map(n.let, _neighbours(n, nearest, length))

    with n.nest(8 * result.count), n.grid(result.dims[:3]) as (box, y, x):
        (is_in_rows, *rows, down), (is_in_columns, *columns, across) = (
            sample(box, 0, y),
            sample(box, 1, x),
        )
        with n.range(result.dims[3]) as channel:
            corners = [[images[owners[box], r, c, channel] for c in columns] for r in rows]
            upper, lower = (left + (right - left) * across for left, right in corners)
            item = upper + (lower - upper) * down if method == "linear" else corners[0][0]
            item = n.guarded(is_in_rows & is_in_columns, item, fill)
            n.store(result[box, y, x, channel], item)
    return result


def _overlap(n: Loops, boxes: Tensor, first: Any, second: Any) -> Any:
    """Return the area that two boxes share, over that of their union."""
    (low, high), (other_low, other_high) = (
        [
            [pick(boxes[box, k], boxes[box, k + 2]) for k in (0, 1)]
            for pick in (n.minimum, n.maximum)
        ]
        for box in (first, second)
    )

    def area(starts: Any, stops: Any) -> Any:
        height, width = (n.maximum(stop - start, 0) for start, stop in zip(starts, stops))
        return height * width

    shared = area(map(n.maximum, low, other_low), map(n.minimum, high, other_high))
    return shared / n.where(shared > 0, area(low, high) + area(other_low, other_high) - shared, 1)


def _suppress_loops(n: Loops, boxes: Tensor, scores: Tensor, limit: Tensor, *levels: Tensor) -> Any:
    scores, boxes, most = n.copy(n.ranked(scores, 1)), n.stored(boxes), n.integer(limit)
    overlap, threshold, sigma = (n.let(n.cast(n.ranked(x, 0).term, scores.dtype)) for x in levels)
    n.check_dims(boxes.dims, (scores.count, 4))
    is_left = n.copy(n.map(lambda score: score > threshold, scores))
    kept, found = n.new(INT64, scores.dims), n.new(INT64, [])
    with n.nest(scores.count * scores.count):
        count, best = n.variable(0), n.variable(0)
        with n.while_((best >= 0) & (count < most)):
            n.poll(20 * scores.count)
            n.set(best, -1)
            with n.range(scores.count) as k:
                n.set(
                    best,
                    n.where(
                        is_left[k] & ((best < 0) | (scores[k] > scores[n.maximum(best, 0)])),
                        k,
                        best,
                    ),
                )
            with n.when(best >= 0):
                n.store(kept[count], best)
                n.store(is_left[best], False)
                n.set(count, count + 1)
                with n.range(scores.count) as k, n.when(is_left[k]):
                    ratio = n.let(_overlap(n, boxes, k, best))
                    with n.when(sigma > 0):
                        n.store(
                            scores[k], scores[k] * n.routine("exp", -0.5 / sigma * ratio * ratio)
                        )
                    is_apart = n.not_(ratio > overlap)  # As is a box that holds NaN.
                    n.store(is_left[k], n.where(sigma > 0, scores[k] > threshold, is_apart))
        n.store(found[()], count)
    kept = n.first(kept, n.size(found[()]))
    return kept, n.tensor(kept.dims, lambda k: scores[kept[k]])


OPS = [
    runtime_op(
        "resample", "x size", "method grid", _resize_type, shape_operands=[1], loops=_resample_loops
    ),
    runtime_op(
        "crop_and_resize",
        "images boxes owners size",
        "method fill",
        _crop_type,
        shape_operands=[3],
        loops=_crop_loops,
    ),
    runtime_op(
        "suppress_boxes",
        "boxes scores limit overlap threshold sigma",
        "",
        _suppress_type,
        loops=_suppress_loops,
    ),
]
