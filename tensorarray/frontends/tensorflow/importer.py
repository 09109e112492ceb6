"""From a source and a request to a graph."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import tensorflow as tf

from ...base.errors import ModelError
from ...base.shape import Shape, without_symbols
from ...graph.builder import Builder
from ...graph.ir import Graph, Value
from ...graph.types import TensorType
from ..request import Request, pinned
from .files import read_graph_def
from .leniency import as_output
from .nodes import Function, Tensor
from .objects import concrete_function, open_function
from .program import PLACEHOLDERS, Program
from .resources import Variable
from .saved_model import open_saved_model
from .translator import Site, Translator, Visit


class Trace(NamedTuple):
    """A graph before any pass, and what each of the source's nodes became in it."""

    graph: Graph
    visits: dict[Site, Visit]
    program: Program
    top: Function


def open_program(source: Any, request: Request) -> Program:
    if isinstance(source, Path) and source.is_dir():
        return open_saved_model(source, request.signature)
    if isinstance(source, tf.Graph):
        source = source.as_graph_def()
    if not isinstance(source, Path | tf.compat.v1.GraphDef):
        return open_function(concrete_function(source, request))
    if request.signature is not None:
        raise ModelError(f"a GraphDef has no signatures, but {request.signature!r} was asked for")
    if isinstance(source, Path):
        return Program(source.stem, read_graph_def(source))
    return Program("model", source)


def trace(source: Any, request: Request, *, freeze: bool = True, expand: bool = False) -> Trace:
    """Translate a source. In a loop, a node's visit is that of the last trace, whose types hold.

    With `freeze=False` every variable is state, so that nothing is inferred from its contents.
    With `expand` the graph holds no composites.
    """
    try:
        program = source if isinstance(source, Program) else open_program(source, request)
        return _trace(program, request, freeze, expand)
    except RecursionError:
        raise ModelError("the model's calls, loops and branches nest too deeply") from None


def read(source: Any, request: Request) -> Graph:
    return trace(source, request).graph


def _trace(program: Program, request: Request, freeze: bool = True, expand: bool = False) -> Trace:
    outputs = program.outputs(request)
    inputs = {}
    for name, (tensor, pin) in program.inputs(request, list(outputs.values())).items():
        own = program.own_type(tensor)
        is_inner = program.nodes[tensor.node].op not in (*PLACEHOLDERS, "PlaceholderWithDefault")
        shape = (
            _inferred_shape(program, tensor) if is_inner and own.shape is pin is None else own.shape
        )
        inputs[name] = tensor, TensorType(own.dtype, pinned(name, shape, pin))
    effects = program.signature.effects if program.signature and not request.outputs else []
    state: dict[str, Variable] = {}
    while True:  # Which variables are state shows only once they are seen to be assigned.
        b = Builder(program.name, fold=request.fold, replaceable=request.replaceable)
        b.expands = expand
        translator = Translator(b, program.library, program.resources)
        try:
            top, results = _translate(
                program, translator, inputs, outputs, effects, list(state.values())
            )
        except ModelError:
            if not _new_state(translator, state, freeze):
                raise
            continue
        if not _new_state(translator, state, freeze):
            return Trace(b.finish(results), translator.visits, program, top)


def _new_state(translator: Translator, state: dict[str, Variable], freeze: bool) -> bool:
    known, stored = len(state), translator.resources.variables
    state.update({name: v for name, v in translator.assigned.items() if name in stored})
    state.update({} if freeze else translator.read)
    return len(state) > known


def _translate(
    program: Program,
    translator: Translator,
    inputs: dict[str, tuple[Tensor, TensorType]],
    outputs: dict[str, Tensor],
    effects: list[str],
    state: Sequence[Variable],
) -> tuple[Function, dict[str, Value]]:
    b = translator.b
    fed = {tensor: b.input(name, type_) for name, (tensor, type_) in inputs.items()}
    fed = {tensor: make(b) for tensor, make in program.captures.items()} | fed
    for variable in state:
        initial = program.resources.variables[variable.name]
        b.state(variable.name, initial, TensorType(initial.dtype, variable.type.shape))
    function = program.function(list(fed), list(outputs.values()), effects)
    results = dict(
        zip(outputs, map(translator.tensor, translator.call(function, list(fed.values()))))
    )
    for name, value in results.items():
        if not isinstance(value, Value):
            raise ModelError(f"output {name!r} is the handle of a resource, not a tensor")
    return function, {name: as_output(translator, x) for name, x in results.items()}


def _inferred_shape(program: Program, tensor: Tensor) -> Shape:
    """Return the shape that the nodes before an inner tensor give it, if they can be read."""
    try:
        (value,) = _trace(program, Request(outputs=(str(tensor),))).graph.body.results[:1]
    except ModelError:
        return None
    return without_symbols(value.shape)
