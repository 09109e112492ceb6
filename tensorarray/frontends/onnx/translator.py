"""Walks a graph's nodes in order, and adds each one's translation to a builder."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import partial

from ...base.errors import DTypeError, ModelError, ShapeError
from ...graph.builder import Builder
from ...graph.ir import Value
from ...graph.types import Type
from ..unsupported import Unsupported, stand_ins
from . import microsoft
from .call import Call, ShapeMismatch
from .functions import Function, Library, definition, has_definition
from .nodes import Attribute, SourceGraph, SourceNode
from .ops import OPS
from .optionals import Item, held, unwrap
from .ranks import for_any_rank
from .schemas import Schema, find_schema, likely_types
from .scope import Scope

# What Python and NumPy raise when an attribute or a constant is out of all range.
_MALFORMED = (ArithmeticError, LookupError, MemoryError, RuntimeError, TypeError, ValueError)
# The names, or the ends of names, that exporters make up and that tell a reader nothing.
_GENERATED_NAME = re.compile(r"^onnx::.*|^[\d.]+$|^val_\d+$|_output_\d+$|\.\d+$")
_MEMORY_HINTS = {"consumed_inputs"}  # Many ops of the first opsets have this attribute.
# The ops that take stored integers of 4 or 2 bits, which they get as bytes.
_READ_PACKED = {
    "DequantizeLinear",
    "com.microsoft.DequantizeLinear",
    "com.microsoft.GatherBlockQuantized",
}


def _types(items: Sequence[Item | None]) -> list[Type | None]:
    return [held(item).type if item else None for item in items]


class Translator:
    def __init__(self, b: Builder, library: Library, reserved: list[str], producer: str) -> None:
        self.b = b
        self._library = library
        self._producer = producer
        self._origins: dict[tuple[str, SourceNode], str] = {}
        self._taken = Counter(reserved)
        # For each value that depends on an unsupported node: that node's kind, and the reason.
        self._blame: dict[Value, tuple[str, str]] = {}

    def run(self, scope: Scope, nodes: Iterable[SourceNode], outputs: Iterable[str]) -> list[Item]:
        for node in nodes:
            with self.b.at(self._origin(scope, node)):
                results = self._node(scope, node)
            for name, item in zip(node.outputs, results):
                scope.values.setdefault(name, item)
                held(item).name = held(item).name or _GENERATED_NAME.sub("", name)
        return [self._output(scope, name) for name in outputs]

    def _output(self, scope: Scope, name: str) -> Item:
        item = scope.find(self.b, name)
        if item is None:
            raise ModelError(f"the output {name!r} of a graph or a function is never computed")
        return item

    def _origin(self, scope: Scope, node: SourceNode) -> str:
        """Return a unique name for the node, since arrays and loops are identified by name."""
        if (scope.prefix, node) not in self._origins:
            name = base = scope.prefix + node.name
            while self._taken[name]:
                name = f"{base}_{self._taken[base]}"
                self._taken[base] += 1
            self._taken[name] += 1
            self._origins[scope.prefix, node] = name
        return self._origins[scope.prefix, node]

    def _node(self, scope: Scope, node: SourceNode) -> Sequence[Item]:
        schema = find_schema(node.domain, node.op, scope.opsets.get(node.domain, 1))
        operands = []
        for name in node.reads:
            with suppress(Unsupported):  # The translation raises this again, and reports it.
                operands += [held(item)] if (item := scope.find(self.b, name)) else []
        inherited = next((self._blame[x] for x in operands if x in self._blame), None)
        try:
            results, blame = self._translate(scope, node, schema), inherited
        except (Unsupported, ShapeMismatch, ShapeError, DTypeError) as error:
            # After an unsupported node the types are guesses, so no other node is to blame.
            if inherited and (node.kind in OPS or not isinstance(error, Unsupported)):
                blame = inherited
            elif isinstance(error, Unsupported):
                blame = node.kind, error.reason
            elif isinstance(error, ShapeError):
                raise ShapeMismatch(f"{error}\n  at node {self.b.origin!r}") from None
            else:
                raise
            types = likely_types(node, schema, operands, scope.graph.declared)
            results = stand_ins(self.b, *blame, operands, types)
        except (ModelError, RecursionError):
            raise
        except _MALFORMED as error:
            raise ModelError(
                f"node {self.b.origin!r} is not a valid {node.kind}: check its attributes and "
                f"inputs ({type(error).__name__}: {error})"
            ) from error
        if blame:
            made = (held(item) for item in results)
            self._blame.update({x: blame for x in made if x.constant is None})
        return results

    def _translate(self, scope: Scope, node: SourceNode, schema: Schema | None) -> Sequence[Item]:
        if node.key not in self._library and not schema:
            raise Unsupported
        inputs = [scope.find(self.b, name, node.kind in _READ_PACKED) for name in node.inputs]
        if schema and node.domain == microsoft.DOMAIN:  # Their translations have no defaults.
            inputs += [None] * (len(schema.definition.inputs) - len(inputs))
        attributes = scope.attributes(node)
        if node.key in self._library:
            return self._inline(self._library[node.key], scope, node, inputs, attributes)
        assert schema is not None
        schema.check(attributes, _types(inputs))
        opset = scope.opsets.get(node.domain, 1)

        def inline(operands: Sequence[Item | None]) -> list[Item]:
            function = definition(schema.definition, opset, node, attributes, _types(operands))
            return self._inline(function, scope, node, operands, schema.defaults | attributes)

        entry = OPS.get(node.kind)
        if entry is None:
            if not has_definition(schema.definition):
                raise Unsupported
            return inline(inputs)
        if not entry.raw:
            inputs = [item and unwrap(self.b, item) for item in inputs]
        run = partial(self._subgraph, scope)
        call = Call(self.b, node, opset, self._producer, schema.defaults | attributes, run, inline)
        call.is_packed = lambda position: scope.is_packed(node.inputs[position])
        results = for_any_rank(call, entry.translate, inputs)
        for name in sorted(attributes.keys() - call.read - entry.ignores - _MEMORY_HINTS):
            if name not in schema.defaults or schema.defaults[name].value != call[name]:
                raise Unsupported(f"{name}={call[name]!r}")
        if any(node.outputs[len(results) :]):
            raise Unsupported(f"more than {len(results)} output(s)")
        return results

    def _subgraph(self, outer: Scope, graph: SourceGraph, inputs: Sequence[Item]) -> list[Item]:
        required = [name for name in graph.inputs if name not in graph.initializers]
        names = graph.inputs if len(inputs) == len(graph.inputs) else required
        if len(inputs) != len(names):
            raise ModelError(
                f"a graph of node {self.b.origin!r} takes {len(names)} inputs, "
                f"but the node gives it {len(inputs)}"
            )
        scope = outer.inner(graph)
        scope.values.update(zip(names, inputs))
        return self.run(scope, graph.schedule, graph.outputs)

    def _inline(
        self,
        function: Function,
        caller: Scope,
        node: SourceNode,
        inputs: Sequence[Item | None],
        attributes: dict[str, Attribute],
    ) -> list[Item]:
        body = function.body
        if len(inputs) > len(body.inputs) or any(node.outputs[len(body.outputs) :]):
            raise ModelError(
                f"function {function.name!r} has {len(body.inputs)} inputs and {len(body.outputs)} "
                f"outputs, but node {self.b.origin!r} has {len(inputs)} and {len(node.outputs)}"
            )
        values = dict.fromkeys(body.inputs) | dict(zip(body.inputs, inputs))
        arguments, prefix = function.defaults | attributes, f"{self.b.origin}/"
        scope = Scope(body, caller.opsets | function.opsets, values, None, arguments, prefix)
        wanted = [inner for inner, outer in zip(body.outputs, node.outputs) if outer]
        found = dict(zip(wanted, self.run(scope, body.needed(wanted, set(values)), wanted)))
        return [found.get(name, found[wanted[0]]) for name in body.outputs]
