"""Tells from a source's content, never its extension, which front end reads it."""

from __future__ import annotations

import lzma
import mmap
import os
import tarfile
import zipfile
import zlib
from pathlib import Path
from typing import Any

from ..base.errors import ModelError
from ..deploy.model import Model
from ..deploy.program import is_converted
from . import foreign
from .request import Function
from .scripts import script_file

SAVED_MODEL_FILES = ("saved_model.pb", "saved_model.pbtxt")
_SUPPORTED = (
    "a GraphDef, a SavedModel, a Keras, ONNX, .pt2 or TorchScript file, or a converted folder"
)
_DAMAGED = "a truncated or damaged archive. Copy or download it again"
_KERAS_FILES = {"config.json", "metadata.json", "model.weights.h5"}
_SAVED_MODEL_START = b"\x08\x01\x12"  # An ONNX file of the first IR version starts so too.
_ONNX_GRAPH, _ONNX_RAW_DATA, _FIRST_CORE_ML_MODEL = 7, 9, 200  # Numbers of protobuf fields.


def detect(source: Any) -> tuple[str, Any]:
    """Return (kind, source); a path comes back as the `Path` of the file or folder to read.

    The kinds are converted (a folder or a `Model`), tensorflow, keras (a saved model, not a live
    one), onnx, torch, jax and script (`FILE.py:NAME`).
    """
    if not isinstance(source, str | os.PathLike):
        return _object_kind(source), source
    path = Path(source)
    try:
        return _folder_kind(path) if path.is_dir() else _file_kind(path)
    except FileNotFoundError:
        if (script := script_file(path)) and script.is_file():
            return "script", path
        if Path(f"{path}.index").exists():
            raise _refusal(path, foreign.CHECKPOINT) from None
        raise ModelError(f"there is no file or folder {str(path)!r}") from None
    except OSError as error:
        raise ModelError(f"cannot read {str(path)!r}: {error.strerror or error}") from None


def saved_model_file(folder: Path) -> Path | None:
    files = sorted(path for path in folder.iterdir() if path.name.lower() in SAVED_MODEL_FILES)
    return files[0] if files else None


def _refusal(path: Path, what: str) -> ModelError:
    return ModelError(f"{str(path)!r} is {what}.\n  Expected {_SUPPORTED}.")


def _object_kind(source: Any) -> str:
    if isinstance(source, Model):
        return "converted"
    if isinstance(source, Function):
        return "python"
    packages = {cls.__module__.partition(".")[0] for cls in type(source).__mro__}
    if packages & {"tensorflow", "keras", "tf_keras"}:
        return "tensorflow"
    if "torch" in packages:
        return "torch"
    if any(package.startswith("onnx") for package in packages):
        return "onnx"
    if "jax" in packages and type(source).__name__ == "Exported":
        raise ModelError(f"this is {foreign.JAX_EXPORT}")
    if "flax" in packages and getattr(source, "scope", True) is None:
        raise ModelError(
            "a Flax Linen module holds no weights; pass functools.partial(module.apply, variables)"
        )
    if callable(source) and not isinstance(source, type):
        return "jax"
    got = f"the class {source.__name__}" if isinstance(source, type) else type(source).__name__
    raise ModelError(
        "expected a path, a concrete tf.function, a Keras model, a PyTorch module or program, or a "
        f"JAX function, but got {got}"
        + (". Weights alone are no model: pass what uses them" if isinstance(source, dict) else "")
    )


def _folder_kind(folder: Path) -> tuple[str, Path]:
    if is_converted(folder):
        return "converted", folder
    if file := saved_model_file(folder):
        _file_kind(file)
        return "tensorflow", folder
    names = sorted(path.name for path in folder.iterdir())
    if _KERAS_FILES.issubset(names):
        return "keras", folder
    raise _refusal(folder, foreign.folder(names))


def _file_kind(path: Path) -> tuple[str, Path]:
    if not path.is_file():
        path.stat()
        raise _refusal(path, "not a regular file")
    if path.stat().st_size == 0:
        raise _refusal(path, "empty")
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        head = data[:8]
        if head.startswith(b"\x89HDF"):
            return _hdf5_kind(path), path
        if head.startswith(b"PK\x03\x04"):
            return _archive_kind(path), path
        if not head.startswith(b"\x08") and _is_tar(path):  # No tar starts as ONNX does.
            raise _refusal(path, "a tar archive. Unzip it with `tar -xf`, and give the model in it")
        if what := foreign.file(path.name, data):
            raise _refusal(path, what)
    is_named = path.name.lower() in SAVED_MODEL_FILES
    may_be_saved = head.startswith(_SAVED_MODEL_START)
    if head.startswith(b"\x08") and not (is_named and may_be_saved):
        if _is_onnx(path, may_be_saved):
            return "onnx", path
    if is_named and saved_model_file(path.parent) == path:
        return "tensorflow", path.parent
    return "tensorflow", path


def _is_onnx(path: Path, may_be_saved: bool) -> bool:
    """Tell apart the protobuf messages whose first field is a number."""
    if path.suffix == ".onnx" and not may_be_saved:  # Spares the usual file a second parse.
        return True
    fields = _field_numbers(path)
    if _ONNX_GRAPH in fields:
        return True
    if max(fields, default=0) >= _FIRST_CORE_ML_MODEL:
        raise _refusal(path, foreign.CORE_ML)
    if _ONNX_RAW_DATA in fields:
        raise _refusal(path, "one ONNX tensor, such as a test's input. Give the model itself")
    return not may_be_saved


def _field_numbers(path: Path) -> set[int]:
    """Where this fails and gives none, the front end says what is missing or wrong."""
    try:
        from google.protobuf import empty_pb2, message, unknown_fields
    except ImportError:
        return set()
    try:
        parsed = empty_pb2.Empty.FromString(path.read_bytes())
        return {field.field_number for field in unknown_fields.UnknownFieldSet(parsed)}
    except message.DecodeError:
        return set()


def _hdf5_kind(path: Path) -> str:
    try:
        import h5py
    except ImportError:  # Keras needs it too, and its front end says what to install.
        return "keras"
    with h5py.File(path, "r") as file:
        if "model_config" in file.attrs:
            return "keras"
        is_keras = "layer_names" in file.attrs or {"vars", "layers"} & set(file)
    raise _refusal(path, foreign.KERAS_WEIGHTS if is_keras else foreign.HDF5_DATA)


def _is_tar(path: Path) -> bool:
    try:
        with tarfile.open(path) as archive:
            return archive.next() is not None  # A file of zeros counts as an empty archive.
    except tarfile.TarError:
        return False
    except (EOFError, zlib.error, lzma.LZMAError):
        raise _refusal(path, _DAMAGED) from None


def _archive_kind(path: Path) -> str:
    try:
        with zipfile.ZipFile(path) as archive:
            members = archive.namelist()
    except (zipfile.BadZipFile, ValueError, NotImplementedError):
        raise _refusal(path, _DAMAGED) from None
    inner = [member.partition("/")[2] for member in members]  # PyTorch adds one folder.
    is_program = "archive_format" in inner and any(x.startswith("models/") for x in inner)
    names = {member.rpartition("/")[2] for member in members}
    if is_program or names & {"constants.pkl", "serialized_exported_program.json"}:
        return "torch"
    if {"config.json", "metadata.json"}.issubset(members):
        return "keras"
    if any(name.lower() in SAVED_MODEL_FILES for name in names):
        raise _refusal(path, "a zipped SavedModel. Unzip it, and give its folder")
    raise _refusal(path, foreign.archive(members))
