"""Ops on images, whose channels come last, and on boxes."""

from __future__ import annotations

from ...base.dtypes import INT64
from ..ir import Value
from ..types import TensorType
from .rules import common_dtype, full_shape, ranked, runtime_op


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


OPS = [
    runtime_op("resample", "x size", "method grid", _resize_type, shape_operands=[1]),
    runtime_op(
        "crop_and_resize", "images boxes owners size", "method fill", _crop_type, shape_operands=[3]
    ),
    runtime_op("suppress_boxes", "boxes scores limit overlap threshold sigma", "", _suppress_type),
]
