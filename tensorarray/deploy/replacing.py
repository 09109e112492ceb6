"""Checks the weights that a user assigns to a model."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..base.errors import ModelError
from .ports import accept, unknown_name
from .program import Port, Program
from .weights_file import bytes_of


def weight_keys(program: Program) -> dict[str, str]:
    """Return the key in `program.weights` of each source name."""
    if program.replaceable is None:
        raise ModelError(
            "this model's weights are compiled into it. To read or assign them, convert its "
            "source with replaceable=True (--replaceable)."
        )
    return program.replaceable


def accepted_weights(program: Program, given: Any) -> dict[str, np.ndarray]:
    """Return arrays in C order, by their keys. They may be the caller's own."""
    keys = weight_keys(program)
    if not isinstance(given, Mapping):
        raise ModelError(
            f"the weights must be a dict from name to array, but got {type(given).__name__}"
        )
    arrays, names = dict[str, np.ndarray](), dict[str, str]()
    for name, value in given.items():
        if name not in keys:
            raise unknown_name("replaceable weight", name, keys)
        array = _accepted(name, value, program.weights[key := keys[name]])
        if key in arrays and not np.array_equal(bytes_of(array), bytes_of(arrays[key])):
            raise ModelError(
                f"{names[key]!r} and {name!r} are one tied weight, but they were given different "
                "values. Give the same to both, or leave one out."
            )
        arrays[key], names[key] = array, name
    return arrays


def _accepted(name: str, value: Any, old: np.ndarray) -> np.ndarray:
    """Only Python's own numbers, which have no dtype, are cast."""
    wanted = f"the weight {name!r} must be {old.dtype.name}{list(old.shape)}"
    try:
        if hasattr(value, "dtype"):
            array = np.asarray(value.detach() if hasattr(value, "detach") else value, order="C")
        else:
            array = np.asarray(accept(Port(name, old.dtype.name, None), value), order="C")
    except (TypeError, ValueError, RuntimeError, ModelError) as error:
        raise ModelError(f"{wanted}, but this {type(value).__name__} is not: {error}") from None
    if (array.dtype, array.shape) != (old.dtype, old.shape):
        advice = "Cast it with `astype`." if array.shape == old.shape else "It keeps its shape."
        raise ModelError(f"{wanted}, but it is {array.dtype}{list(array.shape)}. {advice}")
    return array
