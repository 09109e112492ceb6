"""Finds where the contents of a model's inputs, and not just their shapes, decide a size."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from ..base.shape import static_shape
from ..graph.ir import Block, Graph, Node, Value

_MEASURES = ("shape", "dim")
# Beside an op's shapes, the operands from this position on decide its result's size.
_SIZED_FROM = dict.fromkeys(("argwhere", "unique", "suppress_boxes", "ctc_beams", "range"), 0)
_SIZED_FROM |= dict.fromkeys(("index", "repeat", "split", "top_k", "trace_beams"), 1)


def _sizing_operands(node: Node) -> Sequence[Value]:
    shapes = [x for k, x in enumerate(node.inputs) if k in node.op.shape_operands]
    return [*shapes, *node.inputs[_SIZED_FROM.get(node.op.name, len(node.inputs)) :]]


def _sized_by(block: Block, data: set[Value], is_chosen: bool) -> Iterator[Node]:
    """Add to `data` what is computed from it. The data decides whether a block `is_chosen` runs."""
    for node in block.nodes:
        steering, sources = list[Value](), list[Sequence[Value]]()
        if node.op.name == "loop":
            (body,) = node.blocks
            steering = [*node.inputs[:2], body.results[0]]
            sources = [*zip(node.inputs[2:], body.results[1:])]
            for parameter, given in zip(body.parameters, [(), *sources]):
                if data.intersection([*given, *steering]):
                    data.add(parameter)
        elif node.op.name == "if":
            steering, sources = [*node.inputs], [*zip(*(x.results for x in node.blocks))]
        elif node.op.name not in _MEASURES:
            sources = [node.inputs] * len(node.outputs)
        is_steered = bool(data.intersection(steering))
        for inner in node.blocks:
            yield from _sized_by(inner, data, is_chosen or is_steered)
        for value, given in zip(node.outputs, sources):
            if is_steered or not node.op.pure or data.intersection(given):
                data.add(value)
        if is_chosen or is_steered or data.intersection(_sizing_operands(node)):
            if any(static_shape(x.shape) is None for x in node.outputs):
                yield node


def node_sized_by_data(graph: Graph) -> Node | None:
    """A stream's flag and counters are not data. Any other model's state is."""
    body, given = graph.body, len(graph.inputs)
    data = set(body.parameters[: given - 1] if graph.stream else body.parameters)
    variables = list(zip(body.parameters[given:], body.results[len(graph.outputs) :]))
    while True:
        known = len(data)
        if node := next(_sized_by(body, data, False), None):
            return node
        data.update(old for old, new in variables if new in data)
        if len(data) == known:
            return None
