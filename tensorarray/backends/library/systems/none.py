"""Static libraries for a Cortex-M with no system and no heap."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from ....kernels.objects import objects_in
from .. import cmake, elf
from ..example import Sample, example
from ..header import Footprint, header
from ..packaging import FORMAT_VERSION, Export, Packaging
from ..stack import stack_bound

_FLAGS = "-mcpu=cortex-m4 -mfloat-abi=hard -mfpu=fpv4-sp-d16"


def _link(export: Export, objects: Sequence[str]) -> list[Path]:
    # The C libraries of boards have no such note, and GNU's linker warns if only some objects do.
    for path in (export.scratch / name for name in objects):
        head, _, rest = path.read_bytes().partition(b".note.GNU-stack\0")
        path.write_bytes(head + b".note.not-taken\0" * bool(rest) + rest)
    return [elf.link_static(export.name, objects, export.target, export.scratch)]


def _texts(export: Export, samples: Sequence[Sample]) -> dict[str, str]:
    name, program, block = export.name, export.program, export.description.block
    assert block
    kernels = (export.scratch / "kernels.o").read_bytes()
    stack = stack_bound(objects_in(program.machine[0].code), kernels)
    commands = [
        f"arm-none-eabi-gcc {_FLAGS} example.c lib{name}.a -lm",
        "    and your board's start-up code and linker script",
    ]
    needs = Footprint(block.size, stack, block.max_piece)
    return {
        f"{name}.h": header(name, program, FORMAT_VERSION, needs),
        "example.c": example(name, program, samples, commands),
        **cmake.config(name, f"lib{name}.a", ["m"]),
    }


PACKAGING = Packaging(_link, _texts, taken_names=("c", "m", "gcc"))
