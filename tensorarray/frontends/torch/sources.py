"""Chooses the way in for each kind of source."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import torch

from ...base.errors import ModelError
from ..original import Capture
from ..request import Request
from . import eager, exported, generating, oracle
from .files import load
from .importer import Importer
from .scripting import python_around, scripted


def captures(source: Any, request: Request) -> Iterator[Capture]:
    if isinstance(source, Path):
        yield replace(_as_it_is(load(source, request.trust), request), is_live=False)
    elif generating.is_asked_for(source, request):
        yield generating.capture(source, request)
    elif _is_plain(source):
        yield from _converted(source, request)
    else:
        yield _as_it_is(source, request)


def _as_it_is(source: Any, request: Request) -> Capture:
    if isinstance(source, torch.export.ExportedProgram):
        return _of_program(source, request)
    return _of_script(source, source, request)


def _of_script(script: Any, source: Any, request: Request) -> Capture:
    importer = Importer(script, request, is_python=script is not source)
    return Capture(importer.translate(), partial(oracle.of_script, importer, source), is_live=True)


def _of_program(program: Any, request: Request) -> Capture:
    graph = exported.read(program, request)
    return Capture(graph, partial(oracle.of_program, program, request), is_live=True)


def _is_plain(source: Any) -> bool:
    """Whether a call of `source` runs Python."""
    if isinstance(source, torch.jit.ScriptModule):
        return python_around(source) is not None
    return isinstance(source, torch.nn.Module)


def _converted(module: Any, request: Request) -> Iterator[Capture]:
    """Yield each complete reading of a plain module, or else the one that lacks the fewest ops.

    Its own Python is read first. TorchScript alone finds out the ranks and dtypes that are not
    given, and takes lists and optional values, so it comes next.
    """
    with suppress(ModelError):
        plain = eager.capture(module, request, only_plain=True)
        if not plain.graph.unsupported():
            yield plain
    ways = {
        "torch.jit.script": lambda: _of_script(scripted(module), module, request),
        "running its Python": lambda: eager.capture(module, request),
        "torch.export": lambda: _of_program(exported.capture(module, request), request),
    }
    incomplete, failures = [], []
    for name, read in ways.items():
        try:
            capture = read()
        except ModelError as error:
            failures.append(f"\n  By {name}: {error}")
            continue
        if capture.graph.unsupported():
            incomplete.append(capture)
        else:
            yield capture
    if incomplete:
        yield min(incomplete, key=lambda capture: len(capture.graph.unsupported()))
    if failures:
        raise ModelError(
            f"cannot read the module {type(module).__name__}.{''.join(failures[::-1])}"
        )
