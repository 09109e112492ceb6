"""Libraries for Android."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from .. import cmake, elf, hosted
from ..example import Sample
from ..packaging import Export, Packaging

_NEEDED = ("libc.so", "libm.so")
# Newer phones have pages of 16 KB, and load no library that is aligned to less.
_OPTIONS = ("-z", "max-page-size=16384", "-z", "common-page-size=16384", "--build-id=sha1")


def _link(export: Export, objects: Sequence[str]) -> list[Path]:
    arguments = export.name, objects, export.target, export.scratch
    return [elf.link_shared(*arguments, _NEEDED, _OPTIONS), elf.link_static(*arguments)]


def _texts(export: Export, samples: Sequence[Sample]) -> dict[str, str]:
    name, level = export.name, export.target.system.release
    static, shared = f"lib{name}.a", f"lib{name}.so"
    command = f"aarch64-linux-android{level}-clang example.c {static} -lm -o example"
    config = cmake.config(name, static, ["m"], shared, soname=shared)
    return hosted.texts(export, samples, [command], [f"android_{level}_arm64_v8a"]) | config


PACKAGING = Packaging(_link, _texts, taken_names=("c", "m", "dl"))
