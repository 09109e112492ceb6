"""What the translations of one model's nodes share."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

from ...graph.builder import Builder
from ...graph.ir import Value
from ...graph.types import Type
from ..unsupported import stand_ins
from .library import Library
from .nodes import Function
from .resources import ListDeclaration, Resources, Variable


class Context(ABC):
    def __init__(self, b: Builder, library: Library, resources: Resources) -> None:
        self.b = b
        self.library = library
        self.resources = resources
        self.assigned: dict[str, Variable] = {}
        self.read: dict[str, Variable] = {}
        self.lists: dict[str, ListDeclaration] = {}  # By the node that created each.
        self.boxed: dict[str, Type] = {}  # What each optional holds, by the node that filled it.
        self.lenient: set[Value] = set()  # Comparisons whose shapes need not broadcast.
        self.gradient_sources: dict[str, None] = {}  # The `source` of each TensorArrayGrad node.

    @abstractmethod
    def call(self, function: Function, arguments: Sequence[Any], path: str = "") -> list[Any]:
        """Inline `function`. The names of its nodes get `path` before them."""

    def read_variable(self, variable: Variable) -> Value:
        b, name = self.b, variable.name
        if name in b.cells:
            return b.cells[name]
        if name in self.resources.variables:
            self.read[name] = variable
            return b.weight(name, self.resources.variables[name])
        reason = "it has no value; freeze the graph, or give its SavedModel"
        kind = "VariableV2" if variable.is_reference else "VarHandleOp"
        return stand_ins(b, kind, reason, [], [variable.type])[0]
