"""Copies a graph through a builder, so that a pass gets inference and folding for free."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial

from ..graph.builder import Builder
from ..graph.ir import Block, Graph, Node, Value
from ..graph.ops.sizes import is_stacked


class Rewriter:
    """Override `node` to emit something else in place of a node."""

    def __init__(self, graph: Graph, *, fold: bool = True) -> None:
        self.graph = graph
        self.b = Builder(graph.name, fold=fold)
        self.b.weights = graph.weights  # The copy has the same ones, so `fix` takes none away.
        self.new: dict[Value, Value] = {}

    def run(self) -> Graph:
        graph, b = self.graph, self.b
        parameters = iter(graph.body.parameters)
        for name, value in zip(graph.inputs, parameters):
            self.new[value] = b.input(name, value.type)
        for (name, initial), value in zip(graph.state.items(), parameters):
            self.new[value] = b.state(name, initial, value.type)
        self.start()
        results = self.block(graph.body)
        b.cells.update(zip(graph.state, results[len(graph.outputs) :]))
        copy = b.finish(dict(zip(graph.outputs, results)))
        return replace(graph, body=copy.body, state=copy.state)

    def start(self) -> None:
        """Called once the inputs are in place."""

    def mapped(self, values: Iterable[Value]) -> list[Value]:
        return [self.new[value] for value in values]

    def block(self, block: Block, *parameters: Value) -> list[Value]:
        self.new.update(zip(block.parameters, parameters))
        for node in block.nodes:
            with self.b.at(node.origin):
                self.bind(node, self.node(node))
        return self.mapped(block.results)

    def bind(self, node: Node, results: Sequence[Value]) -> None:
        for old, new in zip(node.outputs, results, strict=True):
            new.name = new.name or old.name
            self.new[old] = new

    def node(self, node: Node) -> Sequence[Value]:
        inputs = self.mapped(node.inputs)
        if node.op.name == "constant":
            return [self.b.constant(node.output.constant, name=node.output.name)]
        if node.op.name in ("weight", "derived"):
            x = node.output
            return [self.b.weight_node(node.op.name, x.type, x.name, **node.attributes)]
        if node.op.name == "loop":
            body = partial(self.block, node.blocks[0])
            return self.b.loop(body, inputs[2:], trips=inputs[0], proceed=inputs[1])
        if node.op.name == "if":
            then, otherwise = (partial(self.block, block) for block in node.blocks)
            return self.b.branch(inputs[0], then, otherwise)
        if _is_unchanged(node, inputs):
            copy = Node(node.op, tuple(inputs), node.attributes, node.origin)
            return self.b.append(copy, [value.type for value in node.outputs])
        return self.emit(node, *inputs)

    def emit(self, node: Node, *inputs: Value, **changed: object) -> Sequence[Value]:
        """Add `node`'s op on other operands, with some attributes changed."""
        result = self.b(node.op.name, *inputs, **(node.attributes | changed))
        return result if isinstance(result, tuple) else (result,)


def _moves_only_floats(node: Node, inputs: list[Value]) -> bool:
    """Whether a node takes no size that a pass may have learnt, nor an operand from another op."""
    if len(node.outputs) != 1 or node.output.is_array or node.output.dtype.kind != "f":
        return False
    return all(
        new.constant is not None
        or (
            not new.is_array
            and new.dtype.kind == "f"
            and (new.node and new.node.op) is (old.node and old.node.op)
        )
        for old, new in zip(node.inputs, inputs)
    )


def _is_unchanged(node: Node, inputs: list[Value]) -> bool:
    """Whether inference would only repeat itself, as for most of a model's arithmetic.

    Scalars and vectors of integers may be sizes, of which a pass can learn more than their type.
    """
    if not (node.op.elementwise or node.op.expand or _moves_only_floats(node, inputs)):
        return False
    first = node.outputs[0]
    if first.dtype.kind in "iub" and not first.rank:
        return False
    return first.constant is None and all(
        new.type == old.type
        and (new.constant is None) == (old.constant is None)
        and not is_stacked(new)
        for old, new in zip(node.inputs, inputs)
    )
