"""Builds ONNX models, and compares their conversions with onnxruntime."""

import io
import warnings

import numpy as np
import onnx
import onnxruntime

from .compare import assert_converts


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).normal(size=shape).astype(np.float32)


def parse(graph, opset=18, **weights):
    """Return the model of a graph in ONNX's text syntax, with `weights` as its initializers."""
    header = f'<ir_version: 9, opset_import: ["" : {opset}, "local" : 1]>'
    model = onnx.parser.parse_model(f"{header}\n{graph}")
    for name, value in weights.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(value), name))
    return model


def export(module, example, opset):
    """Export a PyTorch module. The first two axes of each input are left free."""
    import torch

    tensors = tuple(map(torch.as_tensor, example))
    axes = {
        f"x{i}": {k: f"x{i}_{k}" for k in range(min(x.ndim - 1, 2))} for i, x in enumerate(tensors)
    }
    file = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):
        options = {"input_names": list(axes), "dynamic_axes": axes, "opset_version": opset}
        torch.onnx.export(module.eval(), tensors, file, dynamo=False, **options)
    return onnx.load_from_string(file.getvalue())


def open_session(source, as_written=False):
    options = onnxruntime.SessionOptions()
    if as_written:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    data = source.SerializeToString() if isinstance(source, onnx.ModelProto) else str(source)
    return onnxruntime.InferenceSession(data, options)


def assert_like_onnxruntime(source, *calls, **options):
    """Compare on each of `calls`, a list of inputs. Returns the last converted model."""
    session = open_session(source)
    names = [port.name for port in session.get_inputs()]
    calls = [[x if isinstance(x, list) else np.asarray(x) for x in inputs] for inputs in calls]
    pairs = [(inputs, session.run(None, dict(zip(names, inputs, strict=True)))) for inputs in calls]
    return assert_converts(source, pairs, **options)


class Fed:
    """An input of `model_of`, with an array for each call. Dims that differ are free."""

    def __init__(self, *arrays):
        self.arrays = list(map(np.asarray, arrays))


def model_of(nodes, outputs, opset=21, **tensors):
    """Return the model of some nodes in ONNX's text syntax, and the inputs of each call.

    A tensor is `Fed`, or else stored. `ms.` stands for onnxruntime's domain.
    """
    fed = {name: x.arrays for name, x in tensors.items() if isinstance(x, Fed)}
    stored = {name: x for name, x in tensors.items() if name not in fed}
    model = parse(f"g () => () {{ {nodes.replace('ms.', 'com.microsoft.')} }}", opset, **stored)
    model.ir_version = 10
    model.opset_import.add(domain="com.microsoft", version=1)
    for name, arrays in fed.items():
        dims = [x[0] if len(set(x)) == 1 else None for x in zip(*(x.shape for x in arrays))]
        kind = onnx.helper.np_dtype_to_tensor_dtype(arrays[0].dtype)
        model.graph.input.append(onnx.helper.make_tensor_value_info(name, kind, dims))
    for name in outputs.split():
        model.graph.output.add(name=name)
    count = max(map(len, fed.values()))
    return model, [[x[k % len(x)] for x in fed.values()] for k in range(count)]


def assert_like_its_nodes(model, calls, **options):
    """Compare with onnxruntime, which runs each node as it is written."""
    session = open_session(model, as_written=True)
    names = [port.name for port in session.get_inputs()]
    pairs = [(inputs, session.run(None, dict(zip(names, inputs, strict=True)))) for inputs in calls]
    return assert_converts(model, pairs, **options)
