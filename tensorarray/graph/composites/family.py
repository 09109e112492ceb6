"""How a composite is declared."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar

import numpy as np

from ...base.dtypes import FLOAT32, is_half
from ..emitter import Emitter
from ..ir import Op, Value
from ..types import is_float

F = TypeVar("F", bound=Callable[..., Any])


class Family(list[Op]):
    """Decorate `expansion(b, *operands, **attributes)` with it, to define the op of that name.

    An operand may be None or left out, where the expansion has a default for it, and a plain
    number counts as a float. The expansion gets all its float operands in the first one's dtype,
    or in float32 if that has 16 bits, as the frameworks compute. Its float results are rounded to
    the first operand's dtype once, at the end.
    """

    def __call__(self, expansion: F) -> F:
        self.as_given(_in_full_precision(expansion))
        return expansion

    def as_given(self, expansion: F) -> F:
        """Define a composite that chooses its own dtypes."""
        _, *parameters = inspect.signature(expansion).parameters.values()
        operands = " ".join(p.name for p in parameters if p.kind is p.POSITIONAL_OR_KEYWORD)
        self.append(Op(expansion.__name__, operands, expand=expansion))
        return expansion


def working_dtype(dtype: np.dtype) -> np.dtype:
    return FLOAT32 if is_half(dtype) else dtype


def _in_full_precision(expansion: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(expansion)
    def expand(b: Emitter, first: Value, *rest: Value | None, **attributes: Any) -> Any:
        def converted(x: Value | None, dtype: np.dtype) -> Value | None:
            return b("cast", x, dtype=dtype) if x and is_float(x.dtype) else x

        operands = (converted(x, working_dtype(first.dtype)) for x in (first, *rest))
        results = expansion(b, *operands, **attributes)
        if isinstance(results, tuple):
            return tuple(converted(x, first.dtype) for x in results)
        return converted(results, first.dtype)

    return expand


def times(b: Emitter, x: Value, factor: Value | None) -> Value:
    return x if factor is None else b("mul", x, factor)


def plus(b: Emitter, x: Value, term: Value | None) -> Value:
    return x if term is None else b("add", x, term)
