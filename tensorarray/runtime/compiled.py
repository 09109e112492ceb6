"""What the loops in a converted folder of format 1 call. They run as plain Python, so slowly."""

from __future__ import annotations

import re
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy import absolute, ceil, empty, exp, floor, maximum, minimum, rint, sqrt, tanh, trunc
from numpy import reshape as reshaped

from . import reductions
from .arithmetic import cast
from .sampling import random

__all__ = [
    "absolute",
    "cast",
    "ceil",
    "empty",
    "exp",
    "floor",
    "lanes",
    "locate",
    "matmul",
    "maximum",
    "minimum",
    "pack",
    "reduce",
    "region",
    "reshaped",
    "rint",
    "scan",
    "sigmoid",
    "span",
    "sqrt",
    "tanh",
    "top_k",
    "trunc",
    "uniform",
    "where",
]


def region(function: Callable[..., Any]) -> Callable[..., Any]:
    """Give scalar arguments and results the dtypes that `function`'s annotations name."""
    message = "this model was converted to format 1, whose loops run slowly. Convert it again."
    warnings.warn(message, RuntimeWarning, stacklevel=2)
    *parameters, results = function.__annotations__.values()
    results = re.findall(r"array<.*?>|\w+(?:\[.*?\])?", results)

    def typed(values: Any, types: list[str]) -> list[Any]:
        return [np.dtype(t).type(x) if t.isalnum() else x for x, t in zip(values, types)]

    def run(*arguments: Any) -> Any:
        with np.errstate(all="ignore"):
            given = function(*typed(arguments, parameters))
        return typed([given], results)[0] if len(results) == 1 else typed(given or (), results)

    return run


def lanes(length: int) -> list[np.ndarray]:
    """One step over all positions, which do not depend on each other."""
    return [np.arange(length)] if length > 0 else []


def span(length: int, start: int, stop: int, step: int) -> tuple[int, int]:
    positions = range(length)[start:stop:step]
    return positions.start, len(positions)


def where(condition: Any, x: Any, y: Any) -> Any:
    return np.where(condition, x, y)[()]


def sigmoid(x: Any) -> Any:
    return 1 / (1 + exp(-x))


def pack(y: np.ndarray) -> np.ndarray:
    return y.reshape(*y.shape[:-2], y.shape[-2] * y.shape[-1])


def matmul(out: np.ndarray, x: np.ndarray, packed: np.ndarray, _step: int = 0) -> None:
    out[...] = x @ packed.reshape(x.shape[-1], out.shape[-1])


def reduce(out: np.ndarray, x: np.ndarray, kind: str, start: int, stop: int) -> None:
    result = getattr(reductions, f"reduce_{kind}")(x, tuple(range(start, stop)), False)
    out[...] = reshaped(result, out.shape)


def locate(out: np.ndarray, x: np.ndarray, kind: str, axis: int) -> None:
    out[...] = reshaped(getattr(np, f"arg{kind}")(x, axis), out.shape)


def scan(out: np.ndarray, x: np.ndarray, kind: str, axis: int, *exclusive_reverse: bool) -> None:
    out[...] = getattr(reductions, f"cum{kind}")(x, axis, *exclusive_reverse)


def top_k(out: np.ndarray, x: np.ndarray, kind: str, positions: np.ndarray) -> None:
    out[...], positions[...] = reductions.top_k(x, out.shape[-1], -1, kind == "max")


def uniform(out: np.ndarray) -> None:
    out[...] = random(out.shape, "uniform", out.dtype)
