"""Holds a node against the standard's description of its op, in the file's opset."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any

import onnx

from ...base.dtypes import FLOAT32, INT64
from ...base.errors import DTypeError, ShapeError
from ...graph.ir import Value
from ...graph.types import TensorType, Type
from ..unsupported import Unsupported
from . import microsoft
from .nodes import Attribute, SourceNode
from .protos import DTYPES, decode_type, schema_name

_OPTIONAL = onnx.defs.OpSchema.FormalParameterOption.Optional


class Schema:
    def __init__(self, definition: Any) -> None:
        self.definition = definition
        self._attributes = definition.attributes
        self._inputs = [(p.name, set(p.types), p.option == _OPTIONAL) for p in definition.inputs]
        self.defaults = {
            name: Attribute(attribute.default_value)
            for name, attribute in self._attributes.items()
            if attribute.default_value.type
        }

    def check(self, attributes: dict[str, Attribute], types: Sequence[Type | None]) -> None:
        """Require what every translation relies on. A type is None for an input left out."""
        op, least, most = self.definition.name, self.definition.min_input, self.definition.max_input
        if not least <= len(types) <= most:
            raise ShapeError(f"{op} takes {least} to {most} inputs, but got {len(types)}")
        for position, type_ in enumerate(types):
            name, allowed, optional = self._inputs[min(position, len(self._inputs) - 1)]
            if type_ is None and not optional:
                raise ShapeError(f"{op} needs its input {name!r}, but it is left out")
            if type_ and not allowed & {schema_name(type_), f"optional({schema_name(type_)})"}:
                raise DTypeError(f"the input {name!r} of {op} cannot be {type_} in this opset")
        for name, formal in self._attributes.items():
            if formal.required and name not in attributes:
                raise ShapeError(f"{op} needs the attribute {name!r}")
            if name in attributes and attributes[name].proto.type != int(formal.type):
                raise DTypeError(f"the attribute {name!r} of {op} must be {formal.type.name}")
        for name in attributes:
            if name not in self._attributes:
                raise ShapeError(f"{op} has no attribute {name!r} in this opset")

    def output_choices(self, position: int) -> set[str]:
        """Return the types that an output may have, as `schema_name` spells them."""
        outputs = self.definition.outputs
        return set(outputs[min(position, len(outputs) - 1)].types)


@lru_cache(maxsize=4096)
def find_schema(domain: str, op: str, opset: int) -> Schema | None:
    # The second error is for a version that fits no C int.
    with suppress(onnx.defs.SchemaError, TypeError):
        return Schema(onnx.defs.get_schema(op, opset, domain))
    definition = microsoft.definition_of(domain, op)
    return Schema(definition) if definition else None


def likely_types(
    node: SourceNode, schema: Schema | None, operands: list[Value], declared: dict[str, Any]
) -> list[Type]:
    """Guess the output types of a node that has no translation."""

    def guess(position: int, name: str) -> Type:
        with suppress(KeyError, Unsupported):
            return decode_type(declared[name])
        dtypes = [*(x.dtype for x in operands[:1]), FLOAT32, INT64, *DTYPES.values()]
        types = [TensorType(dtype, None) for dtype in dtypes]
        choices = schema.output_choices(position) if schema else set()
        return next((type_ for type_ in types if schema_name(type_) in choices), types[0])

    return [guess(position, name) for position, name in enumerate(node.outputs)]
