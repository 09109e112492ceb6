"""Opens a live source: a `tf.function`, a Keras model, a graph or a loaded SavedModel."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
import tensorflow as tf

from ...base.errors import ModelError
from ...deploy.ports import unknown_name
from ...graph.builder import Builder
from ...graph.types import TensorType
from ..request import Request
from .nodes import Tensor, parse_tensor
from .program import Program, Signature
from .protos import decode_dtype
from .resources import Table, Variable, dense_entries
from .time_distributed import free_time


def concrete_function(source: Any, request: Request) -> Any:
    if isinstance(source, tf.types.experimental.ConcreteFunction):
        return source
    if hasattr(source, "layers") or hasattr(source, "build_from_config"):
        return trace_keras(source, request)
    if getattr(source, "input_signature", None) is not None:
        return source.get_concrete_function()
    if signatures := getattr(source, "signatures", None):
        name = request.signature or "serving_default"
        if name not in signatures:
            raise unknown_name("signature", name, signatures)
        return signatures[name]
    raise ModelError(
        f"expected a concrete function or a Keras model, but got {type(source).__name__}; "
        "for a tf.function, pass f.get_concrete_function(tf.TensorSpec(...))"
    )


def trace_keras(model: Any, request: Request, *, free_batch: bool = False) -> Any:
    """Trace inference. A model without `Input` layers takes its inputs from the request."""

    def declared(x: Any) -> Any:
        return _spec(x.name, (None, *x.shape[1:]) if free_batch else x.shape, x.dtype)

    symbolic = _symbolic_inputs(model)
    if symbolic is not None:
        specs = tf.nest.map_structure(declared, symbolic)
        if isinstance(specs, dict):
            specs = {key: _spec(key, spec.shape, spec.dtype) for key, spec in specs.items()}
    elif request.inputs and None not in request.inputs.values():
        dtypes = dict.fromkeys(request.inputs, tf.float32) | request.dtypes
        specs = [_spec(name, shape, dtypes[name]) for name, shape in request.inputs.items()]
        specs = specs if len(specs) > 1 else specs[0]
    else:
        raise ModelError(
            f"the Keras model {model.name!r} does not declare its inputs. Start it with an Input, "
            "give shapes as in inputs={'x': (None, 5, 3)}, or pass a concrete function."
        )
    with free_time(model):
        function = tf.function(lambda inputs: model(inputs, training=False))
        return function.get_concrete_function(specs)


def _symbolic_inputs(model: Any) -> Any:
    """Return a model's `Input`s in the structure that it takes them in, if it has any."""
    for attribute in ("input", "inputs"):
        try:
            found = getattr(model, attribute)
        except (AttributeError, ValueError):
            continue
        if found is not None:
            return found[0] if isinstance(found, list) and len(found) == 1 else found
    return None


def _spec(name: str, shape: Any, dtype: Any) -> Any:
    return tf.TensorSpec(shape, dtype, name.partition(":")[0])


def open_function(function: Any) -> Program:
    graph = function.graph
    count = len(function.inputs) - len(function.captured_inputs)
    inputs = {_input_name(x): parse_tensor(x.name) for x in function.inputs[:count]}
    if len(inputs) < count:
        inputs = {x.op.name: parse_tensor(x.name) for x in function.inputs[:count]}
    results = [parse_tensor(x.name) for x in function.outputs]
    outputs = dict(zip(output_names(function), results))
    signature = Signature(inputs, outputs, [op.name for op in graph.control_outputs])
    program = Program(graph.name, graph.as_graph_def(), signature)
    variables = {id(variable.handle): variable for variable in graph.variables}
    for outer, inner in zip(function.captured_inputs, function.inputs[count:]):
        _capture(program, parse_tensor(inner.name), outer, variables.get(id(outer)))
    return program


def _input_name(placeholder: Any) -> str:
    try:
        return placeholder.op.get_attr("_user_specified_name").decode()
    except ValueError:
        return placeholder.op.name


def output_names(function: Any) -> list[str]:
    """Return a dict's keys, in TensorFlow's sorted order, or else `output_0` and so on."""
    structure = function.structured_outputs
    count = len(function.outputs)
    is_flat = isinstance(structure, dict) and all(map(tf.is_tensor, structure.values()))
    if is_flat and len(structure) == count:
        return [str(key) for key in sorted(structure)]
    return [f"output_{position}" for position in range(count)]


def as_numpy(tensor: Any) -> np.ndarray:
    return np.array(tensor.numpy(), decode_dtype(tensor.dtype.as_datatype_enum))


def _capture(program: Program, tensor: Tensor, outer: Any, variable: Any) -> None:
    resources = program.resources
    if outer.dtype != tf.resource:
        program.captures[tensor] = partial(
            Builder.constant, contents=as_numpy(outer), name=tensor.node
        )
        return
    handle: Variable | Table = Table(tensor.node)
    if variable is not None:
        name = variable.name.removesuffix(":0")
        while name in resources.variables:
            name += f"_{len(resources.variables)}"
        resources.variables[name] = contents = as_numpy(variable.read_value())
        shape = None if variable.shape.rank is None else tuple(variable.shape)
        handle = Variable(name, TensorType(contents.dtype, shape))
    elif contents_of_table := _export_table(outer):
        resources.tables[tensor.node] = contents_of_table
    program.captures[tensor] = lambda _builder: handle


def _export_table(handle: Any) -> tuple[np.ndarray, np.ndarray] | None:
    """A handle does not tell its dtypes, so try those that tables have."""
    for key in (tf.string, tf.int64, tf.int32):
        for value in (tf.int64, tf.string, tf.int32, tf.float32, tf.float64, tf.bool):
            try:
                tf.raw_ops.LookupTableFindV2(
                    table_handle=handle, keys=tf.zeros(0, key), default_value=tf.zeros((), value)
                )
            except tf.errors.OpError:
                continue
            keys, values = tf.raw_ops.LookupTableExportV2(
                table_handle=handle, Tkeys=key, Tvalues=value
            )
            if keys.shape.rank == 1:
                return as_numpy(keys), as_numpy(values)
            buckets = as_numpy(keys), as_numpy(values)
            return dense_entries(*buckets, _refused_keys(handle, np.unique(buckets[0]), value))
    return None


def _refused_keys(handle: Any, keys: np.ndarray, dtype: Any) -> list[Any]:
    """A dense table does not tell which keys mark its free buckets, but will not look them up."""
    try:
        tf.raw_ops.LookupTableFindV2(
            table_handle=handle, keys=tf.constant(keys), default_value=tf.zeros((), dtype)
        )
    except tf.errors.InvalidArgumentError:
        if len(keys) == 1:
            return list(keys)
        return [k for half in np.array_split(keys, 2) for k in _refused_keys(handle, half, dtype)]
    return []
