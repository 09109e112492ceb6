"""Turns a source's graph into the stream that the user asked for."""

from __future__ import annotations

from ..base.errors import ModelError
from ..base.shape import format_shape
from ..deploy.ports import own_name, unknown_name
from ..graph.ir import Graph
from .request import Request


def streamed(graph: Graph, request: Request) -> Graph:
    """A graph with unsupported ops is left whole, so that they are what the user is told of."""
    if not request.stream:
        return graph
    axes = _axes(graph, request.stream)
    if graph.stream and graph.stream.inputs != axes:
        raise ModelError(
            f"the model is already a stream along {graph.stream.inputs}, so it cannot become one "
            f"along {axes}. Leave out stream= (--stream), or give the model that it came from."
        )
    if graph.stream or graph.unsupported():
        return graph
    from ..transforms.streaming import stream_graph  # Other models need not wait for it.

    return stream_graph(graph, axes, fold=request.fold)


def _axes(graph: Graph, asked: dict[str, int]) -> dict[str, int]:
    """Return the axes under the graph's own names, counted from the front."""
    inputs, axes = dict(zip(graph.given_inputs, graph.body.parameters)), {}
    for spelled, axis in asked.items():
        name = own_name(spelled, graph.given_inputs)
        if name not in inputs:
            raise unknown_name("input", spelled, inputs)
        if name in axes:
            raise ModelError(f"stream names the input {name!r} twice: {list(asked)}")
        shape = inputs[name].shape
        if inputs[name].is_array:
            raise ModelError(
                f"input {name!r} is a list or is optional, and only a tensor can be streamed. "
                "Let the model take one tensor with a time axis."
            )
        if shape is None:
            raise ModelError(
                f"the rank of input {name!r} is unknown, so it cannot be streamed. Give its "
                "shape, such as (1, None, 10), with inputs= (--input)."
            )
        if not -len(shape) <= axis < len(shape):
            raise ModelError(
                f"input {name!r} has {len(shape)} dims, so it cannot be streamed along axis {axis}"
            )
        if isinstance(shape[axis], int):
            raise ModelError(
                f"input {name!r} has the shape {format_shape(shape)} in the model, so axis {axis} "
                "cannot take pieces of any length. Save or convert the model with that dim free."
            )
        axes[name] = axis % len(shape)
    return axes
