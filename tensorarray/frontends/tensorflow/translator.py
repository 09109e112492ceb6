"""Runs a schedule of TensorFlow nodes through a builder, inlining every function call."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any, NamedTuple

from ...base.dtypes import INT32
from ...base.errors import DTypeError, ModelError, ShapeError, TensorArrayError
from ...base.limits import MAX_OUTPUTS
from ...graph.builder import Builder
from ...graph.ir import Value
from ..unsupported import Unsupported
from .call import Call
from .context import Context
from .library import Library
from .nodes import Function, SourceNode, Tensor, definition
from .ops import OPS, REFUSED
from .resources import Resources, Variable
from .schedule import Branch, Loop, Step, schedule
from .unsupported import guessed_outputs

Bindings = dict[Tensor, Any]


class Site(NamedTuple):
    """One place where a node runs: a function that is called twice has two for each node."""

    function: str  # Empty for the top graph.
    node: str  # Empty for the call as a whole.
    path: str  # `path + node` is the origin of the graph nodes made here.


class Visit(NamedTuple):
    """A node's inputs and outputs. Each is a `Value`, or the handle of a resource."""

    inputs: list[Any]
    outputs: list[Any]


class Translator(Context):
    def __init__(self, b: Builder, library: Library, resources: Resources) -> None:
        super().__init__(b, library, resources)
        self.ops = OPS
        self.visits: dict[Site, Visit] = {}
        self._schedules: dict[Function, list[Step]] = {}
        self._function, self._path = "", ""
        self._guessed: dict[Value, Unsupported] = {}  # Values that follow from an unsupported op.
        self._output_counts: dict[str, int] = {}

    def call(self, function: Function, arguments: Sequence[Any], path: str = "") -> list[Any]:
        if len(arguments) != len(function.parameters):
            raise ModelError(
                f"function {function.name!r} takes {len(function.parameters)} arguments, "
                f"but node {self.b.origin!r} passes {len(arguments)}"
            )
        if function not in self._schedules:
            self._schedules[function] = schedule(
                function.nodes, function.results, function.effects, function.parameters
            )
            self._look_ahead(function)
        bound = dict(zip(function.parameters, arguments))
        outer = self._function, self._path
        self._function, self._path = function.name, path
        try:
            self._run(self._schedules[function], bound)
        finally:
            self._function, self._path = outer
        results = self._fetch(function.results, bound)
        self.visits[Site(function.name, "", path)] = Visit(list(arguments), results)
        return results

    def _look_ahead(self, function: Function) -> None:
        """Note which outputs of each node are used, and which gradient arrays will be needed."""
        used = [t for node in function.nodes.values() for t in node.inputs] + function.results
        for tensor in used:
            if tensor.port > 0:
                count = max(self._output_counts.get(tensor.node, 1), tensor.port + 1)
                self._output_counts[tensor.node] = min(count, MAX_OUTPUTS)
        for node in function.nodes.values():
            if node.op.startswith("TensorArrayGrad"):
                self.gradient_sources[node["source"]] = None

    def _fetch(self, tensors: Iterable[Tensor], bound: Bindings) -> list[Any]:
        try:
            return [bound[tensor] for tensor in tensors]
        except KeyError as error:
            raise ModelError(
                f"the model uses {str(error.args[0])!r}, but no such tensor exists at that point"
            ) from None

    def _run(self, steps: list[Step], bound: Bindings) -> None:
        for step in steps:
            if isinstance(step, Loop):
                with self.b.at(self._path + step.name):
                    self._loop(step, bound)
            elif isinstance(step, Branch):
                name = step.merges[0].node.name if step.merges else step.predicate.node
                with self.b.at(self._path + name):
                    self._branch(step, bound)
            else:
                self._node(step, bound)

    def _loop(self, loop: Loop, bound: Bindings) -> None:
        self._run(list(loop.enters), bound)

        def test(values: list[Any]) -> list[Any]:
            bound.update(zip((merge for merge, _, _ in loop.variables), values))
            self._run(loop.test, bound)
            return self._fetch([loop.predicate, *loop.carried], bound)

        def body(_index: Value, *carried: Any) -> list[Any]:
            bound.update(zip(loop.carried, carried))
            self._run(loop.body, bound)
            return test(self._fetch((following for _, _, following in loop.variables), bound))

        proceed, *initial = test(self._fetch((first for _, first, _ in loop.variables), bound))
        final = dict(zip(loop.carried, self.b.loop(body, initial, proceed=proceed)))
        bound.update(zip(loop.exits, self._fetch(loop.exits.values(), final)))

    def _branch(self, branch: Branch, bound: Bindings) -> None:
        leaving = [*branch.leaving[0], *branch.leaving[1]]

        def side(number: int) -> list[Any]:
            self._run(branch.sides[number], bound)
            chosen = [merge.choices[number] for merge in branch.merges]
            merged = (merge.node.inputs[port] for merge, port in zip(branch.merges, chosen))
            own = set(branch.leaving[number])
            return [
                *map(self.tensor, self._fetch(merged, bound)),
                *(self.b.constant(port, INT32) for port in chosen),
                *(bound.get(tensor) if tensor in own else None for tensor in leaving),
            ]

        (predicate,) = self._fetch([branch.predicate], bound)
        results = self.b.branch(self.tensor(predicate), partial(side, 0), partial(side, 1))
        merges = [Tensor(merge.node.name, port) for port in (0, 1) for merge in branch.merges]
        bound.update(zip([*merges, *leaving], results))

    def tensor(self, value: Any) -> Any:
        """Return `value`, or the present contents of the variable that it is a reference to."""
        is_variable = isinstance(value, Variable) and value.is_reference
        return self.read_variable(value) if is_variable else value

    def _node(self, node: SourceNode, bound: Bindings) -> None:
        inputs = self._fetch(node.inputs, bound)
        origin = self._path + node.name
        guessed = self._guessed
        cause = next((guessed[x] for x in inputs if x in guessed), None) if guessed else None
        with self.b.at(origin):
            try:
                outputs = self._checked(node, inputs)
            except (Unsupported, ShapeError, DTypeError) as error:
                # What follows an unsupported op may fail only because that op's types are guessed.
                if not cause or node.op not in self.ops:
                    if not isinstance(error, Unsupported):
                        raise
                    cause = Unsupported(error.reason, node.op)
                outputs = guessed_outputs(self.b, node, inputs, self._output_counts, cause)
        if cause:
            is_guess = (x for x in outputs if isinstance(x, Value) and x.constant is None)
            guessed.update(dict.fromkeys(is_guess, cause))
        for port, value in enumerate(outputs):
            bound[Tensor(node.name, port)] = value
            if isinstance(value, Value) and value.node and not value.name:
                value.name = "" if _has_default_name(node) else node.name
        self.visits[Site(self._function, node.name, self._path)] = Visit(inputs, outputs)

    def _checked(self, node: SourceNode, inputs: list[Any]) -> list[Any]:
        """A file can give any op any inputs and attributes, and no translation checks them all."""
        try:
            return self._translate(node, inputs)
        except TensorArrayError:
            raise
        except (ValueError, TypeError, LookupError, AttributeError, ArithmeticError) as error:
            raise ModelError(
                f"{node.op} node {self.b.origin!r} is malformed: its inputs or attributes are not "
                f"what the op takes ({type(error).__name__}: {error})"
            ) from error

    def _translate(self, node: SourceNode, inputs: list[Any]) -> list[Any]:
        if node.op in self.library:
            return self.call(self.library[node.op], inputs, f"{self.b.origin}/")
        if node.op not in self.ops:
            raise Unsupported(REFUSED.get(node.op, ""))
        result = self.ops[node.op].translate(Call(self, node), *self._arguments(node, inputs))
        if isinstance(result, list | tuple):
            return list(result)
        return [] if result is None else [result]

    def _arguments(self, node: SourceNode, inputs: list[Any]) -> list[Any]:
        """Group the inputs as the op's definition does."""
        known = definition(node.op)
        if known is None:
            return list(map(self.tensor, inputs))
        for argument in known.outputs:
            node.length(argument)  # Refuses an absurd count before any is made.
        arguments, start = [], 0
        for argument in known.inputs:
            length = node.length(argument)
            stop = start + (1 if length is None else length)
            group = [x if argument.is_ref else self.tensor(x) for x in inputs[start:stop]]
            arguments.append(group[0] if length is None and group else group)
            start = stop
        if start != len(inputs):
            raise ModelError(
                f"{node.op} node {node.name!r} needs {start} inputs, not {len(inputs)}"
            )
        return arguments


def _has_default_name(node: SourceNode) -> bool:
    """Whether TensorFlow made up the node's name, which then tells a reader nothing."""
    word = node.name.rpartition("/")[2].rstrip("0123456789_").replace("_", "").lower()
    return word in node.op.lower() or word in _GENERATED_NAMES or word.startswith("tensorarray")


_GENERATED_NAMES = frozenset(
    ["truediv", "floordiv", "stack", "unstack", "tensordot", "zeros", "ones", "cond", "packed"]
)
