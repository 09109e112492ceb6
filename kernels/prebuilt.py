"""Kernels that were compiled when the package was built: an object file for each module."""

from __future__ import annotations

import functools
import hashlib
import sys
from pathlib import Path

from ..targets import SYSTEM, Target, supported_targets
from . import systems
from .objects import Loaded, compile_text

_KERNELS = Path(__file__).parent
FOLDER = _KERNELS / "built"


@functools.cache
def source_digest(*folders: Path) -> str:
    """Return a digest of all the source that a function in these folders may have compiled in."""
    digest = hashlib.sha256()
    for folder in dict.fromkeys((_KERNELS, _KERNELS.with_name("targets"), *folders)):
        for path in sorted(folder.glob("*.py")):
            digest.update(path.read_bytes())
    return digest.hexdigest()


def path_for(module: str, target: Target | None = None) -> Path:
    """The name says what it was built from, so an edited checkout never loads a stale one.

    With no target it is that of the module's bitcode.
    """
    digest = source_digest(Path(sys.modules[module].__file__ or "").parent)[:16]
    stem = f"{module}-{SYSTEM}-{sys.implementation.cache_tag}-{digest}"
    return FOLDER / (f"{stem}-{target.name}.o" if target else f"{stem}.bc")


def symbol_for(name: str, variant: int) -> str:
    return f"{name}.{variant}"


@functools.cache
def load(module: str) -> Loaded | None:
    paths = (path_for(module, target) for target in supported_targets())
    return next((Loaded(path.read_bytes()) for path in paths if path.is_file()), None)


def system_path() -> Path:
    digest = source_digest(Path(systems.__file__).parent)[:16]
    return FOLDER / f"system-{SYSTEM}-{digest}-{supported_targets()[-1].name}.o"


def compile_system() -> bytes:
    target = supported_targets()[-1]
    return compile_text(systems.module_for(target).functions(target), target)


def load_system() -> Loaded:
    path = system_path()
    return Loaded(path.read_bytes() if path.is_file() else compile_system())
