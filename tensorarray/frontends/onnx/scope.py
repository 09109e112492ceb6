"""The names that a node can see."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

from ...base.errors import ModelError
from ...graph.builder import Builder
from ..unsupported import Unsupported
from .nodes import Attribute, SourceGraph, SourceNode
from .optionals import Item


@dataclass(frozen=True)
class Scope:
    """One run of a graph or a function. A value is None for an argument that was left out."""

    graph: SourceGraph
    opsets: dict[str, int]
    values: dict[str, Item | None] = field(default_factory=dict)
    parent: Scope | None = None
    arguments: dict[str, Attribute] = field(default_factory=dict)  # The enclosing function's.
    prefix: str = ""  # The call that the enclosing function was inlined for.

    def inner(self, graph: SourceGraph) -> Scope:
        return replace(self, graph=graph, values={}, parent=self)

    def _owner(self, name: str) -> Scope:
        scope: Scope | None = self
        while scope:
            if name in scope.values or name in scope.graph.initializers:
                return scope
            scope = scope.parent
        raise ModelError(f"nothing gives the tensor {name!r}; the model is damaged")

    def find(self, b: Builder, name: str, unpacks: bool = False) -> Item | None:
        """Stored integers of under 8 bits are unsupported, unless it `unpacks` them to bytes."""
        if not name:
            return None
        if name in (scope := self._owner(name)).values:
            return scope.values[name]
        stored = scope.graph.initializers[name]
        if unpacks and stored.is_packed:
            return b.constant(stored.as_bytes, name=name)
        return b.weight(name, stored.contents)

    def is_packed(self, name: str) -> bool:
        scope = self._owner(name)
        return name not in scope.values and scope.graph.initializers[name].is_packed

    def attributes(self, node: SourceNode) -> dict[str, Attribute]:
        """Return a node's attributes, with those that refer to its function's filled in."""
        found = {}
        for name, own in node.attributes.items():
            attribute = self.arguments.get(own.reference) if own.reference else own
            if attribute and own.reference and attribute.graph:
                raise Unsupported("a graph as a function's attribute")
            if attribute:
                found[name] = attribute
        return found
