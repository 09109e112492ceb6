"""Ops that the builder or the code generator treats by name, and assertions."""

from __future__ import annotations

from typing import Any

from ...base.shape import merge, same_shape
from ..ir import Op, Value
from ..types import TensorType, Type
from .rules import partial_shape


def _unsupported_type(
    *_operands: Value, kind: str, types: tuple[Type, ...], reason: str = ""
) -> tuple[Type, ...]:
    return types


def _skip_true(_b: Any, condition: Value, *, message: str) -> tuple[()] | None:
    return () if condition.made_by("constant") and condition.constant.all() else None  # type: ignore[union-attr]


def _ensured_type(x: Value, shape: Value) -> TensorType:
    return TensorType(x.dtype, merge(partial_shape(shape), x.shape))


def _skip_proven(_b: Any, x: Value, shape: Value) -> Value | None:
    wanted = partial_shape(shape)
    if shape.constant is not None:
        return x if merge(x.shape, wanted) == x.shape else None
    return x if same_shape(x.shape, wanted) else None


def _no_outputs(*_operands: Value, **_attributes: object) -> tuple[()]:
    return ()


OPS = [
    Op("constant", ""),
    # Its `contents` may be replaced, so nothing may be inferred from them.
    Op("weight", ""),
    # Stands for the `value` of another graph, which is computed whenever the weights are set.
    Op("derived", ""),
    Op("loop", "trips proceed *initial"),
    Op("if", "condition"),
    # Stands for an op with no translation, so that the rest of the model can still be inspected.
    Op("unsupported", "*operands", _unsupported_type, "", pure=False),
    Op(
        "assert",
        "condition",
        _no_outputs,
        "rt.require({condition}, {message})",
        _skip_true,
        effect=True,
    ),
    Op(
        "ensure_shape",
        "x shape",
        _ensured_type,
        "rt.ensure_shape({x}, {shape})",
        _skip_proven,
        shape_operands=[1],
        axes=lambda _, axis: [axis],
    ),
]
