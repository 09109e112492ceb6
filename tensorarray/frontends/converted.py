"""Reads a `Model` or a converted folder, from the graph that it keeps."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import numpy as np

from ..base.errors import ModelError, TensorArrayError
from ..base.streams import Stream
from ..deploy.model import Model, restarted
from ..deploy.ports import own_name, unknown_name
from ..deploy.program import Program, read_program, require_trust
from ..graph.ir import Graph
from ..graph.stored import rebuild_graph, store_graph
from ..graph.types import Type, dtype_name
from .checking.clips import WholeClips
from .original import Capture, Named, Original, Timing
from .request import Request, pinned


def captures(source: Model | Path, request: Request) -> Iterator[Capture]:
    """A model's present state becomes the first state, as that of any live source does."""
    if isinstance(source, Model):
        model = restarted(source)
        graph = _read(model._program, request, "this model")
        yield Capture(graph, partial(_original, model, graph), is_live=not model._program.graph)
    else:
        require_trust(source, request.trust)
        program = read_program(source)
        graph, opened = (
            _read(program, request, repr(str(source))),
            cache(
                lambda: Model(
                    replace(program, lost="", machine=() if program.lost else program.machine)
                )
            ),
        )
        yield Capture(graph, lambda x: _original(opened(), graph, x), is_live=not program.graph)


def graph_of(model: Model) -> Graph:
    program = model._with_present_weights(model._program)
    is_replaceable = program.replaceable is not None and bool(program.graph)
    return _read(program, Request(replaceable=is_replaceable), "a model that it calls")


def _original(source: Model, graph: Graph, _timing: Timing | None) -> Original:
    stream = source._program.stream
    model = WholeClips(source.clone(), stream) if stream else source.clone()

    def run(inputs: Named) -> Named:
        outputs = model.run(inputs)
        return {name: outputs[name] for name in graph.outputs}

    return Original(run, model.reset)


def _read(program: Program, request: Request, shown: str) -> Graph:
    if request.replaceable and (program.replaceable is None or not program.graph):
        why = "was converted with fixed weights" if program.replaceable is None else "was edited"
        raise ModelError(
            f"{shown} {why}, so the result cannot be replaceable. Give the model that it came from."
        )
    replaceable = program.replaceable if request.replaceable else None
    if not program.graph:
        program = _with_graph(program, shown)
    if request.signature is not None:
        raise ModelError(f"a converted model has no signatures, but got {request.signature!r}")
    inputs, outputs = ([port.name for port in side] for side in (program.inputs, program.outputs))
    asked = dict(zip(_own("input", [*(request.inputs or ())], inputs), request.inputs or ()))
    if request.example is None and [*asked] != [name for name in inputs if name in asked]:
        raise ModelError(
            f"a converted model keeps the order of its inputs, {inputs}, but got {[*asked]}"
        )

    def input_type(name: str, own: Type) -> Type:
        if name not in asked or not request.inputs:
            return own
        # An example may be of any dtype that a call casts.
        if request.example is None and request.dtypes.get(asked[name], own.dtype) != own.dtype:
            raise ModelError(
                f"input {name!r} was converted as {dtype_name(own.dtype)}, so it cannot become "
                f"{request.dtypes[asked[name]]}. Convert the source again."
            )
        shape = pinned(name, own.shape, request.inputs[asked[name]])
        if program.stream:
            shape = replace(request, stream=program.stream.inputs).freed(name, shape)
        return replace(own, shape=shape)

    try:
        graph = rebuild_graph(
            program.graph, program.weights, program.state, input_type, replaceable
        )
    except TensorArrayError:
        raise
    except (LookupError, TypeError, ValueError) as error:
        raise ModelError(
            f"the graph of {shown} is of another release, and this one cannot read it "
            f"({type(error).__name__}: {error}). Give the model that it came from."
        ) from error
    chosen = _own("output", [*(request.outputs or outputs)], outputs)
    if chosen != outputs:
        results = graph.body.results
        results[: len(outputs)] = [results[outputs.index(name)] for name in chosen]
        graph = replace(graph, outputs=chosen, output_paths={})
    return _fitted(graph, graph.stream) if graph.stream else graph


def _fitted(graph: Graph, stream: Stream) -> Graph:
    """Fit a stream to the outputs that were chosen, and to the dims that were pinned.

    A flush with no call before it takes the first state as its inputs, so that must have them too.
    """
    state = dict(graph.state)
    for _, value, (name, first) in zip(graph.given_inputs, graph.body.parameters, state.items()):
        dims = tuple(d if isinstance(d, int) else n for d, n in zip(value.shape or (), first.shape))
        if len(dims) == first.ndim and dims != first.shape:
            state[name] = np.zeros(dims, first.dtype)
    outputs = {name: stream.outputs[name] for name in graph.outputs}
    return replace(graph, state=state, stream=replace(stream, outputs=outputs))


def _with_graph(program: Program, shown: str) -> Program:
    """An earlier release kept no graph, and an edit to graph.py outdates one."""
    from .python.generated import read_back

    try:
        graph = read_back(program)
    except ModelError as error:
        raise ModelError(
            f"the graph.py of {shown} cannot be read back, so give the model that it came from: "
            f"{error}"
        ) from error
    weights: dict[str, np.ndarray] = {}

    def name(array: np.ndarray, _hint: str) -> str:
        weights[key := f"w{len(weights)}"] = array
        return key

    return replace(program, graph=store_graph(graph, name), weights=weights)


def _own(kind: str, names: list[str], known: list[str]) -> list[str]:
    spelled = list(dict.fromkeys(own_name(name, known) for name in names))
    for name in spelled:
        if name not in known:
            raise unknown_name(kind, name, known)
    return spelled
