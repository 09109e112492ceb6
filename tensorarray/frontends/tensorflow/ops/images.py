"""Resizing, cropping and non-maximum suppression."""

from __future__ import annotations

from functools import partial
from typing import Any

from ....base.dtypes import FLOAT32, INT32
from ....graph.ir import Value
from ...table import OpTable
from ..call import Call

op = OpTable()


def _grid(c: Call) -> str:
    if c["align_corners"]:
        return "align_corners"
    return "half_pixel" if c["half_pixel_centers"] else "asymmetric"


@op("ResizeBilinear")
def _resize_linear(c: Call, x: Value, size: Value) -> Value:
    """An image that has the size already is left alone, and so keeps its infinities."""
    x, sizes = c.cast(c.ranked(x, 4), FLOAT32), list(map(c.cast, c.items(size, 2)))
    batch, *own, channels = c.dims(x)
    (result,) = c.b.branch(
        c("and", *map(partial(c, "equal"), own, sizes)),
        lambda: [x],
        lambda: [c("resample", x, sizes, method="linear", grid=_grid(c))],
    )
    return c("ensure_shape", result, [batch, *sizes, channels])


@op("ResizeNearestNeighbor")
def _resize_nearest(c: Call, x: Value, size: Value) -> Value:
    method = "floor" if _grid(c) == "asymmetric" else "round"
    return c("resample", c.ranked(x, 4), c.items(size, 2), method=method, grid=_grid(c))


@op("CropAndResize")
def _crop(c: Call, images: Value, boxes: Value, owners: Value, size: Value) -> Value:
    method = c.choice("method", {"bilinear": "linear", "nearest": "round"})
    operands = c.cast(images, FLOAT32), boxes, owners, c.items(size, 2)
    return c("crop_and_resize", *operands, method=method, fill=c["extrapolation_value"])


@op(
    "NonMaxSuppression NonMaxSuppressionV2 NonMaxSuppressionV3 NonMaxSuppressionV4 "
    "NonMaxSuppressionV5"
)
def _suppress(c: Call, boxes: Value, scores: Value, limit: Value, *given: Value) -> list[Value]:
    defaults = (c.node.get("iou_threshold", 0), -float("inf"), 0)
    settings = [*given, *(c.like(scores, value) for value in defaults[len(given) :])]
    # What a NaN does to the other boxes in TensorFlow depends on the corner that holds it.
    is_candidate = c("greater", scores, c.cast(settings[1], scores.dtype))
    is_sound = c("or", c("not", is_candidate), c.reduce("all", c("isfinite", boxes), -1))
    c("assert", is_sound, message=f"{c.b.origin!r} needs finite boxes, but one is NaN or infinite")
    kept, scores = c("suppress_boxes", boxes, scores, limit, *settings)
    results, count = [c.cast(kept, INT32), scores], c.b.dim(kept, 0)
    if c.node.get("pad_to_max_output_size"):
        spare = [c("sub", c.cast(limit), count)]
        padded = (c("pad", x, [0], spare, c.like(x, 0), mode="constant") for x in results)
        results = [c("ensure_shape", x, [limit]) for x in padded]
    return [*results[: 2 if c.node.op.endswith("V5") else 1], c.cast(count, INT32)]


@op("CombinedNonMaxSuppression")
def _suppress_by_class(
    c: Call, boxes: Value, scores: Value, per_class: Value, total: Value, *thresholds: Value
) -> list[Value]:
    """Suppress within each class of each image, and then keep each image's best."""
    boxes, scores = c.ranked(boxes, 4), c.ranked(scores, 3)
    batch, _, classes = c.dims(scores)
    limit, last = c.cast(total), c("sub", c.b.dim(boxes, 2), 1)
    if c["pad_per_class"]:
        limit = c("minimum", limit, c("mul", c.cast(per_class), classes))

    def one_class(image: Value, label: Value, found: Value) -> list[Any]:
        """`found` has a row for each box: its corners, its score, its class and a 1."""
        own = c.b.index(boxes, image, slice(None), c("minimum", label, last))
        operands = own, c.b.index(scores, image, slice(None), label), per_class, *thresholds
        kept, best = c("suppress_boxes", *operands, c.like(scores, 0))
        extra = best, c("fill", c.dims(best), c.cast(label, FLOAT32)), c.full_like(best, 1)
        rows = c("concat", c("take", own, kept, axis=0), c("stack", *extra, axis=1), axis=1)
        return [True, c("concat", found, rows, axis=0)]

    def one_image(image: Value, done: Value) -> list[Any]:
        nothing = c("fill", [0, 7], c.like(scores, 0))
        (found,) = c.b.loop(partial(one_class, image), [nothing], trips=classes)
        count = c("minimum", c.b.dim(found, 0), limit)
        _, order = c("top_k", c.b.index(found, slice(None), 4), count, axis=0, largest=True)
        spare = [c("sub", limit, count), 0]
        rows = c(
            "pad", c("take", found, order, axis=0), [0, 0], spare, c.like(found, 0), mode="constant"
        )
        return [True, c("write", done, image, c("ensure_shape", rows, [limit, 7]))]

    (done,) = c.b.loop(one_image, [c("new_array", batch, [limit, 7], dtype=FLOAT32)], trips=batch)
    table = c("stack_array", done, [limit, 7], axis=0)
    corners, best, labels, flags = (c.b.index(table, ..., part) for part in (slice(4), 4, 5, 6))
    if c["clip_boxes"]:
        corners = c.clamp(corners, 0, 1)
    return [corners, best, labels, c.cast(c.reduce("sum", flags, 1), INT32)]
