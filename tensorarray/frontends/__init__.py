"""A file in, a graph out. Each front end alone imports its framework, and only when it is used.

A front end is a package with one function:

    captures(source, request) -> Iterator[Capture]

It yields each way in which it can read the source, the best first. `checking` compares a capture's
graph with its original.
"""

from __future__ import annotations

import gc
import importlib
import mmap
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

from ..base.errors import ModelError
from .detect import detect
from .request import Request
from .scripts import open_object, script_file

if TYPE_CHECKING:  # A cached `load` imports this package, and should not wait for the compiler.
    from ..graph.ir import Graph
    from .original import Capture


def find_frontend(source: Any) -> tuple[ModuleType, Any]:
    kind, source = detect(source)
    module = "tensorflow.keras_files" if kind == "keras" else kind
    try:
        return importlib.import_module(f"{__name__}.{module}"), source
    except ImportError as error:
        package = module.partition(".")[0]
        raise ModelError(
            f"reading this model needs {package} ({error}). Install it with "
            f"`pip install {package}`; a converted folder runs without it."
        ) from error


def captures(source: Any, request: Request) -> Iterator[Capture]:
    """Yield each reading of a model, with its graph simplified and every shape inferred."""
    from ..transforms import simplify

    kind, source = detect(source)
    frontend, source = find_frontend(open_object(source, request) if kind == "script" else source)
    for capture in frontend.captures(source, request):
        yield replace(capture, graph=simplify(capture.graph, fold=request.fold))


def read(source: Any, request: Request) -> Graph:
    """Return the graph of the best reading, which is not compared with its source."""
    with collector_paused():
        return next(captures(source, request)).graph


def files_of(path: str | Path) -> set[Path]:
    """Return every file that the model at `path` is made of."""
    kind, source = detect(path)
    if kind == "script":
        return {script_file(source) or source}
    if source.is_dir():
        # A link to a folder is followed one level, which cannot go round in a circle.
        inner = list(source.rglob("*"))
        linked = (x for link in inner if link.is_symlink() for x in link.rglob("*"))
        return {*inner, *linked}
    if kind == "onnx":
        with (
            source.open("rb") as file,
            mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data,
        ):
            has_data = data.find(b"location") >= 0  # Spares most models a second parse.
        if has_data:
            return {source, *find_frontend(source)[0].data_files(source)}
    return {source}


@contextmanager
def collector_paused() -> Iterator[None]:
    """A graph is many small objects that all stay alive; scanning them doubles the time."""
    was_running = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_running:
            gc.enable()
