"""Opens PyTorch's files, and picks the method of a scripted source to convert."""

from __future__ import annotations

import logging
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from ...base.errors import ModelError
from ...deploy.ports import unknown_name
from ..request import Request

_DEFAULT_METHODS = ("forward", "forward__0")  # The second is the first of its overloads.


@dataclass(frozen=True)
class Method:
    function: Any
    owner: Any  # The module, or None for a plain function.
    has_hooks: bool = False  # Whether it stands for a call of the module, which runs them.


def open_method(source: Any, request: Request) -> Method:
    if isinstance(source, torch.jit.ScriptFunction | torch._C.ScriptMethod):
        if request.signature not in (None, "forward", source.name):
            raise unknown_name("method", request.signature, [source.name])
        return Method(source, getattr(source, "owner", None))
    if not isinstance(source, torch.jit.ScriptModule):
        raise ModelError(
            "expected a module, an exported program or a scripted function, "
            f"but got {type(source).__name__}"
        )
    module = source._c
    names = list(module._method_names())
    default = next((name for name in _DEFAULT_METHODS if name in names), "forward")
    name = default if request.signature in (None, "forward") else request.signature
    if name not in names:
        raise unknown_name("method", name, names)
    return Method(module._get_method(name), module, has_hooks=name == default)


@contextmanager
def quietly() -> Iterator[None]:
    """PyTorch logs whole graphs and stack traces before it raises an error that we report."""
    level = logging.root.manager.disable
    logging.disable(logging.CRITICAL)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(level)


def load(path: Path, trust: bool) -> Any:
    """Return the scripted module or the exported program in a file."""
    if not trust:
        raise ModelError(
            f"{str(path)!r} is a TorchScript or .pt2 file, which is a program: opening it may run "
            "its code. If you trust it, pass trust=True (--trust)."
        )
    try:
        with zipfile.ZipFile(path) as archive:  # PyTorch does not verify the checksums.
            if damaged := archive.testzip():
                raise ValueError(f"{damaged!r} fails its checksum")
            names = [name.partition("/")[2] for name in archive.namelist()]
        with path.open("rb") as file, quietly():
            if "constants.pkl" in names:
                return torch.jit.load(file, map_location="cpu")
            return torch.export.load(file)
    except Exception as error:  # Unpickling may raise anything.
        cause = " ".join(str(error).split())[:300]
        raise ModelError(
            f"cannot load {str(path)!r}: it is damaged or truncated, or needs ops that this "
            f"PyTorch lacks ({cause})"
        ) from None
