"""How a node's arguments reach its translation.

A translation takes a `Call`, then arguments by position up to its `/`, then by name. Tensors reach
it as graph values and lists as Python lists or `Rows`, unless its entry is `raw`.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from functools import cache, wraps
from typing import Any

from ....base.dtypes import FLOAT32, is_half
from ....base.errors import TensorArrayError
from ....graph.ir import Value
from ...table import Entry
from ...unsupported import Unsupported
from ..call import Call
from ..dtypes import result_type

Translation = Callable[..., Any]

# These say where and how a tensor is stored, which changes no result.
_IGNORED = {
    *("layout", "device", "pin_memory", "memory_format", "requires_grad", "non_blocking"),
    *("cudnn_enable", "cudnn_enabled", "implicit", "sparse_grad", "generator", "out"),
}


@cache
def _parameters(translate: Translation) -> tuple[int | None, set[str]]:
    """Return how many arguments go by position (None for all), and the names of the others."""
    parameters = list(inspect.signature(translate).parameters.values())[1:]
    if any(p.kind is p.VAR_POSITIONAL for p in parameters):
        return None, set()
    named = {p.name for p in parameters if p.kind is not p.POSITIONAL_ONLY}
    return len(parameters) - len(named), named


def translated(entry: Entry, c: Call, items: Sequence[Any]) -> Any:
    count, names = _parameters(entry.translate)
    count, named = len(items) if count is None else count, {}
    for argument, item in zip(c.node.arguments[count:], items[count:]):
        if argument.name in names:
            named[argument.name] = item
        elif argument.name not in _IGNORED | entry.ignores and item not in (None, argument.default):
            raise Unsupported(f"with the argument {argument.name}")
    try:
        return entry.translate(c, *items[:count], **named)
    except TensorArrayError:
        raise
    except (TypeError, AttributeError, LookupError) as error:
        # One name covers many overloads, and this one has other types than the function takes.
        raise Unsupported("in this overload") from error


def _each(results: Any, change: Callable[[Value], Value]) -> Any:
    return tuple(map(change, results)) if isinstance(results, tuple) else change(results)


def in_full_precision(translate: Translation) -> Translation:
    """Make an op of several steps compute 16-bit floats in float32 and round once, at the end."""

    @wraps(translate)
    def widened(c: Call, /, *items: Any, **named: Any) -> Any:
        tensors = [x for x in items if isinstance(x, Value)]
        if not any(is_half(x.dtype) for x in tensors) or not is_half(
            dtype := result_type(*tensors)
        ):
            return translate(c, *items, **named)
        wide = (c.cast(x, FLOAT32) if isinstance(x, Value) else x for x in items)
        results = translate(c, *wide, **named)
        return _each(results, lambda x: c.cast(x, dtype) if x.dtype == FLOAT32 else x)

    return widened


def scalar_as_vector(translate: Translation) -> Translation:
    """Let an op along an axis take a tensor without dims, as if it had one dim of 1."""

    @wraps(translate)
    def lifted(c: Call, x: Any, /, *items: Any, **named: Any) -> Any:
        if not isinstance(x, Value) or x.rank != 0:
            return translate(c, x, *items, **named)
        return _each(translate(c, c.expand(x, 0), *items, **named), c.scalar)

    return lifted
