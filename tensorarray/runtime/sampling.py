"""Random numbers. They follow a source's distribution, never its stream."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..base.errors import ModelError
from ..base.generator import next_generator, reseed


def seed(number: Any) -> None:
    """Make the draws that follow depend on `number` alone."""
    reseed(int(number))


def random(shape: Any, distribution: str, dtype: Any) -> Any:
    """`distribution` is uniform, on [0, 1), normal, or truncated_normal, within 2 deviations."""
    generator, shape = next_generator(), tuple(shape)
    if distribution == "uniform":
        values = generator.random(shape).astype(dtype)
        return np.where(values < 1, values, np.zeros((), dtype))[()]  # Rounding may reach 1.
    values = generator.standard_normal(shape)
    while distribution == "truncated_normal" and (far := np.abs(values) > 2).any():
        values[far] = generator.standard_normal(int(far.sum()))
    return values.astype(dtype)[()]


def random_integers(shape: Any, low: Any, high: Any, dtype: Any) -> Any:
    if low >= high:
        raise ModelError(f"there is no integer from {low} up to {high} to draw")
    return next_generator().integers(low, high, tuple(shape), dtype)[()]
