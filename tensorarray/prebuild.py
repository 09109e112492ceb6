"""Compiles the kernels ahead of time, for each target of this machine's architecture.

Building a wheel runs this. In a checkout, `python -m tensorarray.prebuild` does the same.
"""

from __future__ import annotations

import importlib
import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from .kernels import prebuilt
from .kernels.binding import FAMILIES
from .kernels.building import joined, kernels_of, text_of
from .kernels.objects import compile_text, target_machine
from .kernels.systems.own import own_target
from .targets import TARGETS, Target, own_targets

_TARGETS = [TARGETS[name] for name in own_targets()]


def _import_kernels() -> None:
    for module in (".deploy.native", ".backends.library"):
        importlib.import_module(module, __package__)


def _start_worker() -> None:
    """Numba optimises for a middling CPU, and each target's instructions are chosen afterwards."""
    middle = _TARGETS[len(_TARGETS) // 2].cpu if _TARGETS else ""
    # Set in the worker, since on Windows a child inherits no empty variable.
    os.environ |= {"NUMBA_CPU_NAME": middle, "NUMBA_CPU_FEATURES": ""}
    _import_kernels()


def _paths(module: str) -> dict[Target | None, Path]:
    """Bitcode is for `export`, whose own kernels never run in Python."""
    targets = [] if ".library." in module else _TARGETS
    return {target: prebuilt.path_for(module, target) for target in (None, *targets)}


def _write(module: str, texts: list[str]) -> None:
    whole = joined(texts)
    for target, path in _paths(module).items():
        data = target_machine(target).emit_object(whole.clone()) if target else whole.as_bitcode()
        _store(path, data)


def _store(path: Path, data: bytes) -> None:
    path.with_suffix(".new").write_bytes(data)
    path.with_suffix(".new").replace(path)


def main() -> None:
    _import_kernels()
    wanted = {module: _paths(module).values() for module in FAMILIES}
    prebuilt.FOLDER.mkdir(exist_ok=True)
    for stale in set(prebuilt.FOLDER.iterdir()).difference(*wanted.values()):
        stale.unlink()
    for path, text in prebuilt.TEXTS.items():
        _store(path, compile_text(text, own_target()))
    missing = [module for module, paths in wanted.items() if not all(p.exists() for p in paths)]
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(min(os.cpu_count() or 1, 8), context, _start_worker) as pool:
        texts = {m: [pool.submit(text_of, *kernel) for kernel in kernels_of(m)] for m in missing}
        written = [pool.submit(_write, m, [t.result() for t in own]) for m, own in texts.items()]
        for future in written:
            future.result()


if __name__ == "__main__":
    main()
