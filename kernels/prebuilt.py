"""Kernels that were compiled when the package was built: an object file for each module."""

from __future__ import annotations

import functools
import hashlib
import sys
from contextlib import suppress
from pathlib import Path

from .. import targets
from ..base.errors import ModelError
from ..targets import SYSTEM, Target, supported_targets
from .objects import Loaded, compile_text
from .systems.own import own_target

_KERNELS = Path(__file__).parent
FOLDER = _KERNELS / "built"
TEXTS: dict[Path, str] = {}  # The IR that is written by hand, by the path of its object file.


@functools.cache
def source_digest(*folders: Path) -> str:
    """Return a digest of all the source that a function in these folders may have compiled in."""
    digest = hashlib.sha256((_KERNELS / "systems" / "__init__.py").read_bytes())
    for folder in dict.fromkeys((_KERNELS, Path(targets.__file__).parent, *folders)):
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


def _read(path: Path) -> Loaded | None:
    """What is absent or cannot be loaded is compiled instead."""
    with suppress(OSError, ModelError):
        return Loaded(path.read_bytes())
    return None


@functools.cache
def load(module: str) -> Loaded | None:
    return next(filter(None, (_read(path_for(module, x)) for x in supported_targets())), None)


def load_text(name: str, text: str) -> Loaded:
    """Load a module of IR, which prebuilding compiles if it has been loaded by then."""
    target = own_target()
    digest = hashlib.sha256(f"{source_digest()}{text}".encode()).hexdigest()[:16]
    path = FOLDER / f"{name}-{SYSTEM}-{digest}-{target.architecture}-{target.name}.o"
    TEXTS[path] = text
    return _read(path) or Loaded(compile_text(text, target))
