"""Writes a model as a library that needs only the C library.

On Linux the folder has these. `systems/` says how the others differ.

libNAME.so, libNAME.a            the code for each target, the kernels that it calls, the weights
NAME.h, example.c                the C interface, and a program that checks it on stored samples
model.json                       the format version, the files, the inputs, outputs and state
__init__.py                      the same interface for Python, on NumPy alone
NAMEConfig.cmake                 for `find_package`
pyproject.toml, _installing.py   for `pip install`
"""

from __future__ import annotations

import gc
import json
import os
import re
import shutil
import tempfile
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import asdict
from pathlib import Path
from typing import Any, TypeVar

from ...base.errors import ModelError
from ...deploy.program import MANIFEST, Port, Program
from ...deploy.staging import hidden_folder
from ...targets import OWN_SYSTEM, Target, supported_targets, target_named
from ...targets.systems import BARE_METAL, WEB, WINDOWS
from . import package as package
from .description import Description, has_arrays
from .example import Sample
from .linking import write_objects
from .objects import runtime_object
from .packaging import FORMAT, FORMAT_VERSION, Export
from .planning import BlockPlan
from .planning import plan_block as plan_block
from .systems import PACKAGING
from .web.node import InNode, find_node

_T = TypeVar("_T")
# The C library has a function such as `timer_create` or `sem_destroy` for each of these.
_TAKEN = """aio argp cnd epoll gai malloc memfd mtx posix_spawn_file_actions posix_spawnattr
    posix_trace pthread pthread_attr pthread_barrier pthread_barrierattr pthread_cond
    pthread_condattr pthread_key pthread_mutex pthread_mutexattr pthread_rwlock pthread_rwlockattr
    pthread_spin sem svc thrd timer timerfd tss"""


def check_request(name: str, targets: Sequence[Target], check: bool, max_piece: int | None) -> None:
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", name):
        raise ModelError(
            f"the folder's name becomes the library's, so it must be letters, digits and "
            f"underscores, and start with a letter, but it is {name!r}"
        )
    if name in _TAKEN.split():
        raise ModelError(
            f"a library's functions start with its name, but the C library has its own that start "
            f"with {name}_. Give the folder another name, such as {name}_net."
        )
    first, names = targets[0], ", ".join(target.name for target in targets)
    if first.system not in PACKAGING:
        raise ModelError(f"export cannot link for {names} with the system {first.system.option}")
    if name.lower() in PACKAGING[first.system].taken_names:
        raise ModelError(
            f"the folder's name becomes the library's, but the system {first.system.option} has "
            f"its own use for {name!r}. Give the folder another name, such as {name}_net."
        )
    if max_piece is not None and first.system != BARE_METAL:
        raise ModelError(
            f"max_piece= (--max-piece) is for a target with no heap, but a library for {names} "
            "takes pieces of any length. Leave it out."
        )
    if check and first.system == WEB:
        find_node()
    elif check and not any(target in targets for target in supported_targets()):
        raise ModelError(
            f"--check runs the library, but this machine cannot run one for {names} with the "
            f"system {first.system.option}. Leave out --check, and run the folder's example there: "
            "it holds inputs, and the outputs that they gave here."
        )
    PACKAGING[first.system].check_tools(first)


def check_program(program: Program) -> None:
    for reason, names in program.on_host:
        ops = ", ".join(names)
        advice = " Give the inputs' shapes with --input." * ("rank" in reason)
        raise ModelError(
            f"cannot export: {ops} would have no native code, because of {reason}.{advice}"
        )
    for port in (*program.inputs, *program.outputs, *program.state_ports):
        if port.kind != "tensor" or port.numpy_dtype.kind not in "biufc":
            kind = "a list" if port.kind != "tensor" else port.dtype
            raise ModelError(
                f"cannot export: a library takes and gives tensors of NumPy's numbers, but "
                f"{port.name!r} is {kind}. Stack or cast it in the model, or use convert."
            )


