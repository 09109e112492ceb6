"""Runs a source in TensorFlow itself, to check a conversion against."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from types import FunctionType
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.python.eager import cancellation

from ..original import Capture, Named, Original, Timing
from ..request import Request
from ..snapshot import Saved, Undo, package_of
from .files import read_saved_model, without_wildcards
from .importer import open_program, read
from .nodes import needed_nodes
from .objects import concrete_function
from .program import Program
from .saved_model import choose_signature

# What these do cannot be undone.
_LASTING = ("LookupTableInsert", "LookupTableRemove", "Iterator", "Queue", "WriteFile", "Save")
_DRAWS = ("Random", "TruncatedNormal", "ParameterizedTruncatedNormal", "Multinomial")
_FEW_STEPS = 40
_STOCK = ("keras.", "tf_keras.", "tensorflow.")


def captures(source: Any, request: Request) -> Iterator[Capture]:
    if isinstance(source, Path | tf.Graph | tf.compat.v1.GraphDef):
        yield Capture(read(source, request), partial(_in_a_session, source, request))
        return
    model = source if hasattr(source, "build_from_config") or hasattr(source, "layers") else None
    function = _traced(model, request) if model is not None else concrete_function(source, request)
    program = open_program(function, request)
    is_live = not any(node.op.startswith(_LASTING) for node in _nodes(program))
    yield Capture(read(program, request), partial(_called, function, program, model), is_live)


def _traced(model: Any, request: Request) -> Any:
    """Undo what tracing changes in a Keras model, unless that is what builds it."""
    count, restore = len(model.variables), Undo(model, _save).restore
    try:
        return concrete_function(model, request)
    finally:
        if len(model.variables) == count:
            restore()


def _nodes(program: Program) -> Iterator[Any]:
    yield from program.graph_def.node
    for function in program.graph_def.library.function:
        yield from function.node_def


def _is_defined(program: Program) -> bool:
    """Past its length, a `BlockLSTM` fills in only `cs` and `h`, its outputs 1 and 6."""
    nodes = list(_nodes(program))
    blocks = {node.name for node in nodes if node.op in ("BlockLSTM", "BlockLSTMV2")}
    reads = ([*text.split(":"), "0"] for node in nodes if blocks for text in node.input)
    if any(name in blocks and port not in ("1", "6", "cs", "h") for name, port, *_ in reads):
        return False
    return not any(node.op == "Empty" and not node.attr["init"].b for node in nodes)


def _save(item: Any) -> Saved | None:
    kind = type(item)
    if issubclass(kind, tf.Variable) and package_of(item) == "tensorflow":
        if not hasattr(item, "handle") or not tf.executing_eagerly():
            return Saved()
        return Saved(partial(item.assign, item.read_value()))  # It is copied only when written.
    if package_of(item) != "tensorflow" or issubclass(kind, list | dict) or kind is tf.Module:
        return None
    return Saved(parts=[getattr(item, "__wrapped__", None)] if "Wrapper" in kind.__name__ else ())


def _has_own_code(model: Any) -> bool:
    """Whether a call may do what its trace does not. `TimeDistributed` is traced in our own way."""
    layers = [] if model is None else list(model._flatten_layers())
    parts = [*map(type, layers), *(x for layer in layers for x in vars(layer).values())]
    code = [x for x in parts if isinstance(x, type | FunctionType)]
    return any(
        x.__name__ == "TimeDistributed" or not str(x.__module__).startswith(_STOCK) for x in code
    )


def _called(function: Any, program: Program, model: Any, timing: Timing | None) -> Original:
    """A Keras model with the user's own code is judged by its eager call, which is much slower."""
    assert program.signature is not None
    inputs, outputs = list(program.signature.inputs), list(program.signature.outputs)
    placeholders = function.inputs[: len(inputs)]
    restore = Undo([model, *function.graph.variables], _save).restore

    def as_graph(*tensors: Any) -> Any:
        return function._call_flat(list(tensors), function.captured_inputs)

    def eagerly(*tensors: Any) -> Any:
        (specs,), _ = function.structured_input_signature
        return model(tf.nest.pack_sequence_as(specs, tensors, True), training=False)

    def as_keras(*tensors: Any) -> Any:
        """A new trace also runs the layers' Python, and is quicker than many eager steps."""
        is_long = has_loops and any(x.shape.rank > 1 and x.shape[1] > _FEW_STEPS for x in tensors)
        return (tf.function(lambda *x: eagerly(*x)) if is_long else eagerly)(*tensors)

    has_loops = any(node.op.endswith("While") for node in _nodes(program))
    call: Callable[..., Any] = as_keras if not timing and _has_own_code(model) else as_graph
    if any(node.op.startswith(_DRAWS) for node in _nodes(program)):
        # Each such op has a generator inside it. In another function it has another.
        specs = [tf.TensorSpec(x.shape, x.dtype) for x in placeholders]
        call = tf.function(as_graph, input_signature=specs, autograph=False)
    manager = cancellation.CancellationManager()

    def run(given: Named) -> Named:
        tensors = [tf.constant(given[name], x.dtype) for name, x in zip(inputs, placeholders)]
        with cancellation.CancellationManagerContext(manager):
            result = call(*tensors)
        flat = [x for x in tf.nest.flatten(result, expand_composites=True) if x is not None]
        return {name: _plain(x) for name, x in zip(outputs, flat)}

    return Original(run, restore, manager.start_cancel, _is_defined(program))


