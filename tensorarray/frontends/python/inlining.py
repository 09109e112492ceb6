"""A `Model` that a function calls. Its graph is copied in at each call, and its state is kept."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from ...base.errors import DTypeError, ModelError
from ...deploy.model import NO_STREAM, Model
from ...deploy.ports import arranged, nested
from ...deploy.program import Port
from ...graph.ir import Graph, Node, Value
from ...transforms.rewrite import Rewriter
from ..converted import graph_of
from ..imperative.values import Tensor
from ..unsupported import Unsupported
from .calls import invoke
from .collected import Collected, new
from .numpy.array import Array, as_value
from .stand_ins import Scalar, StandIn, present
from .trace import current


class Copier(Rewriter):
    def __init__(self, graph: Graph, place: str, prefix: str) -> None:
        super().__init__(graph)
        self.b, self._place, self._prefix = current().b, place, prefix

    def node(self, node: Node) -> Sequence[Value]:
        """Arrays are told apart by their origins, so those of each copy must be its own."""
        with self.b.at(f"{self._place}/{node.origin}"):
            if node.op.name == "weight":
                return [self.b.weight(self._prefix + node.output.name, node.attributes["contents"])]
            return super().node(node)


class Inlined(StandIn):
    kinds = (Model,)

    def __init__(self, model: Model, graph: Graph, state: Sequence[Tensor], prefix: str) -> None:
        self._model, self._graph, self._state, self._prefix = model, graph, state, prefix
        self.inputs, self.outputs, self.delay = model.inputs, model.outputs, model.delay

    def truth(self) -> bool:
        return True

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._arranged(self._run(args, kwargs))

    def flush(self) -> Any:
        if not self._graph.stream:
            raise ModelError(NO_STREAM)
        last = map(current().flow.read, self._state[: len(self.inputs)])
        given = list(map(_shaped, self._model._program.inputs, last))
        results = self._copy(given, current().b.origin, is_flush=True)
        self.reset()
        return self._arranged(results)

    def _arranged(self, results: list[Any]) -> Any:
        if paths := [port.path for port in self._model._program.outputs if port.path]:
            return nested(paths, results)
        return results[0] if len(results) == 1 else tuple(results)

    def run(self, inputs: Mapping[str, Any]) -> dict[str, Any]:
        return dict(zip(self.outputs, self._run((), inputs)))

    def reset(self) -> None:
        t = current()
        for place, first in zip(self._state, self._graph.state.values()):
            t.flow.store(place, t.b.constant(first), "reset")

    def clone(self) -> Inlined:
        read = current().flow.read
        return Inlined(
            self._model, self._graph, [Tensor(read(x), x.name) for x in self._state], self._prefix
        )

    @property
    def state(self) -> dict[str, Any]:
        values = map(current().flow.read, self._state)
        return {name: Array(Tensor(x)) for name, x in zip(self._graph.state, values)}

    @state.setter
    def state(self, state: Mapping[str, Any]) -> None:
        for place, (name, first) in zip(self._state, self._graph.state.items()):
            current().flow.store(place, as_value(state[name], first.dtype), "state")

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(Model, name):
            raise AttributeError(f"'Model' object has no attribute {name!r}")
        raise Unsupported(f"Model.{name} is not supported here; call it on the compiled model")

    def _run(self, args: Sequence[Any], named: Mapping[str, Any]) -> list[Any]:
        ports, place = self._model._program.inputs, current().b.origin
        return self._copy(list(map(_accepted, ports, arranged(ports, args, named))), place)

    def _copy(self, given: list[Value], place: str, *, is_flush: bool = False) -> list[Any]:
        t = current()
        flag = [t.b.constant(np.array(is_flush))] if self._graph.stream else []
        results = Copier(self._graph, place, self._prefix).block(
            self._graph.body, *given, *flag, *map(t.flow.read, self._state)
        )
        for variable, value in zip(self._state, results[len(self.outputs) :]):
            value.name = variable.name
            t.flow.store(variable, value, "a call")
        outputs = results[: len(self.outputs)]
        return [Collected(x) if x.is_array else Array(Tensor(x)) for x in outputs]


def _accepted(port: Port, item: Any) -> Value:
    t, dtype = current(), port.numpy_dtype
    if port.kind != "tensor":
        items = ([] if item is None else [item]) if port.optional else item
        t.locate()
        return invoke(new(dtype, element_shape=port.shape).extend, items).value
    x = as_value(item)
    is_number = isinstance(present(item), Scalar | int) and x.dtype.kind != "f"
    if not is_number and not np.can_cast(x.dtype, dtype, "same_kind"):
        raise DTypeError(f"input {port.name!r} must be {port.dtype}, but it is {x.dtype}")
    return _shaped(port, t.cast(x, dtype))


def _shaped(port: Port, x: Value) -> Value:
    return current()("ensure_shape", x, current().b.shape_of_dims(port.shape))


class Models:
    def __init__(self) -> None:
        self._graphs: dict[int, Graph] = {}

    def owns(self, item: Any) -> bool:
        return isinstance(item, Model)

    def adopt(self, model: Model) -> Inlined:
        t, program = current(), model._program
        # Clones share a program, but each may have weights of its own.
        key = id(program if program.replaceable is None else model)
        if key not in self._graphs:
            self._graphs[key] = graph_of(model)
        graph, stem = self._graphs[key], t.lasting.get(id(model))
        prefix = f"{stem}." if stem else ""
        if t.b.weights is not None:
            t.b.weights.update({prefix + name: x for name, x in (graph.weights or {}).items()})
        state = []
        for name, contents in model.state.items():
            name = prefix + name
            state.append(Tensor(t.b.constant(contents, name=name), name, lasting=stem is not None))
        return Inlined(model, graph, state, prefix)

    def translation(self, function: Any) -> Callable[..., Any] | None:
        return None
