"""What the translation of an ONNX op is given."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ...base.dtypes import INT64
from ...base.errors import ModelError
from ...graph.builder import Builder
from ...graph.ir import Value
from .. import call
from .nodes import Attribute, SourceGraph, SourceNode
from .optionals import Item
from .protos import decode_dtype


class ShapeMismatch(ModelError):
    """A node would fail on operands of these shapes, if it were ever to run."""


@dataclass
class Call(call.Call):
    """A translation takes this and the node's inputs, with None for one that is left out.

    An attribute that the translation does not read makes the node unsupported, unless it has its
    default value or the table's entry `ignores` it. Only a `raw` entry gets empty optionals.
    """

    b: Builder
    node: SourceNode
    opset: int
    producer: str  # The tool that wrote the model.
    attributes: dict[str, Attribute]  # Defaults included.
    run: Callable[[SourceGraph, Sequence[Item]], list[Item]]  # Translates one of its graphs.
    inline: Callable[[Sequence[Item | None]], list[Any]]  # Translates its standard function body.
    read: set[str] = field(default_factory=set)
    is_packed: Callable[[int], bool] = lambda _: False  # Whether an input had under 8 bits.

    def __getitem__(self, name: str) -> Any:
        return self.get(name, None)

    def get(self, name: str, default: Any) -> Any:
        self.read.add(name)
        return self.attributes[name].value if name in self.attributes else default

    def dtype(self, name: str, default: np.dtype) -> np.dtype:
        return decode_dtype(self[name]) if self[name] else default

    def operand(self, given: Value | None, name: str, dtype: np.dtype = INT64) -> Any:
        """Return an input that was an attribute in older opsets, or None if it is neither."""
        return given or (None if self[name] is None else self.b.constant(self[name], dtype))

    def wants(self, position: int) -> bool:
        """Whether the node names its output at `position`."""
        return any(self.node.outputs[position : position + 1])

    def by_definition(self, *inputs: Value | None) -> list[Value]:
        """Return the outputs of the function by which the standard defines the op."""
        self.read.update(self.attributes)
        return self.inline(inputs)

    def from_front(self, index: Value, length: Value) -> Value:
        """Return indices that count from the end where negative, as ones that never do."""
        index = self.cast(index)
        if never_negative(index):
            return index
        return self("where", self("less", index, 0), self("add", index, length), index)


def never_negative(value: Value) -> bool:
    if value.constant is not None:
        return bool((value.constant >= 0).all())
    return bool(value.is_counter or value.is_size or value.made_by("argmax"))
