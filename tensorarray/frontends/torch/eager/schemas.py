"""Matches a Python call of a PyTorch function with one of aten's schemas."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
import torch

from ...python.stand_ins import Partial, Run, Scalar, Tensorial

_ALIASES = {"input": "self", "axis": "dim", "keepdims": "keepdim", "a": "self", "x": "self"}
_SETTINGS = {
    **{"ScalarTypeType": torch.dtype, "LayoutType": torch.layout, "StringType": str},
    **{"MemoryFormatType": torch.memory_format, "DeviceObjType": torch.device | str},
    "GeneratorType": torch.Generator,
}
_NUMBERS = {
    **{"IntType": "i", "SymIntType": "i", "FloatType": "bif", "NumberType": "bifc"},
    **{"BoolType": "b", "SymBoolType": "b"},
}


@cache
def overloads(name: str) -> list[Any]:
    """Return the schemas that Python can call. The others are TorchScript's, for its own types."""
    schemas = torch._C._jit_get_schemas_for_operator(f"aten::{name}")
    is_kernel = torch._C._dispatch_has_kernel
    return [x for x in schemas if is_kernel(f"{x.name}.{x.overload_name}".rstrip("."))]


def matched(name: str, args: Sequence[Any], kwargs: dict[str, Any]) -> tuple[Any, list[Any]] | None:
    """Return a schema and a value for each of its arguments. An exact match goes first."""
    kwargs = {
        k: x for k, x in kwargs.items() if k != "requires_grad" and not (k == "out" and x is None)
    }
    for is_exact in (True, False):
        for schema in overloads(name):
            if (values := _bound(schema, list(args), kwargs, is_exact)) is not None:
                return schema, values
    return None


def _bound(
    schema: Any, args: list[Any], kwargs: dict[str, Any], is_exact: bool
) -> list[Any] | None:
    own = schema.arguments
    names = [x.name for x in own]
    positional = [x for x in own if not x.kwarg_only]
    last = len(positional) - 1
    if positional and _is_sizes(positional[-1].real_type) and last <= 1 and len(args) > last:
        if not isinstance(args[last], tuple | list) and (args[last + 1 :] or not positional[-1].N):
            args = [*args[:last], args[last:]]  # As in `x.view(2, 3)`.
    given = dict(zip((x.name for x in positional), args))
    for key, value in kwargs.items():
        key = key if key in names else _ALIASES.get(key, key)
        if key in given or key not in names:
            return None
        given[key] = value
    if len(args) > len(positional):
        return None
    values = []
    for argument in own:
        value = given.get(argument.name, argument.default_value)
        if argument.name not in given:
            if not argument.has_default_value() and argument.real_type.kind() != "OptionalType":
                return None
        elif argument.N and _kind(value) == "i" and _is_sizes(argument.real_type):
            value = [value] * argument.N
        elif not _fits(argument.real_type, value, is_exact):
            return None
        values.append(value)
    return values


def _is_sizes(type_: Any) -> bool:
    type_ = type_.getElementType() if type_.kind() == "OptionalType" else type_
    return type_.kind() == "ListType" and _NUMBERS.get(type_.getElementType().kind()) == "i"


def _kind(value: Any) -> str:
    """Return NumPy's letter for a number, or else one that is none of them."""
    if isinstance(value, Scalar):
        return value.value.dtype.kind
    is_number = isinstance(value, bool | int | float | complex | np.number | np.bool_)
    return np.asarray(value).dtype.kind.replace("u", "i") if is_number else "-"


def _fits(type_: Any, value: Any, is_exact: bool) -> bool:
    kind = type_.kind()
    if isinstance(value, Partial):
        value = value.contents
    if kind == "OptionalType":
        return value is None or _fits(type_.getElementType(), value, is_exact)
    if kind == "ListType":
        inner = type_.getElementType()
        return isinstance(value, tuple | list) and all(
            isinstance(x, Run) or _fits(inner, x, is_exact) for x in value
        )
    if kind == "TensorType":
        return isinstance(value, Tensorial) or (not is_exact and _kind(value) != "-")
    if kind in _NUMBERS and isinstance(value, Tensorial):
        is_whole = value.value.dtype.kind in "iub" or "f" in _NUMBERS[kind]
        return not is_exact and not value.ndim and is_whole
    if kind in _NUMBERS:
        return _kind(value) in _NUMBERS[kind] or (not is_exact and _kind(value) in "bi")
    if kind == "ScalarTypeType" and any(value is x for x in (bool, int, float)):
        return True
    return isinstance(value, _SETTINGS.get(kind, ()))
