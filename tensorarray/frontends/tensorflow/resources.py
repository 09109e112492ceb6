"""What TensorFlow changes in place. A handle is a key of the builder's cells."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from ...graph.ir import Block, Value
from ...graph.types import TensorType


@dataclass(frozen=True)
class Variable:
    name: str
    type: TensorType = field(compare=False)
    is_reference: bool = field(default=False, compare=False)  # Ops read it without being told to.


@dataclass(frozen=True)
class Table:
    name: str
    free_keys: tuple[object, ...] = field(default=(), compare=False)  # Those of a dense table.


def dense_entries(
    keys: np.ndarray, values: np.ndarray, free_keys: Sequence[object]
) -> tuple[np.ndarray, np.ndarray]:
    """Return what a dense table holds, from its buckets. The free keys mark those not in use."""
    keys, values = keys.reshape(-1), values.reshape(-1)
    used = ~np.isin(keys, np.array(free_keys, keys.dtype))
    return keys[used], values[used]


@dataclass(eq=False)
class ArrayHandle:
    """A TensorArrayV3 or a Stack."""

    grows: bool


@dataclass(frozen=True)
class GradientHandle:
    forward: ArrayHandle
    source: str
    prefix: Value | None = field(default=None, compare=False)  # Dims before the forward ones.


Handle = Variable | Table | ArrayHandle | GradientHandle


@dataclass
class Resources:
    """The contents of variables and tables before the first call."""

    variables: dict[str, np.ndarray] = field(default_factory=dict)
    tables: dict[str, tuple[np.ndarray, np.ndarray]] = field(default_factory=dict)


@dataclass(frozen=True)
class ListDeclaration:
    """What a TensorList was created with, and the block in which those values exist."""

    block: Block
    shape: Value
    limit: Value | None
