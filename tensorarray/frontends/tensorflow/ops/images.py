"""Resizing, cropping and non-maximum suppression."""

from __future__ import annotations

from ....graph.ir import Value
from ....graph.types import FLOAT32, INT32
from ..call import Call, OpTable

op = OpTable()


def _grid(c: Call) -> str:
    if c["align_corners"]:
        return "align_corners"
    return "half_pixel" if c["half_pixel_centers"] else "asymmetric"


@op("ResizeBilinear")
def _resize_linear(c: Call, x: Value, size: Value) -> Value:
    x = c.cast(c.ranked(x, 4), FLOAT32)
    return c("resample", x, c.items(size, 2), method="linear", grid=_grid(c))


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
    kept, scores = c("suppress_boxes", boxes, scores, limit, *settings)
    results, count = [c.cast(kept, INT32), scores], c.b.dim(kept, 0)
    if c.node.get("pad_to_max_output_size"):
        spare = [c("sub", c.cast(limit), count)]
        padded = (c("pad", x, [0], spare, c.like(x, 0), mode="constant") for x in results)
        results = [c("ensure_shape", x, [limit]) for x in padded]
    return [*results[: 2 if c.node.op.endswith("V5") else 1], c.cast(count, INT32)]
