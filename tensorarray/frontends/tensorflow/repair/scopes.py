"""A model's functions as a tree, with one scope for each place where a function runs."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from ....base.shape import without_symbols
from ....base.symbols import Symbol
from ....graph.ir import Value
from ..frames import role
from ..importer import Trace
from ..nodes import Function, SourceNode, Tensor
from ..protos import decode_shape
from ..schedule import inside_control_flow
from ..translator import Site, Visit

COPIES = ("Identity", "IdentityN", "StopGradient", "PreventGradient", "Snapshot")
CALLS = ("PartitionedCall", "StatefulPartitionedCall")
LOOPS = ("While", "StatelessWhile")
CHOICES = ("If", "StatelessIf", "Case", "StatelessCase")


@dataclass(eq=False)
class Scope:
    function: Function
    path: str = ""
    parent: Scope | None = None
    caller: SourceNode | None = None
    attribute: str = ""  # The caller's attribute that names this function.
    call: Visit | None = None  # None for a branch that is never taken.
    visits: dict[str, Visit] = field(default_factory=dict)  # By node, in the order they run.
    children: dict[str, list[Scope]] = field(default_factory=dict)  # By calling node.
    waits: dict[str, set[str]] = field(default_factory=dict)  # Edges that a repair will add.

    def walk(self) -> Iterator[Scope]:
        yield self
        for scopes in self.children.values():
            for child in scopes:
                yield from child.walk()

    def nodes(self) -> Iterator[tuple[SourceNode, Visit]]:
        return ((self.function.nodes[name], visit) for name, visit in self.visits.items())

    @cached_property
    def values(self) -> dict[Tensor, Any]:
        """What each tensor became in the graph, the parameters first."""
        found = dict(zip(self.function.parameters, self.call.inputs if self.call else ()))
        for name, visit in self.visits.items():
            found.update((Tensor(name, port), value) for port, value in enumerate(visit.outputs))
        return found

    @cached_property
    def users(self) -> dict[Tensor, list[SourceNode]]:
        found = defaultdict(list)
        for node, _ in self.nodes():
            for tensor in dict.fromkeys(node.inputs):
                found[tensor].append(node)
        return dict(found)

    @cached_property
    def guarded(self) -> set[str]:
        """The nodes inside a v1 loop or branch, where no node can be added."""
        nodes = self.function.nodes
        if not any(map(role, nodes.values())):
            return set()
        fed = {t.node: SourceNode(t.node, "Placeholder", 0, {}) for t in self.function.parameters}
        return inside_control_flow(fed | nodes)

    @cached_property
    def holders(self) -> dict[Value | Symbol, list[tuple[Tensor, int | None]]]:
        """The tensors that hold a value, and the tensors and axes that have a free size."""
        function = self.function
        found: dict[Value | Symbol, list[tuple[Tensor, int | None]]] = defaultdict(list)
        used = {*self.users, *function.parameters, *function.results}
        for tensor, value in self.values.items():
            is_plain = isinstance(value, Value) and not value.is_array
            if is_plain and tensor in used and (tensor.port < 0 or tensor.node not in self.guarded):
                found[value].append((tensor, None))
                for axis, dim in enumerate(value.shape or ()):
                    if isinstance(dim, Symbol):
                        found[dim].append((tensor, axis))
        return dict(found)

    def waits_for(self, start: str, wanted: str) -> bool:
        """Whether the node `start` is `wanted`, or cannot run before it."""
        nodes, seen, pending = self.function.nodes, set(), [start]
        while pending:
            name = pending.pop()
            if name == wanted:
                return True
            if name not in seen and name in nodes:
                seen.add(name)
                pending += [tensor.node for tensor in nodes[name].inputs if tensor.port >= 0]
                pending += nodes[name].controls
                pending += self.waits.get(name, ())
        return False


def first_argument(caller: SourceNode) -> int:
    """Return the position of the first input that a node hands to its functions."""
    return 1 if caller.op in CHOICES else 0


def scope_tree(trace: Trace) -> Scope:
    by_call: dict[tuple[str, str], dict[str, Visit]] = defaultdict(dict)
    for site, visit in trace.visits.items():
        if site.node:
            by_call[site.function, site.path][site.node] = visit

    def fill(scope: Scope) -> Scope:
        scope.call = trace.visits.get(Site(scope.function.name, "", scope.path))
        scope.visits = by_call[scope.function.name, scope.path]
        for node, _ in scope.nodes():
            for attribute, name, part in _callees(node):
                function, path = trace.program.library[name], f"{scope.path}{node.name}/{part}"
                child = fill(Scope(function, path, scope, node, attribute))
                scope.children.setdefault(node.name, []).append(child)
        return scope

    return fill(Scope(trace.top))


def _callees(node: SourceNode) -> list[tuple[str, str, str]]:
    """Return each function's attribute and name, and what it adds to the path."""
    if node.op in CALLS:
        return [("f", node["f"], "")]
    if node.op in LOOPS:
        return [("body", node["body"], ""), ("cond", node["cond"], "cond/")]
    if node.op in CHOICES and node.op.endswith("If"):
        return [(f"{side}_branch", node[f"{side}_branch"], f"{side}/") for side in ("then", "else")]
    if node.op in CHOICES:
        return [("branches", name, f"case_{i}/") for i, name in enumerate(node["branches"])]
    return []


def entry_scope(top: Scope, protos: dict[str, Any]) -> Scope:
    """Return the innermost function that is the whole signature.

    It is repaired in place, so that a caller who reaches it as an attribute of the loaded model
    gets the repair too. What it calls may have other callers, and is copied.
    """
    scope = top
    while len(scope.children) == 1:
        child, *_ = next(iter(scope.children.values()))
        if not _only_calls(scope, child) or not _is_traced_as_declared(child, protos):
            break
        scope = child
    scope.parent = None
    return scope


def _only_calls(scope: Scope, child: Scope) -> bool:
    caller = child.caller
    if not caller or caller.op not in CALLS or len(set(caller.inputs)) < len(caller.inputs):
        return False
    # The top graph also makes the resources and constants that a function captures.
    return all(
        node is caller or node.op in ("Identity", "NoOp") or not (scope.parent or node.inputs)
        for node, _ in scope.nodes()
    )


def _is_traced_as_declared(scope: Scope, protos: dict[str, Any]) -> bool:
    """Whether the trace assumed no more of the arguments than is true for every caller."""
    if scope.parent and not scope.parent.parent:
        return True  # A signature's own function has no other caller.
    attributes = protos[scope.function.name].attr
    if "_input_shapes" not in attributes or not scope.call:
        return False
    shapes = map(decode_shape, attributes["_input_shapes"].list.shape)
    return all(
        not isinstance(value, Value) or without_symbols(value.shape) == shape
        for value, shape in zip(scope.call.inputs, shapes)
    )
