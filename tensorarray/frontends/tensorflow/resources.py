"""What TensorFlow changes in place. A handle is a key of the builder's cells."""

from __future__ import annotations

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
