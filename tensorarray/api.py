"""`convert`, `export`, `inspect` and `fix`."""

from __future__ import annotations

import numbers
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from . import frontends
from .array.storage.rules import MAX_SIZE
from .base.errors import ModelError
from .deploy.model import Model, open_model, restarted
from .deploy.program import Program, holds_only_a_program, write_program
from .deploy.staging import check_target, staged_folder
from .frontends.checking import Verdict
from .frontends.report import Repair, Report
from .frontends.request import Request, make_request
from .frontends.streams import streamed
from .loading import Axes, Example, Inputs, WeightDType, request_for
from .targets.choosing import library_targets, target_names
from .transforms import simplify
from .translation import translate


class Written(NamedTuple):
    program: Program
    verdict: Verdict | None  # Of the check, if one was asked for.
    notes: tuple[str, ...]


def convert(
    source: Any,
    directory: str | os.PathLike[str],
    inputs: Inputs = None,
    outputs: Sequence[str] | None = None,
    signature: str | None = None,
    jit: bool = True,
    trust: bool = False,
    *,
    force: bool = False,
    targets: str | Sequence[str] | None = None,
    example: Example = None,
    stream: Axes = None,
    replaceable: bool = False,
    weight_dtype: WeightDType = None,
) -> None:
    """Write a model as a Python package that runs without its framework.

    It holds machine code for `targets`, by default those of this machine's architecture. The folder
    appears whole or not at all. `force=True` replaces an earlier conversion.
    """
    request = request_for(
        source, inputs, outputs, signature, trust, example, stream, replaceable, weight_dtype
    )
    write_package(source, Path(directory), request, jit=jit, force=force, targets=targets)


def export(
    source: Any,
    directory: str | os.PathLike[str],
    inputs: Inputs = None,
    outputs: Sequence[str] | None = None,
    signature: str | None = None,
    jit: bool = True,
    trust: bool = False,
    *,
    force: bool = False,
    targets: str | Sequence[str] | None = None,
    example: Example = None,
    stream: Axes = None,
    replaceable: bool = False,
    weight_dtype: WeightDType = None,
    system: str | None = None,
    max_piece: int | None = None,
) -> None:
    """Write a model as a C library, and as a Python package that needs NumPy alone.

    The library takes the folder's name. The arguments are `convert`'s, but `jit` must stay True.
    `system` is "linux", "windows", "macos", "android" or "none": by default this machine's, or the
    only one that the target has. `max_piece` is the most steps that a stream takes in one call,
    which "cortex-m4" must know, since it has no heap.
    """
    if not jit:
        raise ModelError("a library is machine code, so export cannot take jit=False; use convert")
    request = request_for(
        source, inputs, outputs, signature, trust, example, stream, replaceable, weight_dtype
    )
    write_export(
        source,
        Path(directory),
        request,
        force=force,
        targets=targets,
        system=system,
        max_piece=max_piece,
    )


def inspect(
    source: Any,
    inputs: Inputs = None,
    outputs: Sequence[str] | None = None,
    signature: str | None = None,
    trust: bool = False,
    *,
    stream: Axes = None,
) -> Report:
    """Describe a model's inputs, outputs and tensor arrays, even if some ops are unsupported.

    For a stream it also gives the histories that were inferred, and the delay.
    """
    request = make_request(inputs, outputs, signature, trust, stream=stream)
    if frontends.detect(source)[0] != "tensorflow":
        return Report(streamed(frontends.read(source, request), request))
    frontend, source = frontends.find_frontend(source)
    from .frontends.tensorflow import repair  # It imports TensorFlow.

    with frontends.collector_paused():
        trace = frontend.trace(source, request)
        findings = repair.findings(trace, source, request)
        return Report(streamed(simplify(trace.graph), request), findings)


def fix(
    source: str | os.PathLike[str],
    directory: str | os.PathLike[str],
    inputs: Inputs = None,
    *,
    signature: str | None = None,
    max_size: int | None = None,
    check: bool = False,
    force: bool = False,
) -> Repair:
    """Write a copy of a SavedModel whose tensor arrays LiteRT and XLA accept.

    Free dims stay free, unless `inputs` pins them. `max_size` bounds an array whose growth only
    the data decides. `check` runs the result in each target first. If any array cannot be repaired,
    a `ModelError` names it and nothing is written.
    """
    request = make_request(inputs, None, signature, False)
    is_size = isinstance(max_size, numbers.Integral) and 0 < int(max_size) <= MAX_SIZE
    if max_size is not None and not is_size:
        raise ModelError(f"the largest size must be from 1 to {MAX_SIZE}, but got {max_size!r}")
    kind, folder = frontends.detect(source)
    if kind != "tensorflow" or not isinstance(folder, Path) or not folder.is_dir():
        raise ModelError(
            f"expected a SavedModel's folder, but got {str(source)!r}; export one with "
            "`model.export(path)` or `tf.saved_model.save`"
        )
    frontends.find_frontend(folder)
    from .frontends.tensorflow import repair

    size = max_size and int(max_size)
    with frontends.collector_paused():
        return Repair(*repair.fix_folder(folder, Path(directory), request, size, check, force))


def write_package(
    source: Any,
    directory: Path,
    request: Request,
    *,
    jit: bool,
    force: bool,
    targets: str | Sequence[str] | None = None,
    check: bool = False,
) -> Written:
    """Convert into `directory`, which appears only once any check has passed."""
    names, (_, source) = target_names(targets), frontends.detect(source)
    check_target(directory, source, force, holds_only_a_program)
    translation = translate(source, request, jit=jit, targets=names)
    with staged_folder(directory) as staging:
        write_program(translation.program, staging)
        verdict = translation.check(open_model(staging)) if check else None
    return Written(translation.program, verdict, translation.notes)


def write_export(
    source: Any,
    directory: Path,
    request: Request,
    *,
    force: bool,
    targets: str | Sequence[str] | None = None,
    system: str | None = None,
    max_piece: int | None = None,
    check: bool = False,
) -> Written:
    """As `write_package`. What is checked is the library itself."""
    from .backends import library

    chosen, name = library_targets(targets, system), directory.resolve().name
    library.check_request(name, chosen, check, max_piece)
    _, source = frontends.detect(source)
    check_target(directory, source, force, library.holds_only_a_library)
    translation = translate(source, request, jit=True, targets=chosen, readable=False, library=name)
    program = translation.program
    library.check_program(program)
    is_changed = request.outputs or request.stream or request.weight_dtype
    if isinstance(source, Model) and source._native and not is_changed:
        translation.opened = restarted(source)  # It has packed the weights already.
    block = library.plan_block(program, translation.example, max_piece) if program.twin else None
    takes_samples = library.PACKAGING[chosen[0].system].takes_samples
    sample = translation.sampler(max_piece) if takes_samples else list
    with staged_folder(directory) as staging:
        library.write_library(name, program, staging, sample, block)
        verdict = library.try_library(staging, translation.check) if check else None
    return Written(program, verdict, translation.notes)