def _in_a_session(source: Any, request: Request, timing: Timing | None) -> Original:
    program = open_program(source, request)
    outputs = program.outputs(request)
    inputs = {
        name: tensor for name, (tensor, _) in program.inputs(request, [*outputs.values()]).items()
    }
    roots = [tensor.node for tensor in (*outputs.values(), *inputs.values())]
    config = tf.compat.v1.ConfigProto()
    if timing and timing.threads:
        config.intra_op_parallelism_threads, config.inter_op_parallelism_threads = timing.threads, 1
    sessions: list[Any] = []

    def run(given: Named) -> Named:
        if not sessions:
            sessions.append(_session(source, request, program, roots, config))
        feeds = {str(inputs[name]): value for name, value in given.items()}
        fetched = sessions[0].run({name: str(tensor) for name, tensor in outputs.items()}, feeds)
        return {name: _plain(value) for name, value in fetched.items()}

    def close() -> None:
        """This also ends a call in progress."""
        with suppress(IndexError):
            sessions.pop().close()

    return Original(run, close, close, _is_defined(program))


def _session(source: Any, request: Request, program: Program, roots: list[str], config: Any) -> Any:
    session = tf.compat.v1.Session(graph=tf.Graph(), config=config)
    with session.graph.as_default():
        if isinstance(source, Path) and source.is_dir():
            meta, _ = choose_signature(read_saved_model(source), request.signature)
            with without_wildcards(source) as folder:
                tf.compat.v1.saved_model.load(session, list(meta.meta_info_def.tags), str(folder))
        else:  # Unused nodes may have ops that TensorFlow no longer knows.
            needed = needed_nodes(program.nodes, roots, ())
            part = tf.compat.v1.GraphDef(library=program.graph_def.library)
            part.versions.CopyFrom(program.graph_def.versions)
            part.node.extend(node for node in program.graph_def.node if node.name in needed)
            for node in part.node:
                node.device = ""
                node.attr.pop("_class", None)
            tf.import_graph_def(part, name="")
    return session


def _plain(value: Any) -> Any:
    """A layer that is called eagerly may return a Python number."""
    if type(value) in (int, float, bool):
        return value
    value = value.numpy() if hasattr(value, "numpy") else value
    return np.asarray(value, object if isinstance(value, bytes) else None)
