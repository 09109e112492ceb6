"""Libraries for macOS. Zig has a list of libSystem's symbols, so Apple's SDK is not needed."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from ....targets import Target
from .. import cmake, hosted
from ..example import Sample
from ..linking import listed, zig
from ..mach_o import hide_linkers_symbols
from ..packaging import Export, Packaging


def _machine(target: Target) -> str:
    return {"aarch64": "arm64"}.get(target.architecture, target.architecture)


def _install_name(name: str) -> str:
    return f"@rpath/lib{name}.dylib"


def _link(export: Export, objects: Sequence[str]) -> list[Path]:
    """The linker signs an arm64 library ad hoc, without which it would not load."""
    name, target, scratch = export.name, export.target, export.scratch
    shared, static, inputs = f"lib{name}.dylib", f"lib{name}.a", listed(objects, scratch)
    options = ["-dynamic", "-target", f"{target.architecture}-macos.{target.system.release}"]
    options += ["-install_name", _install_name(name), "-headerpad_max_install_names"]
    options += ["-fno-compiler-rt", "-fno-ubsan-rt", "-fstrip", "-lc", "--name", name]
    zig(["build-lib", *options, f"-femit-bin={shared}", inputs], scratch)
    hide_linkers_symbols(scratch / shared)
    zig(["ar", "--format=darwin", "rcsD", static, inputs], scratch)
    return [scratch / shared, scratch / static]


def _texts(export: Export, samples: Sequence[Sample]) -> dict[str, str]:
    name, machine = export.name, _machine(export.target)
    static, shared = f"lib{name}.a", f"lib{name}.dylib"
    command = f"cc -arch {machine} example.c {static} -o example && ./example"
    platform = f"macosx_{export.target.system.release.replace('.', '_')}_{machine}"
    config = cmake.config(name, static, [], shared, soname=_install_name(name))
    return hosted.texts(export, samples, [command], [platform]) | config


PACKAGING = Packaging(_link, _texts)
