"""Measures how far apart two results of a model are."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from ..array.tensor_array import TensorArray
from ..graph.types import is_float
from .original import Mismatch

# Relative. Each leaves room for the rounding errors that a deep model adds up in that dtype.
_TOLERANCE = {"float16": 1e-2, "bfloat16": 4e-2, "float64": 1e-7, "complex128": 1e-7}
_DEFAULT_TOLERANCE = 1e-4
_MASK_FILL = 5e3  # From here on a value may be a mask's fill, which says nothing of the others.


class Difference(NamedTuple):
    """`excess` is the largest error, in units of what one rounding of the result allows."""

    excess: float = 0.0
    absolute: float = 0.0
    text: str = ""
    is_structural: bool = False  # Of a dtype, a shape or a length.
    unequal: float = 0.0  # The share of the elements that differ, if they are exact.


def is_inexact(dtype: np.dtype) -> bool:
    return is_float(dtype) or dtype.kind == "c"


def widened(x: Any) -> np.ndarray:
    return np.asarray(x, np.complex128 if np.iscomplexobj(x) else np.float64)


def allowed_errors(expected: np.ndarray) -> np.ndarray:
    """Return how far off each element may be by rounding alone, at the tensor's own scale."""
    if not is_inexact(expected.dtype):
        return np.zeros(expected.shape)
    sizes = np.abs(widened(expected))
    sizes = np.where(np.isfinite(sizes), sizes, 0)
    scale = sizes.max(initial=0, where=sizes < _MASK_FILL)
    tolerance = _TOLERANCE.get(expected.dtype.name, _DEFAULT_TOLERANCE)
    # Some frameworks flush subnormal numbers to zero.
    least = np.finfo(expected.dtype if expected.dtype.kind in "fc" else np.float32).tiny
    return np.maximum(sizes, scale) * tolerance + float(least)


def difference(expected: Any, actual: Any, unit: Any = None) -> Difference:
    """Compare a tensor or an array of them. A Python number in `expected` has no dtype.

    Errors are weighed by the scale of `unit`, if that has the same form, or else of `expected`.
    """
    if isinstance(actual, TensorArray | list):
        items, units = _elements(expected), _elements(unit)
        if len(items) != len(actual):
            return _of_form(f"has {len(actual)} elements, but the source's has {len(items)}")
        units = units if len(units) == len(items) else items
        return max(map(difference, items, actual, units), default=Difference())
    if isinstance(expected, list) and not expected and not np.size(actual):
        return Difference()
    is_typed = isinstance(expected, np.ndarray | np.generic)
    expected, actual = np.asarray(expected), np.asarray(actual)
    if expected.shape != actual.shape:
        shapes = list(actual.shape), list(expected.shape)
        return _of_form("has the shape {}, but the source's has {}".format(*shapes))
    if is_typed and expected.dtype != actual.dtype and actual.dtype.kind not in "OSU":
        return _of_form(f"is {actual.dtype}, but the source's is {expected.dtype}")
    if not actual.size:
        return Difference()
    with np.errstate(all="ignore"):
        if is_inexact(actual.dtype):
            theirs, ours = widened(expected), widened(actual)
            # Whether an overflow ends as an infinity or as NaN depends on the order of a sum.
            lost = ~np.isfinite(theirs) & ~np.isfinite(ours) & (np.isnan(theirs) | np.isnan(ours))
            errors = np.where((theirs == ours) | lost, 0, np.abs(theirs - ours))
            errors = np.where(np.isnan(errors), np.inf, errors)
            unit = expected if unit is None or np.shape(unit) != actual.shape else np.asarray(unit)
            excess = errors / allowed_errors(unit.astype(actual.dtype))
        else:
            errors = excess = np.where(expected != actual, np.inf, 0)
    place = np.unravel_index(excess.argmax(), actual.shape)
    at = f" at {list(map(int, place))}" if place else ""
    text = f"is {actual[place]!s}{at}, but the source's is {expected[place]!s}"
    unequal = 0.0 if is_inexact(actual.dtype) else float(np.mean(errors > 0))
    return Difference(float(excess[place]), float(errors.max()), text, unequal=unequal)


def _elements(x: Any) -> list[Any]:
    """An optional value is an array of none or one."""
    return list(x) if isinstance(x, TensorArray | list) else [] if x is None else [x]


def _of_form(text: str) -> Difference:
    return Difference(np.inf, np.inf, text, is_structural=True, unequal=1.0)


def largest_difference(expected: Mapping[str, Any], actual: Mapping[str, Any]) -> float:
    """Return the largest absolute difference, or raise if it is more than one rounding."""
    found = {name: difference(expected[name], actual[name]) for name in actual}
    for name, own in found.items():
        if own.excess > 1:
            raise Mismatch(f"check failed: output {name!r} {own.text}")
    return max((own.absolute for own in found.values()), default=0.0)
