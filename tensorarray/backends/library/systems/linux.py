"""Libraries for Linux."""

from __future__ import annotations

import inspect
import shutil
from collections.abc import Sequence
from pathlib import Path

from ....kernels.systems.linux import SHARED_LIBRARY_START
from ....targets import Target
from .. import package
from ..example import Sample, example
from ..header import header
from ..linking import compiled, find_zig, run_tool, zig
from ..packaging import FORMAT_VERSION, Export, Packaging

_LIBRARIES = ("libc.so.6", "libm.so.6", "libpthread.so.0")


def _has_own_tools(target: Target) -> bool:
    return target.is_own and bool(shutil.which("cc") and shutil.which("ar"))


def _check_tools(target: Target) -> None:
    if not _has_own_tools(target):
        find_zig(", or install a C compiler as `cc` (on Debian, `apt install gcc`)" * target.is_own)


def link_shared(name: str, objects: Sequence[str], target: Target, scratch: Path) -> Path:
    shared = f"lib{name}.so"
    options = ["-soname", shared, "-z", "now", "-z", "noexecstack", "-s"]
    if _has_own_tools(target):
        own = [f"-Wl,{','.join(options)}", *objects, "-lm", "-pthread"]
        run_tool(["cc", "-shared", "-o", shared, *own], scratch)
        return scratch / shared
    # The C library may not be here, so empty ones stand for it, to be named as needed.
    (scratch / "empty.o").write_bytes(compiled("", target))
    for needed in _LIBRARIES:
        zig(["ld.lld", "-shared", "-soname", needed, "-o", needed, "empty.o"], scratch)
    (scratch / "start.o").write_bytes(compiled(SHARED_LIBRARY_START, target))
    zig(["ld.lld", "-shared", *options, "-o", shared, "start.o", *objects, *_LIBRARIES], scratch)
    return scratch / shared


def _link(export: Export, objects: Sequence[str]) -> list[Path]:
    static = f"lib{export.name}.a"
    archiver = ["ar"] if _has_own_tools(export.target) else [find_zig(), "ar"]
    run_tool([*archiver, "rcsD", static, *objects], export.scratch)
    shared = link_shared(export.name, objects, export.target, export.scratch)
    return [shared, export.scratch / static]


def _texts(export: Export, samples: Sequence[Sample]) -> dict[str, str]:
    name, program = export.name, export.program
    return {
        f"{name}.h": header(name, program, FORMAT_VERSION),
        "example.c": example(name, program, samples),
        "__init__.py": f"{inspect.getsource(package)}\n\nmodel = Model()\n",
    }


def _file_names(name: str) -> set[str]:
    return {f"{name}.h", "example.c", "__init__.py", "__pycache__", f"lib{name}.so", f"lib{name}.a"}


PACKAGING = Packaging(_link, _texts, _file_names, _check_tools)
