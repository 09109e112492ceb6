"""Sizes that a model can work out at run time, from tensors that exist where they are needed."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial, reduce
from typing import Any, TypeAlias

from ....base.symbols import Symbol
from ....graph.ir import Value
from ..nodes import SourceNode, Tensor
from .scopes import Scope

ARITHMETIC: dict[str, tuple[Any, str]] = {
    "add": (operator.add, "({} + {})"),
    "sub": (operator.sub, "({} - {})"),
    "mul": (operator.mul, "{} * {}"),
    "floor_div": (operator.floordiv, "({} // {})"),
    "minimum": (min, "min({}, {})"),
    "maximum": (max, "max({}, {})"),
}
_NEUTRAL = {"add": 0, "sub": 0, "mul": 1, "floor_div": 1}


class Unknown(Exception):
    """A size cannot be worked out. The message says why."""


@dataclass(frozen=True)
class Measure:
    """The length of a tensor's axis, or with no axis the tensor itself, an integer scalar."""

    scope: Scope
    tensor: Tensor
    axis: int | None
    label: str = field(compare=False)

    def __str__(self) -> str:
        return self.label


@dataclass(frozen=True)
class Formula:
    op: str
    left: Size
    right: Size

    def __str__(self) -> str:
        if self.op == "add" and isinstance(self.right, int) and self.right < 0:
            return f"({self.left} - {-self.right})"
        return ARITHMETIC[self.op][1].format(self.left, self.right)


Size: TypeAlias = int | Measure | Formula


def combine(op: str, left: Size, right: Size) -> Size:
    if isinstance(left, int) and isinstance(right, int):
        return ARITHMETIC[op][0](left, right)
    if isinstance(left, int) and op not in ("sub", "floor_div"):
        left, right = right, left
    if op == "sub" and isinstance(right, int):
        op, right = "add", -right
    if op == "mul" and right == 0:
        return 0
    if right == _NEUTRAL.get(op) or (left == right and op in ("minimum", "maximum")):
        return left
    if op == "maximum" and right == 0 and isinstance(left, Measure) and left.axis is not None:
        return left
    if isinstance(left, Formula) and isinstance(left.right, int) and isinstance(right, int):
        if left.op == op and op != "floor_div":
            return combine(op, left.left, combine(op, left.right, right))
    return Formula(op, left, right)


def fold(op: str, sizes: Iterable[Size]) -> Size:
    return reduce(partial(combine, op), dict.fromkeys(sizes) if "imum" in op else sizes)


def measures(size: Size) -> Iterator[Measure]:
    if isinstance(size, Formula):
        yield from measures(size.left)
        yield from measures(size.right)
    elif isinstance(size, Measure):
        yield size


class Place:
    """A node of a scope, from which one may use all that does not wait for that node."""

    def __init__(self, scope: Scope, node: SourceNode) -> None:
        self.scope, self.node = scope, node

    def symbol(self, symbol: Symbol) -> Size:
        if found := self._find(symbol, str(symbol)):
            return found
        if symbol.axis:
            raise Unknown(f"no tensor with the size {symbol} is at hand where the array is made")
        return symbol.evaluate(
            lambda x: x if isinstance(x, int) else self.symbol(Symbol.of(x)), combine
        )

    def dim(self, value: Value, axis: int) -> Size | None:
        """Return a tensor's dim, if its type tells it or the tensor is at hand."""
        dim = value.shape[axis] if value.shape else None
        if dim is not None:
            return dim if isinstance(dim, int) else self.symbol(dim)
        found = self._find(value)
        return found and Measure(found.scope, found.tensor, axis, f"{found}.{axis}")

    def scalar(self, value: Value) -> Size | None:
        """Return an integer scalar, if its type tells it or it is at hand."""
        if value.rank != 0 or value.dtype.kind not in "iu":
            return None
        known = value.as_dim
        if known is None:
            return self._find(value)
        return known if isinstance(known, int) else self.symbol(known)

    def _find(self, key: Value | Symbol, label: str = "") -> Measure | None:
        scope: Scope | None = self.scope
        user: SourceNode | None = self.node
        while scope and user:
            for tensor, axis in scope.holders.get(key, ()):
                is_parameter = tensor in scope.function.parameters
                if is_parameter or not scope.waits_for(tensor.node, user.name):
                    if not is_parameter:
                        scope.waits.setdefault(user.name, set()).add(tensor.node)
                    name = key.name if isinstance(key, Value) else ""
                    return Measure(scope, tensor, axis, label or name or tensor.node)
            user, scope = scope.caller, scope.parent
        return None
