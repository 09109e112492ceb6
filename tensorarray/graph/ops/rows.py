"""Ops that only the passes for machine code make, so they have no NumPy form."""

from __future__ import annotations

from typing import Any

from ..ir import Axes, Node, Op, Value
from ..types import TensorType


def _written_type(x: Value, index: Value, row: Value, *, grow: bool) -> TensorType:
    return TensorType(x.dtype, (None, *(x.shape or ())[1:]) if grow else x.shape)


def _row_product_type(whole: Value, position: Value, matrix: Value, **_: Any) -> TensorType:
    return TensorType(whole.dtype, (*(whole.shape or ())[1:-1], *(matrix.shape or ())[1:]))


def _row_product_axes(node: Node, axis: int) -> Axes | None:
    return None if axis + 1 == node.output.rank else [axis + 1]


OPS = [
    # `x` with one row replaced. With `grow` it lengthens as needed, with zeros in any gap.
    Op(
        "write_row",
        "x index row",
        _written_type,
        axes=lambda _, axis: [axis, None, axis - 1] if axis else None,
    ),
    # `whole[position] @ matrix`, in a loop that counts through the rows.
    Op("row_product", "whole position matrix", _row_product_type, axes=_row_product_axes),
]
