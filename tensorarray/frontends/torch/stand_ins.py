"""Stands in for a node that has no translation, so that the rest can still be inspected."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from ...base.dtypes import BOOL, FLOAT32, FLOAT64, INT64
from ...graph.ir import Value
from ...graph.types import ArrayType, TensorType, Type
from ..imperative.flow import Flow, Variables
from ..imperative.values import Choice, Dict, List, Number, Raw, Rows, Tensor, View
from ..unsupported import Unsupported, stand_ins
from . import ops
from .nodes import SourceNode

NUMBERS = {"IntType": INT64, "FloatType": FLOAT64, "BoolType": BOOL, "NumberType": FLOAT64}


def _viewed(node: SourceNode, items: Sequence[Any]) -> Tensor | View | None:
    """Return the tensor of which the op may give views. The schemas of `atleast_*` omit that."""
    may_view = node.arguments[0].is_aliased or node.kind.startswith("aten::atleast_")
    return items[0] if may_view and isinstance(items[0], Tensor | View) else None


class StandIns:
    def __init__(self, flow: Flow) -> None:
        self._flow = flow
        # Whether a replaced op may have changed something. A later error may then be our doing.
        self.hide_effects = False
        self._first: tuple[str, str] | None = None  # The first op replaced, and why.

    def after(self, node: SourceNode, items: Sequence[Any], error: Unsupported) -> Variables:
        """Replace a node, but blame any earlier stand-in, since so little is known of those."""
        if self._first:
            return self._emit(node, items, *self._first)
        return self.replace(node, items, error)

    def replace(self, node: SourceNode, items: Sequence[Any], error: Unsupported) -> Variables:
        blame = error.kind or node.kind, error.reason
        self._first = self._first or blame
        return self._emit(node, items, *blame)

    def _emit(self, node: SourceNode, items: Sequence[Any], kind: str, reason: str) -> Variables:
        b, operands = self._flow.b, list(self._values(tuple(items)))
        for block in node.blocks:
            for inner in block.walk():
                if not inner.blocks and not ops.is_known(inner.kind):
                    stand_ins(b, inner.kind, "", [], [])
        # A node without outputs is never pruned, and one that may change something must not be.
        is_pure = node.arguments and not any(argument.is_written for argument in node.arguments)
        if not is_pure or not node.outputs:
            stand_ins(b, kind, reason, operands, [])
            self.hide_effects = True

        def value(type_: Type, *more: Value) -> Value:
            return stand_ins(b, kind, reason, [*operands, *more], [type_])[0]

        base = _viewed(node, items) if is_pure else None

        def item(type_: Any) -> Any:
            form = type_.kind()
            if form in NUMBERS:
                return Number(value(TensorType(NUMBERS[form], ())))
            if form == "TupleType":
                return tuple(map(item, type_.elements()))
            if form == "ListType" and type_.getElementType().kind() == "TensorType":
                pieces = List(Rows(Tensor, (value(ArrayType(FLOAT32, None, None)),)))
                self._flow.link(pieces, base)
                return pieces
            anything = TensorType(FLOAT32, None)
            if form == "TensorType" and base and isinstance(whole := self._flow.peek(base), Value):
                # A write through this view must make its base unsupported too, and not be lost.
                read, write = partial(value, anything), lambda old, new: value(old.type, new)
                return View(base, read, write, (whole, read(whole)), b.blocks[-1])
            return (Tensor if form == "TensorType" else Raw)(value(anything))

        return tuple(item(variable.type) for variable in node.outputs)

    def _values(self, item: Any) -> Iterator[Value]:
        if isinstance(item, Tensor | View | List | Dict):
            item = self._flow.peek(item)
        if isinstance(item, Value | Number | Raw):
            yield self._flow.scalar(item)
        parts = item.arrays if isinstance(item, Rows) else item
        parts = parts.options if isinstance(parts, Choice) else parts
        for part in parts if isinstance(parts, tuple) else ():
            yield from self._values(part)
