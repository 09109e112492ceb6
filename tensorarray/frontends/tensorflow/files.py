"""Parses GraphDef and SavedModel files, binary or text."""

from __future__ import annotations

import glob
import io
import math
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import charset_normalizer
from google.protobuf import message, text_format
from tensorflow.core.framework.graph_pb2 import GraphDef
from tensorflow.core.protobuf.meta_graph_pb2 import MetaGraphDef
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

from ...base.errors import ModelError
from ..detect import saved_model_file

_ENCODINGS = "utf_8 utf_16 utf_16_le utf_16_be utf_32 utf_32_le utf_32_be latin_1"


def read_graph_def(path: Path) -> Any:
    data = path.read_bytes()
    try:
        graph = _parse(path, data, GraphDef, "GraphDef")
        if any(node.op for node in graph.node):
            return graph
        raise ModelError(f"{str(path)!r} holds no graph nodes; expected a frozen GraphDef")
    except ModelError:
        if _holds(path, data, MetaGraphDef, lambda meta: meta.graph_def.node):
            what = "a checkpoint's MetaGraphDef. Freeze it, or export a SavedModel"
        elif _holds(path, data, SavedModel, lambda saved: saved.meta_graphs[0].graph_def.node):
            what = "part of a SavedModel. Name it saved_model.pb, beside its variables folder"
        else:
            raise
        raise ModelError(f"{str(path)!r} is {what}") from None


def read_saved_model(folder: Path) -> Any:
    path = saved_model_file(folder)
    assert path is not None
    saved = _parse(path, path.read_bytes(), SavedModel, "SavedModel")
    if not saved.meta_graphs:
        raise ModelError(f"{str(path)!r} holds no graph; it may be truncated")
    return saved


@contextmanager
def without_wildcards(folder: Path) -> Iterator[Path]:
    """Yield a path to `folder` that TensorFlow can read variables from.

    It matches a checkpoint's path as a glob pattern and then opens it as it is, so escaping
    cannot help a name like `model[v1]`. A link can.
    """
    folder = folder.absolute()
    if glob.escape(str(folder)) == str(folder) and "\\" not in folder.as_posix():
        yield folder
        return
    with tempfile.TemporaryDirectory() as scratch:
        try:
            Path(scratch, "model").symlink_to(folder, target_is_directory=True)
        except OSError:  # On Windows few users may make links.
            shutil.copytree(folder, Path(scratch, "model"))
        yield Path(scratch, "model")


def _holds(path: Path, data: bytes, kind: Any, nodes: Any) -> bool:
    try:
        return bool(nodes(_parse(path, data, kind, "")))
    except (ModelError, IndexError):
        return False


def _lines(data: bytes) -> io.StringIO:
    # Escaped weights look like noise to the library, so it judges only the file's opening.
    text = charset_normalizer.from_bytes(
        data,
        steps=1,
        chunk_size=64,
        threshold=math.inf,
        cp_isolation=_ENCODINGS.split(),
        preemptive_behaviour=False,
    ).best()
    return io.StringIO(str(text or "").rstrip("\x1a"), newline=None)  # DOS ends text with 0x1a.


def _parse(path: Path, data: bytes, kind: Any, name: str) -> Any:
    with suppress(message.DecodeError):
        if (proto := kind.FromString(data)).ListFields():
            return proto
    try:
        return text_format.ParseLines(_lines(data), kind(), allow_unknown_extension=True)
    except (text_format.ParseError, ValueError, RecursionError) as error:
        # The error quotes a line, which means nothing if the file is binary.
        reason = " ".join(str(error).split())[:200]
        raise ModelError(
            f"{str(path)!r} is not a whole binary or text {name}: it is truncated, or a kind of "
            "file that is not read" + (f" ({reason!a})" if reason.isprintable() else "")
        ) from None
