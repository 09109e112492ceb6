"""A node as a Python expression. Constant folding runs the same text that is emitted."""

from __future__ import annotations

import math
import warnings
from collections.abc import Sequence
from functools import lru_cache
from types import CodeType
from typing import Any

import numpy as np

from .. import runtime
from .ir import Node
from .types import STRING


def dtype_source(dtype: np.dtype) -> str:
    if dtype == STRING:
        return "object"
    return "rt.bfloat16" if dtype.name == "bfloat16" else f"np.{dtype.type.__name__}"


def literal(value: Any) -> str:
    """Return source text for an attribute. Text from a model only ever goes through `repr`."""
    if isinstance(value, np.dtype):
        return dtype_source(value)
    if isinstance(value, np.generic):
        return literal(value.item())
    if isinstance(value, tuple):
        return tuple_source([literal(item) for item in value])
    if isinstance(value, list):
        return "[" + ", ".join(map(literal, value)) + "]"
    if isinstance(value, float) and not math.isfinite(value):
        return "np.nan" if math.isnan(value) else "np.inf" if value > 0 else "(-np.inf)"
    if isinstance(value, complex):
        return f"complex({literal(value.real)}, {literal(value.imag)})"
    if value is None or isinstance(value, bool | int | float | str | bytes):
        return f"({value!r})" if repr(value).startswith("-") else repr(value)
    raise TypeError(f"an attribute cannot be a {type(value).__name__}")


def tuple_source(items: Sequence[str]) -> str:
    return f"({items[0]},)" if len(items) == 1 else f"({', '.join(items)})"


def expression(node: Node, operands: Sequence[str], source: Any = None) -> str:
    """Return the expression for `node`, given its operands' texts, each safe to embed."""
    source = source or node.op.source
    if callable(source):
        return source(node, *operands)
    names = node.op.operands.split()
    fields = {name: literal(value) for name, value in node.attributes.items()}
    fields |= dict.fromkeys(names, "None") | dict(zip(names, operands))
    if names and names[-1].startswith("*"):
        fields[names[-1][1:]] = ", ".join(operands[len(names) - 1 :])
    if node.outputs:
        fields["out"] = dtype_source(node.outputs[0].dtype)
    return source.format_map(fields)


@lru_cache(maxsize=4096)
def _compiled(text: str) -> CodeType:
    return compile(text, "<constant>", "eval")


def evaluate(node: Node) -> list[np.ndarray] | None:
    """Compute a node whose operands are all known. Return None if that fails, as it will later."""
    operands: dict[str, Any] = {}
    for position, value in enumerate(node.inputs):
        assert value.constant is not None
        contents = value.constant
        if value.made_by("dims"):
            operands[f"_{position}"] = tuple(contents.tolist())
        else:
            operands[f"_{position}"] = contents if value.dtype == STRING else contents[()]
    code = _compiled(expression(node, list(operands)))
    try:
        with warnings.catch_warnings(action="ignore"):
            result = eval(code, {"np": np, "rt": runtime, **operands})
    except (ArithmeticError, IndexError, TypeError, ValueError):
        return None
    results = [result] if len(node.outputs) == 1 else result
    return [np.asarray(item, value.dtype) for item, value in zip(results, node.outputs)]
