"""Lists a graph as text, one typed node to a line, the same on every run."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from .ir import FOREVER, Block, Graph, Node, Value
from .names import Namespace, hint_for
from .ops.indexing import key_source, resolved
from .types import dtype_name


def listing(graph: Graph) -> str:
    return "\n".join(_Printer().graph(graph)) + "\n"


def _attribute(value: Any) -> str:
    if isinstance(value, np.dtype):
        return dtype_name(value)
    return ascii(list(value) if isinstance(value, tuple) else value)


def _is_short(value: Value) -> bool:
    return bool(value.made_by("constant")) and np.size(value.constant) <= 8  # type: ignore[arg-type]


class _Printer:
    def __init__(self) -> None:
        self._namespace = Namespace()
        self._names: dict[Value, str] = {}

    def graph(self, graph: Graph) -> Iterator[str]:
        parameters = graph.body.parameters
        yield f"graph {Namespace().claim(graph.name)}({self._define(parameters)}) {{"
        for kind, names, values in (
            ("input", graph.inputs, parameters),
            ("state", graph.state, parameters[len(graph.inputs) :]),
        ):
            for position, (name, value) in enumerate(zip(names, values)):
                yield f"  # {kind} {position} {name!a}: {self._use(value)}: {value.type}"
        yield from self._nodes(graph.body, "  ")
        for position, (name, value) in enumerate(zip(graph.outputs, graph.body.results)):
            yield f"  # output {position} {name!a}: {self._use(value)}: {value.type}"
        yield f"  return {self._uses(graph.body.results)}".rstrip()
        yield "}"

    def _define(self, values: Iterable[Value]) -> str:
        texts = []
        for value in values:
            self._names[value] = "%" + self._namespace.claim(hint_for(value))
            texts.append(f"{self._names[value]}: {value.type}")
        return ", ".join(texts)

    def _use(self, value: Value) -> str:
        if _is_short(value):
            assert value.constant is not None
            if value.dtype.kind == "f" and value.rank == 0:
                return str(value.constant[()])
            return ascii(value.constant.tolist())
        if node := value.made_by("dims"):
            return f"[{self._uses(node.inputs)}]"
        return self._names[value]

    def _uses(self, values: Iterable[Value]) -> str:
        return ", ".join(map(self._use, values))

    def _nodes(self, block: Block, indent: str) -> Iterator[str]:
        for node in block.nodes:
            if node.op.name == "dims" or (node.outputs and _is_short(node.outputs[0])):
                continue
            start = indent + (f"{self._define(node.outputs)} = " if node.outputs else "")
            if not node.blocks:
                place = f"  # {node.origin!a}" if node.origin else ""
                yield f"{start}{node.op.name}({self._arguments(node)}){place}"
                continue
            head = (
                self._loop_head(node) if node.op.name == "loop" else f"if {self._uses(node.inputs)}"
            )
            yield f"{start}{head} {{"
            for number, inner in enumerate(node.blocks):
                if number:
                    yield f"{indent}}} else {{"
                yield from self._nodes(inner, indent + "  ")
                results = inner.results
                if node.op.name == "loop":
                    again, *results = results
                    if self._use(again) != "True":
                        yield f"{indent}  continue if {self._use(again)}"
                yield f"{indent}  yield {self._uses(results)}".rstrip()
            yield indent + "}"

    def _loop_head(self, node: Node) -> str:
        trips, proceed, *initial = node.inputs
        self._define(node.blocks[0].parameters)
        index, *carried = map(self._use, node.blocks[0].parameters)
        bound = "" if trips.as_dim == FOREVER else f" < {self._use(trips)}"
        guard = "" if self._use(proceed) == "True" else f" if {self._use(proceed)}"
        starts = ", ".join(f"{name} = {self._use(value)}" for name, value in zip(carried, initial))
        return f"loop {index}{bound}{guard} ({starts})"

    def _arguments(self, node: Node) -> str:
        if node.op.name == "weight":
            return ascii(node.output.name)
        operands = [self._use(value) for value in node.inputs]
        attributes = {name: _attribute(value) for name, value in node.attributes.items()}
        names = node.op.operand_names(len(operands), node.attributes.get("absent", ()))
        if "key" in attributes:
            first_bound = len(node.op.operands.split()) - 1
            key = resolved(node.attributes["key"], operands[first_bound - 1 :])
            attributes["key"], operands = f"[{key_source(key)}]", operands[:first_bound]
        attributes.pop("types", None)
        attributes.pop("absent", None)
        texts = [
            f"{n}={text}" if n and i else text for i, (n, text) in enumerate(zip(names, operands))
        ]
        return ", ".join(texts + [f"{name}={text}" for name, text in attributes.items()])
