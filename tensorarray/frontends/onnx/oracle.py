"""Runs a source in onnxruntime, to check a conversion against."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import onnx

from ...base.errors import ModelError
from ..original import Capture, Original, Timing
from ..request import Request
from .files import resolve_links
from .importer import Importer, read
from .protos import encode_type


def captures(source: Any, request: Request) -> Iterator[Capture]:
    yield Capture(read(source, request), partial(_original, source, request))


def _original(source: Any, request: Request, timing: Timing | None) -> Original:
    try:
        import onnxruntime
    except ImportError:
        raise ModelError("checking needs onnxruntime: `pip install onnxruntime`") from None
    importer = Importer(source)
    graph = importer.translate(request)
    model = onnx.ModelProto()
    model.CopyFrom(importer.model)
    types = {name: value.type for name, value in zip(graph.inputs, graph.body.parameters)}
    _cut(model.graph, importer, types, graph.outputs)
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    if timing is None:  # It is slower, but else int8 sums overflow on an x86 CPU with no VNNI.
        options.add_session_config_entry("session.x64quantprecision", "1")
    elif timing.threads:
        options.intra_op_num_threads, options.inter_op_num_threads = timing.threads, 1
    if importer.path:
        key = "session.model_external_initializers_file_folder_path"
        options.add_session_config_entry(key, resolve_links(model, importer.path))
    with _reported():
        session = onnxruntime.InferenceSession(
            model.SerializeToString(), options, ["CPUExecutionProvider"]
        )
    running = onnxruntime.RunOptions()
    running.log_severity_level = 4

    def run(given: dict[str, Any]) -> dict[str, Any]:
        feeds = {
            name: _recoded(x, bytes, bytes.decode) for name, x in given.items() if x is not None
        }
        with _reported():
            results = session.run(graph.outputs, feeds, running)
        return {name: _recoded(x, str, str.encode) for name, x in zip(graph.outputs, results)}

    stop = partial(setattr, running, "terminate")
    return Original(run, restore=partial(stop, False), cancel=partial(stop, True))


def _cut(proto: Any, importer: Importer, inputs: dict[str, Any], outputs: list[str]) -> None:
    """Leave in a GraphProto only what lies between these inputs and outputs."""
    source = importer.graph
    originals = dict(zip(source.nodes, importer.model.graph.node))
    nodes = source.needed(outputs, inputs)
    read = {*outputs, *(name for node in nodes for name in node.reads)}
    for position in reversed(range(len(proto.initializer))):
        if (name := proto.initializer[position].name) in inputs or name not in read:
            del proto.initializer[position]
    for field in ("node", "input", "output"):
        proto.ClearField(field)
    proto.node.extend(originals[node] for node in nodes)
    for node in proto.node:
        node.output[:] = [f"{name}/replaced" if name in inputs else name for name in node.output]
    for name in dict.fromkeys([*inputs, *(name for name in source.inputs if name in read)]):
        own = source.declared.get(name) if name in source.inputs else None
        proto.input.add(name=name, type=own or encode_type(inputs[name]))
    for name in outputs:
        proto.output.add(name=name, type=source.declared.get(name))


def _recoded(value: Any, kind: type, recode: Callable[[Any], Any]) -> Any:
    """Strings are bytes here, and text in onnxruntime."""
    if value is None:
        return None
    if isinstance(value, list):
        return [_recoded(item, kind, recode) for item in value]
    value = np.asarray(value)
    if not value.dtype.hasobject:
        return value
    items = [recode(item) if isinstance(item, kind) else item for item in value.flat]
    return np.array(items, object).reshape(value.shape)


@contextmanager
def _reported() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # onnxruntime's errors have no other common base.
        raise ModelError(f"onnxruntime cannot run the original model: {error}") from None
