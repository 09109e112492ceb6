"""Ops on images, whose channels come last, and on boxes."""

from __future__ import annotations

from collections.abc import Iterable

from ...base.dtypes import FLOAT32, INT64
from ...graph.ops.rules import with_dim
from ...loops import expressions as e
from ...loops.builder import Builder
from ...loops.expressions import Scalar, Size, as_term
from ...loops.nests import cheap, copy, stored
from ...loops.tensors import Tensor, in_layout
from ...loops.views import checked_axis, head, integer, integers, mapped
from ..form import Forms
from ..items import ranked
from .gathering import checked_indices

form = Forms()


def _place(position: Scalar, length: Size) -> Scalar:
    return e.minimum(e.maximum(e.cast(position, INT64), 0), length - 1)


def _neighbours(position: Scalar, length: Size) -> tuple[Size, Size, Scalar]:
    """Return the places below and above a position, and the share of the one above."""
    low, high = e.apply("floor", position), e.apply("ceil", position)
    return _place(low, length), _place(high, length), position - low


def _resample_axis(n: Builder, x: Tensor, axis: int, new: Size, method: str, grid: str) -> Tensor:
    old, corner = x.dims[axis], int(grid == "align_corners")
    n.check((old > 0) & (new > 0), "shape", "cannot resize an axis of {} to {}", old, new)
    scale = n.let(
        e.apply("div", *(e.cast(k, FLOAT32) for k in (old - corner, e.maximum(new - corner, 1))))
    )
    shift, x = 0.5 * (grid == "half_pixel"), cheap(n, x)

    def element(*i: Size) -> Scalar:
        position = as_term((e.cast(i[axis], FLOAT32) + shift) * scale - shift)
        if method != "linear":
            nearest = e.apply("floor", position + 0.5 * (method == "round"))
            return x[with_dim(i, axis, _place(nearest, old))]
        *places, share = _neighbours(position, old)
        low, high = (x[with_dim(i, axis, at)] for at in places)
        return low + (high - low) * e.cast(share, x.dtype)

    return in_layout(n.tensor(with_dim(x.dims, axis, new), element), x.order)


@form("resample")
def _resample(n: Builder, x: Tensor, size: Tensor, *, method: str, grid: str) -> Tensor:
    for axis, new in enumerate(n.checked_sizes(integers(n, size)), 1):
        x = _resample_axis(n, x, checked_axis(n, x.rank, axis), new, method, grid)
    return x


@form("crop_and_resize")
def _crop_and_resize(
    n: Builder,
    images: Tensor,
    boxes: Tensor,
    owners: Tensor,
    size: Tensor,
    *,
    method: str,
    fill: float,
) -> Tensor:
    images, boxes = stored(n, ranked(n, images, 4)), cheap(n, ranked(n, boxes, 2))
    counts = n.checked_sizes(integers(n, size))
    n.check_dims((*owners.dims, 4, 2), (*boxes.dims, len(counts)))
    owners = checked_indices(n, owners, images.dims[0], False)
    result = n.new(images.dtype, (boxes.dims[0], *counts, images.dims[3]))

    def sample(box: Size, axis: int, k: Size) -> tuple[Scalar, ...]:
        length, start, stop = images.dims[axis + 1], boxes[box, axis], boxes[box, axis + 2]
        last, gaps = (e.cast(x, boxes.dtype) for x in (length - 1, e.maximum(counts[axis] - 1, 1)))
        spread = start * last + e.cast(k, boxes.dtype) * ((stop - start) * last / gaps)
        at = n.let(e.where(counts[axis] > 1, spread, 0.5 * (start + stop) * last))
        nearest = at if method == "linear" else e.apply("floor", at + 0.5)
        return (at >= 0) & (at <= last), *map(n.let, _neighbours(nearest, length))

    with n.nest(8 * result.count), n.grid(result.dims[:3]) as (box, y, x):
        (is_in_rows, *rows, down), (is_in_columns, *columns, across) = (
            sample(box, 0, y),
            sample(box, 1, x),
        )
        with n.range(result.dims[3]) as channel:
            corners = [[images[owners[box], r, c, channel] for c in columns] for r in rows]
            upper, lower = (left + (right - left) * across for left, right in corners)
            item = upper + (lower - upper) * down if method == "linear" else corners[0][0]
            item = e.guarded(is_in_rows & is_in_columns, item, fill)
            n.store(result[box, y, x, channel], item)
    return result


def _overlap(boxes: Tensor, first: Size, second: Size) -> Scalar:
    """Return the area that two boxes share, over that of their union."""
    (low, high), (other_low, other_high) = (
        [
            [choose(boxes[box, k], boxes[box, k + 2]) for k in (0, 1)]
            for choose in (e.minimum, e.maximum)
        ]
        for box in (first, second)
    )

    def area(starts: Iterable[Scalar], stops: Iterable[Scalar]) -> Scalar:
        height, width = (e.maximum(stop - start, 0) for start, stop in zip(starts, stops))
        return height * width

    shared = area(map(e.maximum, low, other_low), map(e.minimum, high, other_high))
    union = area(low, high) + area(other_low, other_high) - shared
    return e.apply("div", shared, e.where(shared > 0, union, 1))


@form("suppress_boxes")
def _suppress_boxes(
    n: Builder, boxes: Tensor, scores: Tensor, limit: Tensor, *levels: Tensor
) -> tuple[Tensor, Tensor]:
    scores, boxes, most = copy(n, ranked(n, scores, 1)), stored(n, boxes), integer(n, limit)
    overlap, threshold, sigma = (n.let(e.cast(ranked(n, x, 0).term, scores.dtype)) for x in levels)
    n.check_dims(boxes.dims, (scores.count, 4))
    is_left = copy(n, mapped(n, lambda score: score > threshold, scores))
    kept, found = n.new(INT64, scores.dims), n.new(INT64, [])
    with n.nest(scores.count * scores.count):
        count, best = n.variable(0), n.variable(0)
        with n.while_((best >= 0) & (count < most)):
            n.poll(20 * scores.count)
            n.set(best, -1)
            with n.range(scores.count) as k:
                n.set(
                    best,
                    e.where(
                        is_left[k] & ((best < 0) | (scores[k] > scores[e.maximum(best, 0)])),
                        k,
                        best,
                    ),
                )
            with n.when(best >= 0):
                n.store(kept[count], best)
                n.store(is_left[best], False)
                n.set(count, count + 1)
                with n.range(scores.count) as k, n.when(is_left[k]):
                    ratio = n.let(_overlap(boxes, k, best))
                    with n.when(sigma > 0):
                        n.store(
                            scores[k], scores[k] * e.routine("exp", -0.5 / sigma * ratio * ratio)
                        )
                    is_apart = e.not_(ratio > overlap)  # As is a box that holds NaN.
                    n.store(is_left[k], e.where(sigma > 0, scores[k] > threshold, is_apart))
        n.store(found[()], count)
    kept = head(n, kept, n.size(found[()]))
    return kept, n.tensor(kept.dims, lambda k: scores[kept[k]])
