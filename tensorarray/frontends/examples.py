"""Works out from a graph which inputs it is likely to accept."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from ..base.shape import Dim, Dims
from ..base.symbols import Symbol
from ..graph.ir import Graph, Node, Value


def examples(graph: Graph) -> dict[str, dict[str, Any]]:
    """Return the port options that describe them: the dims and numbers that the ops call for."""
    inputs = dict(zip(graph.body.parameters, graph.inputs))
    dims: dict[Dim, int] = {}
    options: dict[str, dict[str, Any]] = {name: {} for name in graph.inputs}
    for free, size in equal_dims(graph):
        if isinstance(size, int) and size > 1:
            dims.setdefault(free, size)
    for node in graph.body.walk():
        if node.op.name in ("equal", "not_equal") and node.inputs[0] in inputs:
            x, y = node.inputs
            if x.rank == 0 and x.dtype.kind == "i" and isinstance(y.as_dim, int):
                options[inputs[x]].setdefault("example_number", y.as_dim)
    for value, name in inputs.items():
        if value.shape is not None:
            shape = (dim if isinstance(dim, int) else dims.get(dim) for dim in value.shape)
            options[name]["example_shape"] = tuple(shape)
    return options


def equal_dims(graph: Graph) -> Iterator[tuple[Symbol, Dim]]:
    """Yield each free dim with a dim that some op needs it to equal, or to broadcast with."""
    starts: dict[Value, Value] = {}
    for node in graph.body.walk():
        if node.op.name == "loop":
            starts.update(zip(node.blocks[0].parameters[1:], node.inputs[2:]))
        for pair in _equal_dims(node, [starts.get(x, x).shape or () for x in node.inputs]):
            for free, other in (pair, pair[::-1]):
                if isinstance(free, Symbol):
                    yield free, other


def _equal_dims(node: Node, shapes: list[Dims]) -> Iterator[tuple[Dim, Dim]]:
    name = node.op.name
    if name in ("matmul", "conv") and shapes[0] and len(shapes[1]) > 1:
        yield shapes[0][-1], shapes[1][-2]
    elif name == "ensure_shape":
        wanted = node.inputs[1].made_by("dims")
        yield from zip(shapes[0], (x.as_dim for x in wanted.inputs) if wanted else ())
    elif name == "loop":
        for start, result in zip(shapes[2:], node.blocks[0].results[1:]):
            yield from zip(start, result.shape or ())
    elif node.op.elementwise and len(shapes) > 1:
        yield from zip(shapes[-1][::-1], shapes[-2][::-1])
        if name in ("equal", "not_equal") and node.inputs[0].symbol and not any(shapes):
            yield node.inputs[0].symbol, node.inputs[1].as_dim
