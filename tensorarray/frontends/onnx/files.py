"""Opens a model, and reads the tensor data that lies beside it."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import DecodeError, Message

from ...base.errors import ModelError


def text(name: str | bytes) -> str:
    """Protobuf gives bytes for a string that is not UTF-8."""
    return name if isinstance(name, str) else name.decode(errors="backslashreplace")


def open_model(source: Any) -> tuple[Any, Path | None]:
    """Return the ModelProto, without its external data, and its path if it has one."""
    if isinstance(source, onnx.ModelProto):
        return _checked(source, "the model"), None
    if not isinstance(source, Path):
        raise ModelError(f"expected a path or an onnx.ModelProto, but got {type(source).__name__}")
    try:
        # NumPy reads into huge pages, which takes half the time.
        model = onnx.ModelProto.FromString(np.fromfile(source, np.uint8).data)
    except OSError as error:
        raise ModelError(f"cannot read {str(source)!r}: {error.strerror}") from None
    except (DecodeError, UnicodeError):
        raise ModelError(
            f"{str(source)!r} starts as an ONNX file, but it is truncated or damaged, or its "
            "graphs nest deeper than protobuf's limit. Copy or export it again."
        ) from None
    return _checked(model, repr(str(source))), source


def _checked(model: Any, label: str) -> Any:
    if not model.graph.output:
        missing = "graph with outputs"
    elif not model.opset_import and model.ir_version >= 3:
        missing = "opset"
    else:
        return model
    raise ModelError(f"{label} has no {missing}: it is truncated or damaged. Export it again.")


def data_files(path: Path) -> set[Path]:
    """Return the existing files in which the model at `path` says that it keeps tensor data."""
    tensors = _tensors(open_model(path)[0])
    locations = {_entries(t).get("location", "") for t in tensors if t.data_location == t.EXTERNAL}
    return {path.parent / name for name in locations if os.path.isfile(path.parent / name)}


def resolve_links(model: Any, model_path: Path) -> str:
    """Make `model` name its data files without links, and return the folder they are named from.

    onnxruntime follows no link out of a model's folder, unless it opened the model itself.
    """
    root = os.path.commonpath([model_path.parent.resolve(), model_path.resolve().parent])
    for entry in (entry for tensor in _tensors(model) for entry in tensor.external_data):
        path = model_path.parent / text(entry.value)
        if entry.key == "location" and os.path.isfile(path):
            if not _is_beside(model_path, text(entry.value)):
                raise ModelError(f"the external data {entry.value!r} is outside the model's folder")
            entry.value = os.path.relpath(path.resolve(), root)
    return root


def _tensors(message: Any) -> Iterator[Any]:
    """Yield the TensorProtos at any depth: in graphs, functions, attributes and sparse tensors."""
    if isinstance(message, onnx.TensorProto):
        yield message
        return
    for field, value in message.ListFields():
        if field.message_type:
            for part in [value] if isinstance(value, Message) else value:
                yield from _tensors(part)


def _entries(tensor: Any) -> dict[str, str]:
    return {entry.key: text(entry.value) for entry in tensor.external_data}


def _is_beside(model_path: Path, location: str) -> bool:
    """Whether a data file is in the model's folder, or is a link that leads where the model does.

    In a Hugging Face cache, the model and its data are both links into one folder of blobs.
    """
    written, target = PureWindowsPath(location), (model_path.parent / location).resolve()
    is_linked_alike = ".." not in written.parts and target.parent == model_path.resolve().parent
    is_inside = target.is_relative_to(model_path.parent.resolve())
    return not written.anchor and (is_inside or is_linked_alike)


def external_bytes(tensor: Any, model_path: Path | None, size: int) -> bytes:
    """Return a tensor's external data, which must be `size` bytes."""
    entries = _entries(tensor)
    location = entries.get("location", "")

    def refusal(problem: str) -> ModelError:
        return ModelError(f"the external data of {tensor.name!r}, in {location!r}, {problem}")

    if model_path is None:
        raise refusal("is not loaded. Pass the model's path instead of its ModelProto.")
    try:
        offset, length = int(entries.get("offset", 0)), int(entries.get("length", size))
    except ValueError:
        raise refusal("has an offset or a length that is not an integer") from None
    if length != size:
        raise refusal(f"must be {size:,} bytes long for its shape, but it is {length:,}")
    try:
        path = model_path.parent / location
        if not _is_beside(model_path, location):
            raise refusal("lies outside the model's folder. Put the file itself beside the model.")
        if not path.is_file():
            raise refusal("is missing. Copy it along with the model.")
        with path.open("rb") as file:
            total = os.fstat(file.fileno()).st_size
            if min(offset, length) < 0 or offset + length > total:
                raise refusal(
                    f"is {length:,} bytes at offset {offset:,}, but the file has {total:,}: "
                    "one of the two files is truncated or damaged"
                )
            file.seek(offset)
            return file.read(length)
    except ModelError:
        raise
    except (OSError, RuntimeError, ValueError) as error:  # A loop of links, or a NUL in the name.
        raise refusal(f"cannot be read: {error}") from None
