"""Lets a `Model` run a library's code, so that `export` need not compile again to try it."""

from __future__ import annotations

import ctypes
import os
import tempfile
from dataclasses import replace
from pathlib import Path

from llvmlite import binding

from ...deploy.machine_code import MachineCode
from ...deploy.native import LINKED
from ...kernels.binding import MAX_ARGUMENTS
from ...kernels.objects import compile_text
from ...targets import TARGETS
from ...targets.systems import LINUX
from ..native.compiler import model_symbol
from .linking import compiled, write_objects
from .systems.linux import link_shared

_ENTRIES = ("run", "prepare")
_WORDS = ", ".join(f"i64 %w{k}" for k in range(MAX_ARGUMENTS))


def _forwarding(name: str, address: int) -> str:
    """A function that takes fewer words ignores the rest."""
    call = f"%word = notail call i64 inttoptr (i64 {address} to ptr)({_WORDS})"
    return f'define i64 @"{name}"({_WORDS}) {{\n{call}\nret i64 %word\n}}'


def can_borrow(code: MachineCode) -> bool:
    """Elsewhere the model is compiled once more. Windows could never delete the loaded file."""
    return code.system == LINUX.name


def borrowed(name: str, code: MachineCode) -> MachineCode:
    """Link the library's code to this process's kernels, open it, and return code that calls it.

    LLVM's own loader may put its parts further apart than it can reach, so the system's opens it.
    """
    target = TARGETS[code.target]
    symbols = [f'@"{model_symbol(name, code.target, entry)}"' for entry in _ENTRIES]
    lines = [_forwarding(f"{name}.{kernel.__name__}", kernel.resolve()) for kernel in LINKED]
    lines += [f"declare hidden i64 {symbol}(ptr)" for symbol in symbols]
    table = f"tensorarray.entries.{os.urandom(8).hex()}"  # Its name is global in the process.
    lines += [f"@{table} = constant [2 x ptr] [{', '.join(f'ptr {x}' for x in symbols)}]"]
    with tempfile.TemporaryDirectory() as place:
        Path(place, "kernels.o").write_bytes(compiled("\n".join(lines), target))
        objects = [*write_objects(code, Path(place)), "kernels.o"]
        binding.load_library_permanently(str(link_shared(table, objects, target, Path(place))))
    addresses = (ctypes.c_int64 * 2).from_address(binding.address_of_symbol(table))[:]
    calls = list(map(_forwarding, _ENTRIES, addresses))
    return replace(code, code=compile_text("\n".join(calls), target))
