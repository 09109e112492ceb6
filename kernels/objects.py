"""Makes object files from LLVM's IR, and loads them into this process."""

from __future__ import annotations

import functools
from typing import Any

from llvmlite import binding

from ..targets import Target, supported_targets

_ARCHIVE = b"!<arch>\n"


@functools.cache
def _initialize() -> None:
    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    binding.initialize_native_asmparser()


def target_machine(target: Target, level: int = 2, *, is_shared: bool = False) -> Any:
    _initialize()
    kind = binding.Target.from_triple(target.triple)
    create = functools.partial(kind.create_target_machine, target.cpu, target.features, level)
    if is_shared:
        is_fixed = target.system.option == "none"  # No loader will move it.
        return create(reloc="static" if is_fixed else "pic", codemodel="small")
    # The loader may put an object's code and its constants any distance apart.
    return create(reloc="static", codemodel="large")


def compile_text(text: str, target: Target) -> bytes:
    """Return an object file for `Loaded`."""
    machine, module = target_machine(target), binding.parse_assembly(text)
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

    Each symbol that it lacks must have been added to LLVM's, or be the C library's.
    """

    def __init__(self, code: bytes) -> None:
        machine, empty = target_machine(supported_targets()[0]), binding.parse_assembly("")
        self._engine = binding.create_mcjit_compiler(empty, machine)
        for member in objects_in(code):
            self._engine.add_object_file(binding.ObjectFileRef.from_data(member))
        self._engine.finalize_object()

    def address(self, name: str) -> int:
        return self._engine.get_function_address(name)


def link(name: str, address: int) -> None:
    """Give the object files that are loaded from now on a symbol."""
    binding.add_symbol(name, address)