def _entry(port: Port) -> dict[str, Any]:
    default = {"default": port.default} if port.has_default else {}
    return {"name": port.name, "dtype": port.dtype, "shape": port.shape, **default}


def _weight_entries(program: Program) -> list[dict[str, Any]] | None:
    """Tied names have one `key`."""
    if program.replaceable is None:
        return None
    arrays = ((name, key, program.weights[key]) for name, key in program.replaceable.items())
    return [
        {"name": name, "dtype": x.dtype.name, "shape": x.shape, "key": key}
        for name, key, x in arrays
    ]


@contextmanager
def _meanwhile(work: Callable[[], None]) -> Iterator[None]:
    """Work on another thread. An executor would refuse once the main thread has ended."""
    errors: list[Exception] = []

    def run() -> None:
        try:
            work()
        except Exception as error:
            errors.append(error)

    try:
        (thread := threading.Thread(target=run)).start()
    except RuntimeError:  # There is no thread to be had.
        work()
    try:
        yield
    finally:
        if thread.is_alive():
            thread.join()
    if errors:
        raise errors[0]


def write_library(
    name: str,
    program: Program,
    folder: Path,
    samples: Callable[[], Sequence[Sample]],
    block: BlockPlan | None,
) -> None:
    """`program` was generated for this name. The samples are found while another thread links."""
    description = Description(name, program, block)
    target = target_named(program.machine[0].target, program.machine[0].system).family[0]
    packaging = PACKAGING[target.system]
    with hidden_folder(folder) as scratch:
        export = Export(name, program, target, description, scratch)
        objects = [file for code in program.machine for file in write_objects(code, scratch)]
        kernels = runtime_object(description, target, has_arrays(program))
        objects += ["kernels.o", *packaging.write_weights(export)]

        def build() -> None:
            (scratch / "kernels.o").write_bytes(kernels())
            for path in packaging.link(export, objects):
                shutil.move(path, folder)

        with _meanwhile(build):
            found = samples()
        texts = packaging.texts(export, found)
    manifest = {
        "format": FORMAT,
        "version": FORMAT_VERSION,
        "name": name,
        "system": target.system.option,
        "files": sorted([*os.listdir(folder), *texts]),
        "targets": [code.target for code in program.machine],
        "inputs": list(map(_entry, program.inputs)),
        "outputs": list(map(_entry, program.outputs)),
        "state": list(map(_entry, program.state_ports)),
        "stream": program.stream and asdict(program.stream),
        "weights": _weight_entries(program),
    }
    for filename, text in (texts | {MANIFEST: json.dumps(manifest, indent=1) + "\n"}).items():
        (folder / filename).write_text(text, encoding="utf-8", newline="\n")


@contextmanager
def _copied(folder: Path) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as place:
        yield Path(shutil.copytree(folder, Path(place, "copy")))
        gc.collect()  # Destroys the instances, which lets go of the library,
        gc.collect()  # and then unloads that.


def try_library(folder: Path, trial: Callable[[package.Model | InNode], _T]) -> _T:
    """Windows cannot rename or delete a folder whose DLL is loaded, so there a copy is tried."""
    if (folder / "package.json").exists():
        return trial(InNode(folder))
    with _copied(folder) if OWN_SYSTEM == WINDOWS else nullcontext(folder) as place:
        return trial(package.Model(str(place)))


def holds_only_a_library(folder: Path) -> bool:
    """Whether `export` wrote all that is in this folder, so that replacing it loses nothing."""
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
        name, is_ours = manifest["name"], manifest["format"] == FORMAT
        first = [f"{name}.h", "example.c", "__init__.py", f"lib{name}.so", f"lib{name}.a"]
        ours = {MANIFEST, "__pycache__", *(manifest["files"] if manifest["version"] > 1 else first)}
    except (OSError, ValueError, LookupError, TypeError):
        return False
    return is_ours and all(path.name in ours for path in folder.iterdir())
