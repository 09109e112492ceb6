"""A model's graphs and functions as plain objects, and the order in which their nodes run."""

from __future__ import annotations

from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from onnx import AttributeProto

from ...base.errors import ModelError
from ...base.limits import MAX_BLOCK_DEPTH, MAX_OUTPUTS
from .files import text
from .protos import PACKED, decode_packed, decode_tensor


def domain_of(proto: Any) -> str:
    return "" if proto.domain == "ai.onnx" else text(proto.domain)


class Tensor:
    """A stored tensor. It is decoded once, and only if something needs it."""

    def __init__(self, proto: Any, model_path: Path | None) -> None:
        self._proto, self._model_path = proto, model_path

    @cached_property
    def contents(self) -> np.ndarray:
        return decode_tensor(self._proto, self._model_path)

    @property
    def is_packed(self) -> bool:
        return getattr(self._proto, "data_type", None) in PACKED

    @cached_property
    def as_bytes(self) -> np.ndarray:
        return decode_packed(self._proto, self._model_path)


class Attribute:
    def __init__(self, proto: Any, model_path: Path | None = None, depth: int = 0) -> None:
        self.proto, self._model_path = proto, model_path
        self.reference = text(proto.ref_attr_name)  # Names an attribute of the enclosing function.
        self.graph = read_graph(proto.g, model_path, depth + 1) if proto.HasField("g") else None

    @cached_property
    def value(self) -> Any:
        proto = self.proto
        match proto.type:
            case AttributeProto.TENSOR:
                return decode_tensor(proto.t, self._model_path)
            case AttributeProto.SPARSE_TENSOR:
                return decode_tensor(proto.sparse_tensor, self._model_path)
        return {
            AttributeProto.FLOAT: proto.f,
            AttributeProto.INT: proto.i,
            AttributeProto.STRING: text(proto.s),
            AttributeProto.GRAPH: self.graph,
            AttributeProto.TYPE_PROTO: proto.tp,
            AttributeProto.FLOATS: tuple(proto.floats),
            AttributeProto.INTS: tuple(proto.ints),
            AttributeProto.STRINGS: tuple(map(text, proto.strings)),
        }.get(proto.type)


class SourceNode:
    """An empty name among `inputs` or `outputs` is one that is left out."""

    def __init__(self, proto: Any, model_path: Path | None, depth: int) -> None:
        self.op, self.domain = text(proto.op_type), domain_of(proto)
        self.key = self.domain, self.op, text(proto.overload)
        self.inputs, self.outputs = list(map(text, proto.input)), list(map(text, proto.output))
        self.name = text(proto.name) or next(filter(None, self.outputs), self.op)
        self.attributes = {text(a.name): Attribute(a, model_path, depth) for a in proto.attribute}
        if len(self.outputs) > MAX_OUTPUTS:
            raise ModelError(f"node {self.name!r} has over the limit of {MAX_OUTPUTS:,} outputs")

    @property
    def kind(self) -> str:
        return f"{self.domain}.{self.op}" if self.domain else self.op

    @property
    def graphs(self) -> list[SourceGraph]:
        return [attribute.graph for attribute in self.attributes.values() if attribute.graph]

    @cached_property
    def reads(self) -> list[str]:
        """The names that this node needs, those that its graphs capture included."""
        captured = (name for graph in self.graphs for name in graph.captured)
        return [name for name in (*self.inputs, *captured) if name]


@dataclass(eq=False)
class SourceGraph:
    inputs: list[str]
    outputs: list[str]
    nodes: list[SourceNode]
    initializers: dict[str, Tensor] = field(default_factory=dict)
    declared: dict[str, Any] = field(default_factory=dict)  # TypeProtos, by name.

    @cached_property
    def producers(self) -> dict[str, SourceNode]:
        found: dict[str, SourceNode] = {}
        for node in self.nodes:
            for name in filter(None, node.outputs):
                if found.setdefault(name, node) is not node:
                    raise ModelError(f"two nodes give the tensor {name!r}; the model is damaged")
        return found

    @cached_property
    def names(self) -> dict[str, None]:
        return dict.fromkeys([*self.inputs, *self.initializers, *self.producers])

    @cached_property
    def schedule(self) -> list[SourceNode]:
        return self.needed(self.outputs, set(self.inputs))

    @cached_property
    def captured(self) -> list[str]:
        """The names that this graph takes from those around it."""
        read = [*(name for node in self.schedule for name in node.reads), *self.outputs]
        return [name for name in dict.fromkeys(read) if name not in self.names]

    def needed(self, outputs: Iterable[str], given: Container[str]) -> list[SourceNode]:
        """Return the nodes that `outputs` need, each after those that it reads."""

        def makers(names: Iterable[str]) -> Iterator[SourceNode]:
            return (self.producers[n] for n in names if n in self.producers and n not in given)

        done: dict[SourceNode, None] = {}
        path: dict[SourceNode, None] = {}
        pending = [makers(outputs)]
        while pending:
            node = next(pending[-1], None)
            if node is None:
                pending.pop()
                if path:
                    done[path.popitem()[0]] = None
            elif node in path:
                raise ModelError(f"the graph has a cycle: node {node.name!r} needs its own result")
            elif node not in done:
                path[node] = None
                pending.append(makers(node.reads))
        return list(done)

    def walk(self) -> Iterator[SourceNode]:
        for node in self.schedule:
            yield node
            for graph in node.graphs:
                yield from graph.walk()


def read_graph(proto: Any, model_path: Path | None, depth: int = 0) -> SourceGraph:
    if depth > MAX_BLOCK_DEPTH:
        raise ModelError(f"graphs nest deeper than the limit of {MAX_BLOCK_DEPTH}")
    stored = [(tensor.name, tensor) for tensor in proto.initializer]
    stored += [(tensor.values.name, tensor) for tensor in proto.sparse_initializer]
    described = (*proto.value_info, *proto.output, *proto.input)
    return SourceGraph(
        [text(info.name) for info in proto.input],
        [text(info.name) for info in proto.output],
        [SourceNode(node, model_path, depth) for node in proto.node],
        {text(name): Tensor(tensor, model_path) for name, tensor in stored},
        {text(info.name): info.type for info in described if info.type.WhichOneof("value")},
    )
