"""Runs a TorchScript graph on stand-ins for its inputs, adding to the graph what is not known."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

from ...base.errors import DTypeError, ModelError, ShapeError
from ...base.limits import MAX_CALL_DEPTH
from ...graph.ir import Value
from ..imperative.flow import Flow, Variables
from ..imperative.values import (
    UNDEFINED,
    WRONG_GUESS,
    Choice,
    List,
    NotConstant,
    Number,
    Raises,
    Raw,
    Tensor,
    View,
    leaves,
    number,
)
from ..unsupported import Unsupported
from . import ops
from .call import Call
from .nodes import SourceBlock, SourceNode, Variable, read_graph
from .objects import Objects
from .stand_ins import StandIns

_MOST_UNROLLED = 64
_CONTROL = ("prim::If", "prim::Loop")
Scope = dict[Variable, Any]


def supported_ops() -> list[str]:
    return sorted({*_CONTROL, *ops.names()})


class Interpreter:
    def __init__(
        self, flow: Flow, objects: Objects, taken: Sequence[str], is_open: Callable[[Any], bool]
    ) -> None:
        """`is_open` tells whether another guess at the inputs could meet a need."""
        self.flow, self.b, self.objects = flow, flow.b, objects
        self.short_counters: set[Value] = set()  # Counters of open loops that may be unrolled.
        self._stand_ins = StandIns(flow)
        self._is_open = is_open
        self._path: tuple[Hashable, ...] = ()
        self._origins: dict[Hashable, str] = {}
        self._taken = dict.fromkeys(taken, 1)
        self._methods: dict[Hashable, SourceBlock] = {}
        self._calls = 0

    @contextmanager
    def copy(self, label: Hashable) -> Iterator[None]:
        """Keep the arrays made in a `with` block apart from those of other runs of its nodes."""
        outer, self._path = self._path, (*self._path, label)
        try:
            yield
        finally:
            self._path = outer

    def call(self, node: SourceNode, module: Any, name: str, items: Sequence[Any]) -> Variables:
        """Run a method that PyTorch could not inline, as one behind an interface."""
        if self._calls >= MAX_CALL_DEPTH:
            raise ModelError(f"calls nest deeper than the limit of {MAX_CALL_DEPTH}")
        if (module, name) not in self._methods:
            self._methods[module, name] = read_graph(module._get_method(name).graph)
        self._calls += 1
        try:
            with self.copy((node, module)):
                return self.block(self._methods[module, name], items, {})
        finally:
            self._calls -= 1

    def block(self, block: SourceBlock, items: Sequence[Any], scope: Scope) -> Variables:
        scope.update(zip(block.parameters, items, strict=True))
        for node in block.nodes:
            outer, self.b.origin = self.b.origin, self._origin(node)
            try:
                results = self._node(node, [scope[x] for x in node.inputs], scope)
            finally:
                self.b.origin = outer
            for variable, result in zip(node.outputs, results, strict=True):
                scope[variable] = result
                self._name(result, variable.name)
        return tuple(scope[x] for x in block.results)

    def _origin(self, node: SourceNode) -> str:
        key = (self._path, node)
        if key not in self._origins:
            variable = node.outputs[0].name if node.outputs and not node.blocks else ""
            kind = node.kind.partition("::")[2].strip("_").lower().removesuffix("construct")
            stem = name = variable or kind
            while name in self._taken:
                name = f"{stem}_{self._taken[stem]}"
                self._taken[stem] += 1
            self._origins[key], self._taken[name] = name, 1
        return self._origins[key]

    def _name(self, item: Any, name: str) -> None:
        if isinstance(item, Tensor | View):
            item = item.initial if isinstance(item, Tensor) else item.first[1]
        item = item.value if isinstance(item, Number) else item
        if isinstance(item, Value) and not item.name:
            item.name = name

    def _node(self, node: SourceNode, items: list[Any], scope: Scope) -> Variables:
        try:
            if node.kind == "prim::If":
                then, otherwise = (partial(self.block, side, (), scope) for side in node.blocks)
                return self.flow.branch(self._scalar(items[0], False), then, otherwise)
            if node.kind == "prim::Loop":
                return self._loop(node, items, scope)
            return self._op(node, items)
        except (ShapeError, DTypeError) as error:
            raise Raises(f"{node.kind} at {self.b.origin!r}: {error}") from None
        except Raises:
            if not self._stand_ins.hide_effects or node.kind == "prim::RaiseException":
                raise
            return self._stand_ins.after(node, items, Unsupported())
        except WRONG_GUESS as need:
            if self._is_open(need):
                raise
            return self._stand_ins.after(node, items, need)
        except NotConstant as error:
            if self.short_counters:
                raise
            return self._stand_ins.after(node, items, error)
        except Unsupported as error:
            return self._stand_ins.replace(node, items, error)
        except ModelError as error:
            # The builder wraps a shape or dtype error, to add the node's name to it.
            if not isinstance(error.__context__, ShapeError | DTypeError):
                raise
            raise Raises(f"{node.kind}: {error}") from None

    def _scalar(self, item: Any, unread: Any) -> Value:
        return self.flow.scalar(unread if item is UNDEFINED else item)

    def _op(self, node: SourceNode, items: list[Any]) -> Variables:
        if not ops.is_known(node.kind):
            raise Unsupported
        read = ops.read_items(node, items)
        if any(isinstance(leaf, Raw) for leaf in leaves(tuple(read))):
            return self._stand_ins.after(node, items, Unsupported())
        if any(item is UNDEFINED for item in read):
            return (UNDEFINED,) * len(node.outputs)
        for item in read:
            inner = self.flow.read(item) if isinstance(item, List) else ()
            deep = inner if isinstance(inner, tuple) and ops.reads_into_lists(node, items) else ()
            if choice := next((x for x in (item, *deep) if isinstance(x, Choice)), None):
                case = partial(self._case, node, items, choice)
                return self.flow.switch(choice.tag, len(choice.options), case)
        chosen = ops.with_dim_chosen(c := Call(self, node, items))
        return ops.apply(c) if chosen is None else self._op(node, chosen)

    def _case(self, node: SourceNode, items: list[Any], choice: Choice, which: int) -> Variables:
        def chosen(item: Any) -> Any:
            parts = self.flow.read(item) if isinstance(item, List) else None
            if isinstance(parts, tuple) and choice in parts and ops.reads_into_lists(node, items):
                return List(tuple(map(chosen, parts)))
            return choice.options[which] if item is choice else item

        with self.copy(which):
            return self._node(node, list(map(chosen, items)), {})

    def _loop(self, node: SourceNode, items: list[Any], scope: Scope) -> Variables:
        (trips, proceed, *initial), (body,) = items, node.blocks
        if proceed is False or (isinstance(trips, int) and trips <= 0):
            return tuple(initial)
        is_short = isinstance(trips, int) and trips <= _MOST_UNROLLED
        if is_short and not _makes_tensors(body):  # Most likely it works out a shape.
            return self._unrolled(body, items, scope)

        def step(index: Value, carried: Variables) -> tuple[Value, Variables]:
            index.name = body.parameters[0].name or index.name
            self.short_counters.update([index] if is_short else [])
            try:
                more, *results = self.block(body, (number(index), *carried), scope)
            finally:
                self.short_counters.discard(index)
            return self._scalar(more, False), tuple(results)

        try:
            limits = self._scalar(trips, 0), self._scalar(proceed, False)
            return self.flow.loop(*limits, tuple(initial), step)
        except NotConstant:
            if not is_short:
                raise
        return self._unrolled(body, items, scope)

    def _unrolled(self, body: SourceBlock, items: list[Any], scope: Scope) -> Variables:
        carried = tuple(items[1:])
        for index in range(items[0]):
            step = partial(self.block, body, (index, *carried[1:]), scope)
            with self.copy(index):
                proceed = self._scalar(carried[0], False)
                carried = self.flow.branch(proceed, step, partial(tuple, (False, *carried[1:])))
        return carried[1:]


def _makes_tensors(block: SourceBlock) -> bool:
    return any(x.type.kind() == "TensorType" for node in block.walk() for x in node.outputs)
