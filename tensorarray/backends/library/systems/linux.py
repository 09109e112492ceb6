"""Libraries for Linux. The same files serve musl, and glibc from 2.17."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from ....targets import Target
from .. import cmake, elf, hosted
from ..arm_helpers import HELPERS
from ..example import Sample
from ..linking import compiled, find_zig
from ..packaging import Export, Packaging

_NEEDED = ("libc.so.6", "libm.so.6", "libpthread.so.0")  # musl takes each of them for itself.


def _check_tools(target: Target) -> None:
    if not elf.has_own_tools(target):
        find_zig(", or install a C compiler as `cc` (on Debian, `apt install gcc`)" * target.is_own)


def link_shared(name: str, objects: Sequence[str], target: Target, scratch: Path) -> Path:
    if target.architecture == "armv7":
        (scratch / "helpers.o").write_bytes(compiled(HELPERS, target))
        objects = [*objects, "helpers.o"]
    return elf.link_shared(name, objects, target, scratch, _NEEDED)


def _link(export: Export, objects: Sequence[str]) -> list[Path]:
    arguments = export.name, objects, export.target, export.scratch
    return [link_shared(*arguments), elf.link_static(*arguments)]


def _texts(export: Export, samples: Sequence[Sample]) -> dict[str, str]:
    name, architecture = export.name, export.target.architecture
    static, shared = f"lib{name}.a", f"lib{name}.so"
    command = f"cc example.c {static} -lm -pthread -o example && ./example"
    machine = {"armv7": "armv7l"}.get(architecture, architecture)
    platforms = [f"{kind}_{machine}" for kind in ("manylinux_2_17", "musllinux_1_2")]
    config = cmake.config(name, static, ["m", "pthread"], shared, soname=shared)
    return hosted.texts(export, samples, [command], platforms) | config


PACKAGING = Packaging(_link, _texts, check_tools=_check_tools, taken_names=("c", "m", "pthread"))
