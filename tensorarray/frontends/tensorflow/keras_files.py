"""The front end for .keras and .h5 files. Keras opens one, and it is then read as a live model."""

from __future__ import annotations

import json
import shutil
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import h5py
import keras

from ...base.errors import ModelError
from ..original import Capture
from ..request import Request
from . import oracle
from .keras_versions import Writer, restore_meaning, with_old_defaults
from .objects import trace_keras


def captures(source: Path, request: Request) -> Iterator[Capture]:
    for capture in oracle.captures(_traced(source, request), request):
        capture.graph.name = source.stem
        yield replace(capture, is_live=False)


def _traced(path: Path, request: Request) -> Any:
    if request.signature is not None:
        raise ModelError(f"a Keras file has no signatures, but {request.signature!r} was asked for")
    model = _open(path, request.trust)
    # A Sequential without an Input records the size of the first batch that it happened to see.
    free_batch = type(model).__name__ == "Sequential" and not _is_stateful(model)
    try:
        function = trace_keras(model, request, free_batch=free_batch)
    except ModelError:
        raise
    except Exception as error:  # A layer may raise anything.
        raise ModelError(f"Keras cannot run the model in {str(path)!r}: {_cause(error)}") from error
    function.model = model  # A function holds its variables only weakly.
    return function


def _is_stateful(model: Any) -> bool:
    return any(getattr(layer, "stateful", False) for layer in model._flatten_layers())


def _open(path: Path, trust: bool) -> Any:
    library, advice = keras, ""
    try:
        suffix, writer = _format(path)
        if writer.is_before_3:
            if not trust:
                raise _untrusted(path, "a Keras 2 file, which Keras 2 has no safe way to open")
            advice = " It is from Keras 2, which `pip install tf_keras` adds."
            with suppress(ImportError):  # Keras 3 reads some of these files.
                import tf_keras

                library, advice = tf_keras, ""
        if library is keras and keras.backend.backend() != "tensorflow":
            raise ModelError(
                f"Keras models are read through TensorFlow, but Keras runs on "
                f"{keras.backend.backend()} here. Set KERAS_BACKEND=tensorflow."
            )
        with tempfile.TemporaryDirectory() as scratch:  # Keras goes by the extension.
            named = path.absolute()
            if path.suffix != suffix and not path.is_dir():
                named = Path(scratch, f"model{suffix}")
                try:
                    named.symlink_to(path.absolute())
                except OSError:  # On Windows few users may make links.
                    shutil.copyfile(path, named)
            if suffix == ".h5" and writer.is_before_3:
                named = with_old_defaults(named, Path(scratch))
            model = library.models.load_model(str(named), compile=False, safe_mode=not trust)
        restore_meaning(model, writer)
        return model
    except ModelError:
        raise
    except Exception as error:  # So may Keras, on a layer that it does not know.
        if not trust and ("safe_mode" in str(error) or "unsafe_deserialization" in str(error)):
            raise _untrusted(path, "a Keras file that holds code, as of a Lambda layer") from None
        raise ModelError(
            f"Keras cannot open {str(path)!r}: {_cause(error)}\n  If it has layers of your own, "
            f"load it in Python, where they are defined, and pass the model.{advice}"
        ) from error


def _format(path: Path) -> tuple[str, Writer]:
    """Return the extension that suits the content, and the Keras that wrote it."""
    if h5py.is_hdf5(path):
        with h5py.File(path, "r") as file:
            texts = file.attrs.get("keras_version", "2."), file.attrs.get("backend", "tensorflow")
        return ".h5", Writer(*(x.decode() if isinstance(x, bytes) else str(x) for x in texts))
    if path.is_dir():
        metadata = (path / "metadata.json").read_bytes()
    else:
        with zipfile.ZipFile(path) as archive:
            metadata = archive.read("metadata.json")
    return ".keras", Writer(str(json.loads(metadata)["keras_version"]))


def _untrusted(path: Path, what: str) -> ModelError:
    return ModelError(
        f"{str(path)!r} is {what}: opening it may run its code. If you trust it, pass trust=True "
        "(--trust)."
    )


def _cause(error: Exception) -> str:
    """Keras puts the whole configuration of each enclosing layer ahead of the reason."""
    reason = str(error).rpartition("Exception encountered: ")[2].partition("Full object config")[0]
    return " ".join(reason.split())[:400] or type(error).__name__
