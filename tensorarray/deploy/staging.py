"""Writes an output folder or file whole or not at all."""

from __future__ import annotations

import os
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from ..base.errors import ModelError
from ..kernels.systems.own import exchange_paths, locked_folder
from ..targets import OWN_SYSTEM
from ..targets.systems import WINDOWS

_HIDDEN, _NEW = ".tensorarray-", "new"
_PAUSES = (0.01, 0.05, 0.25)  # Seconds between tries to rename.


def check_target(target: Path, source: Any, force: bool, is_ours: Callable[[Path], bool]) -> None:
    """Refuse a target whose replacement could lose anything but an earlier output."""
    shown = repr(str(target))
    if isinstance(source, str | os.PathLike):
        original, real = Path(source).resolve(), target.resolve()
        if original.is_relative_to(real) or real.is_relative_to(original):
            raise ModelError(f"{shown} overlaps the source {str(source)!r}; choose another folder")
    if not os.path.lexists(target) or (target.is_dir() and not any(target.iterdir())):
        return
    if not target.is_dir() or not is_ours(target):
        raise ModelError(
            f"{shown} exists and holds what this command did not write, so even --force will not "
            "replace it; choose another folder"
        )
    if not force:
        raise ModelError(
            f"{shown} exists; choose another folder, or replace it with force=True (--force)"
        )


@contextmanager
def staged_folder(target: Path) -> Iterator[Path]:
    """Yield an empty folder that takes `target`'s place if the block succeeds."""
    target = target.resolve()
    with _scratch(target.parent) as staging:
        staging.mkdir()
        yield staging
        for path in staging.rglob("*"):
            if path.is_file():
                with path.open("rb+") as file:
                    os.fsync(file.fileno())
        if not target.exists():
            _rename(staging, target)
            return
        _swap(staging, target)
        # A shell stands in the old folder, so that gets the new files and its name.
        if staging.samefile(os.curdir):
            for path in staging.iterdir():
                shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink()
            shutil.copytree(target, staging, dirs_exist_ok=True)
            _swap(staging, target)


@contextmanager
def staged_file(target: Path) -> Iterator[Path]:
    """Yield a path whose file becomes `target`'s contents if the block succeeds."""
    # A pipe, a device or a file with a second name is written to, since renaming would replace it.
    in_place = target.exists() and (not target.is_file() or target.stat().st_nlink > 1)
    with _scratch(Path(tempfile.gettempdir()) if in_place else target.resolve().parent) as staging:
        yield staging
        if in_place:
            with staging.open("rb") as source, target.open("wb") as file:
                shutil.copyfileobj(source, file)
            return
        if target.exists():
            shutil.copymode(target, staging)
        staging.replace(target.resolve())


@contextmanager
def hidden_folder(parent: Path) -> Iterator[Path]:
    """Yield a temporary folder whose files may be moved out.

    On Windows they would keep the rights of a private one, such as `tempfile` makes.
    """
    folder = parent / f"{_HIDDEN}{os.urandom(4).hex()}"
    folder.mkdir(0o777 if OWN_SYSTEM is WINDOWS else 0o700)
    try:
        yield folder
    finally:  # Windows deletes no file that is in use. A later run removes what is left.
        shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def _scratch(parent: Path) -> Iterator[Path]:
    """Yield a free path in a hidden folder, and remove the folders that killed runs left.

    A run holds a lock on its folder, which the system releases however the run ends.
    """
    parent.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        own = stack.enter_context(hidden_folder(parent))
        stack.enter_context(locked_folder(own))
        for folder in parent.glob(_HIDDEN + "?" * 8):
            with suppress(OSError):
                # An empty one may be that of a run that is about to lock it.
                names = os.listdir(folder)
                if names == [_NEW] or (not names and time.time() - folder.stat().st_mtime > 60):
                    with locked_folder(folder) as is_abandoned:
                        pass  # On Windows the lock is a file in the folder.
                    if is_abandoned:
                        shutil.rmtree(folder)
        yield own / _NEW


def _swap(staging: Path, target: Path) -> None:
    if exchange_paths(staging, target):
        return
    # Without an atomic swap, a kill between the renames leaves the old folder beside it.
    old = target.with_name(f"{target.name}.old-{os.urandom(4).hex()}")
    try:
        _rename_all([(target, old), (staging, target), (old, staging)])
    except PermissionError:
        _swap_contents(staging, target, old)


def _swap_contents(staging: Path, target: Path, old: Path) -> None:
    """Windows renames no folder in which a program stands or has a file open."""
    moves = [(path, old / path.name) for path in target.iterdir()]
    moves += [(path, target / path.name) for path in staging.iterdir()]
    old.mkdir()
    try:
        _rename_all([*moves, (old, staging / old.name)])
    except PermissionError as error:
        old.rmdir()
        raise ModelError(
            f"{str(target)!r} cannot be replaced, since {error.filename!r} is in use or protected. "
            "Delete the models that were loaded from it, or choose another folder."
        ) from None


def _rename_all(moves: list[tuple[Path, Path]]) -> None:
    """Make all of them, or none."""
    with ExitStack() as undo:
        for source, target in moves:
            _rename(source, target)
            undo.callback(_rename, target, source)
        undo.pop_all()


def _rename(source: Path, target: Path) -> None:
    """On Windows a virus scanner holds each new file for a moment."""
    for pause in _PAUSES:
        with suppress(PermissionError):
            source.rename(target)
            return
        time.sleep(pause)
    source.rename(target)
