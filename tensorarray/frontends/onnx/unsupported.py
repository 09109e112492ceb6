"""Stands in for a node that has no translation, so that the rest can still be inspected."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

from ...graph.builder import Builder
from ...graph.ir import Value
from ...graph.types import FLOAT32, INT64, TensorType, Type
from .nodes import SourceNode
from .protos import DTYPES, Unsupported, decode_type, schema_name
from .schemas import Schema


def stand_ins(
    b: Builder,
    node: SourceNode,
    schema: Schema | None,
    operands: list[Value],
    declared: dict[str, Any],
    blame: dict[str, str],
) -> list[Value]:
    def guess(position: int, name: str) -> Type:
        with suppress(KeyError, Unsupported):
            return decode_type(declared[name])
        dtypes = [*(x.dtype for x in operands[:1]), FLOAT32, INT64, *DTYPES.values()]
        types = [TensorType(dtype, None) for dtype in dtypes]
        choices = schema.output_choices(position) if schema else set()
        return next((type_ for type_ in types if schema_name(type_) in choices), types[0])

    types = tuple(guess(position, name) for position, name in enumerate(node.outputs))
    return list(b("unsupported", *operands, types=types, **blame))
