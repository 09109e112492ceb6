"""Makes object files from LLVM's IR, and loads them into this process."""

from __future__ import annotations

import functools
from typing import Any

from llvmlite import binding

from ..base.errors import ModelError
from ..targets import Target
from ..targets.systems import WINDOWS
from .symbols import needed_by
from .systems.own import own_target, preferred_address

_ARCHIVE = b"!<arch>\n"


@functools.cache
def _initialize() -> None:
    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    binding.initialize_native_asmparser()


def target_machine(target: Target, level: int = 2, *, is_shared: bool = False) -> Any:
    _initialize()
    # LLVM's loader cannot be trusted with COFF, so code for this process is ELF on Windows too.
    is_elf = target.system == WINDOWS and not is_shared
    kind = binding.Target.from_triple(target.triple + "-elf" * is_elf)
    create = functools.partial(kind.create_target_machine, target.cpu, target.features, level)
    if is_shared:
        is_fixed = target.system.option == "none"  # No loader will move it.
        return create(reloc="static" if is_fixed else "pic", codemodel="small")
    # The loader may put an object's code and its constants any distance apart.
    return create(reloc="static", codemodel="large")


def compile_text(text: str, target: Target, *, is_shared: bool = False) -> bytes:
    """Return the object file of a module of LLVM's IR: for `Loaded`, or for a linker."""
    machine, module = target_machine(target, is_shared=is_shared), binding.parse_assembly(text)
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    return machine.emit_object(module)


def archive(objects: list[bytes]) -> bytes:
    """Return object files as one, in the format of `ar`. A member's header has its size at 48."""
    return _ARCHIVE + b"".join(
        f"{f'{k}.o/':16}{0:<12}{0:<6}{0:<6}{644:<8}{len(x):<10}`\n".encode()
        + x
        + b"\n" * (len(x) % 2)
        for k, x in enumerate(objects)
    )


def objects_in(code: bytes) -> list[bytes]:
    """Return the members of an `archive`, or a lone object file."""
    if not code.startswith(_ARCHIVE):
        return [code]
    objects, at = [], len(_ARCHIVE)
    while at < len(code):
        size = int(code[at + 48 : at + 58])
        objects.append(code[at + 60 : at + 60 + size])
        at += 60 + size + size % 2
    return objects


class Loaded:
    """The code of an object file or an archive, which lasts as long as this does.

    Each symbol that it lacks must have been given to `link`, or be one of this process's.
    """

    def __init__(self, code: bytes) -> None:
        machine, empty = target_machine(own_target()), binding.parse_assembly("")
        self._engine = binding.create_mcjit_compiler(empty, machine)
        members = objects_in(code)
        _require(members)
        for member in members:
            self._engine.add_object_file(binding.ObjectFileRef.from_data(member))
        self._engine.finalize_object()

    def address(self, name: str) -> int:
        if not (address := self._engine.get_function_address(name)):
            raise ModelError(f"the machine code has no function {name!r}")
        return address


def _require(objects: list[bytes]) -> None:
    """LLVM would end the process on a symbol that it cannot find."""
    try:
        needed = sorted(needed_by(objects))
    except ValueError as error:
        raise ModelError(f"the machine code cannot be loaded: {error}") from None
    for name in needed:
        if address := preferred_address(name):
            link(name, address)
    if missing := [name for name in needed if not binding.address_of_symbol(name)]:
        raise ModelError(
            f"the machine code calls {', '.join(missing)}, which this system lacks. "
            "With jit=False (--no-jit) a model runs as NumPy."
        )


def link(name: str, address: int) -> None:
    """Give the object files that are loaded from now on a symbol."""
    binding.add_symbol(name, address)
