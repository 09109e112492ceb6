"""What an op's translation works with."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Protocol

import numpy as np

from ...base.dtypes import BOOL, FLOAT64, INT64
from ...base.errors import DTypeError
from ...base.shape import normal_axis
from ...graph.ir import Value
from ...graph.ops.indexing import WHOLE
from .. import call
from ..imperative.flow import Flow, Variables
from ..imperative.values import DTypeNeeded, Number, Rows, Tensor, View, known
from ..unsupported import Unsupported
from .dtypes import category, inexact, result_type
from .nodes import SourceBlock, SourceNode
from .objects import Objects


class Runner(Protocol):
    """What translations need of the interpreter."""

    flow: Flow
    objects: Objects
    short_counters: set[Value]

    def call(self, node: SourceNode, module: Any, name: str, items: Sequence[Any]) -> Variables: ...

    def block(self, block: SourceBlock, items: Sequence[Any], scope: Any) -> Variables: ...


class Call(call.Call):
    """`given` holds the node's arguments as TorchScript's objects, of the kinds in `values`."""

    def __init__(self, run: Runner, node: SourceNode, given: Sequence[Any]) -> None:
        self.run, self.node, self.given = run, node, given
        self.b, self.flow = run.flow.b, run.flow

    def __getitem__(self, name: str) -> Any:
        return self.node.attributes[name]

    def value(self, item: Any, dtype: Any = None) -> Value:
        """Return a tensor or a number as a graph value."""
        if not isinstance(item, Value | Number | int | float | complex):
            raise Unsupported(f"it is given {type(item).__name__} in place of a tensor or a number")
        if isinstance(item, Value | Number):
            value = self.flow.scalar(item)
            return value if dtype is None else self.b("cast", value, dtype=np.dtype(dtype))
        with np.errstate(all="ignore"):
            return self.b.constant(np.asarray(item).astype(dtype or type(item)))

    def alike(self, *items: Any, floats: bool = False) -> list[Value]:
        """Return operands in the dtype that PyTorch promotes them to."""
        dtype = result_type(*items)
        if floats and category(dtype) < category(inexact(dtype)):
            dtype = inexact(dtype) if any(isinstance(x, Value) for x in items) else np.dtype(float)
        return [self.value(item, dtype) for item in items]

    def inexact(self, x: Value) -> Value:
        """Return `x`, which the op requires to hold floats or complex numbers."""
        if inexact(x.dtype) != x.dtype:
            raise DTypeError(f"expected floats, but got {x.type}; convert it with .float()")
        return x

    def as_float(self, item: Any) -> Value:
        return self.value(item, FLOAT64)

    def as_int(self, item: Any) -> Value:
        """Return an int, or a tensor of one element that stands for one."""
        return self.scalar(self.value(item, INT64))

    def as_ints(self, items: Any) -> list[Value]:
        if isinstance(items, Rows):
            known(items, "the length of a list of sizes")
        return [self.as_int(item) for item in (items if isinstance(items, list) else [items])]

    def indices(self, x: Value) -> Value:
        if x.dtype.kind not in "iu":
            raise DTypeNeeded(x, INT64)
        return self.value(x, INT64)

    def mask(self, x: Value) -> Value:
        if x.dtype not in (BOOL, np.uint8):
            raise DTypeNeeded(x, BOOL)
        return self.value(x, BOOL)

    def axis_of(self, x: Value, dim: Any, extra: int = 0) -> int:
        """Return `dim` counted from the front. A tensor without dims takes 0 and -1."""
        return normal_axis(known(dim, "the dim"), max(self.rank(x) + extra, 1))

    def key(self, x: Value, dim: Any, part: Any) -> tuple[Any, ...]:
        """Return the index that applies `part` to one axis. The rank need not be known."""
        dim = known(dim, "the dim") if x.rank is None else self.axis_of(x, dim, int(part is None))
        return (*[WHOLE] * dim, part) if dim >= 0 else (..., part, *[WHOLE] * (-dim - 1))

    def full(self, shape: Any, fill: Any, dtype: Any) -> Value:
        return self.b("fill", shape, self.value(fill, dtype))

    def require(self, condition: Value, message: str) -> None:
        self.flow.require(condition, f"{self.node.kind}: {message}")

    def view(
        self, read: Callable[[Value], Value], write: Callable[[Value, Value], Value] | None
    ) -> Tensor | View:
        """Return a view of the first argument."""
        return self.flow.view(self.given[0], read, write)

    def maybe_view(self, value: Value) -> Tensor:
        """Return a result that shares the first argument's memory if its strides allow."""
        tensor = Tensor(value)
        self.flow.link(tensor, self.given[0])
        return tensor
