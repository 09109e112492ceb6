"""Links the shared libraries of Linux and Android, with no C library at hand."""

from __future__ import annotations

import shutil
from collections.abc import Sequence
from pathlib import Path

from ...kernels.systems.linux import SHARED_LIBRARY_START
from ...targets import Target
from .linking import compiled, find_zig, listed, run_tool, zig


def has_own_tools(target: Target) -> bool:
    return target.is_own and bool(shutil.which("cc") and shutil.which("ar"))


def _memcpy(target: Target) -> str:
    """Asked for with no version, glibc gives an old and slow `memcpy`, but its best `memmove`."""
    parameters = f"(ptr %to, ptr %from, i{8 * target.pointer_bytes} %count)"
    return f"""
declare ptr @memmove{parameters}
define hidden ptr @memcpy{parameters} nounwind {{
  %result = tail call ptr @memmove{parameters}
  ret ptr %result
}}
"""


def _link(arguments: Sequence[str], inputs: Sequence[str], target: Target, scratch: Path) -> None:
    if has_own_tools(target):
        options = ",".join(["-Wl", "--no-as-needed", *arguments])
        run_tool(["cc", "-shared", "-nostdlib", options, *inputs, "-lgcc"], scratch)
    else:
        zig(["ld.lld", "-shared", *arguments, *inputs], scratch)


def link_shared(
    name: str,
    objects: Sequence[str],
    target: Target,
    scratch: Path,
    needed: Sequence[str],
    options: Sequence[str] = (),
) -> Path:
    """Empty libraries stand for the `needed` ones, so the result asks for no symbol's version."""
    (scratch / "empty.o").write_bytes(compiled("", target))
    (scratch / "start.o").write_bytes(compiled(SHARED_LIBRARY_START + _memcpy(target), target))
    stand_ins = [f"stand-in.{library}" for library in needed]
    for library, file in zip(needed, stand_ins):
        _link(["-soname", library], ["-o", file, "empty.o"], target, scratch)
    shared = f"lib{name}.so"
    arguments = ["-soname", shared, "-z", "now", "-z", "noexecstack", "-s", *options]
    inputs = [listed(["start.o", *objects], scratch), *stand_ins]
    _link(arguments, ["-o", shared, *inputs], target, scratch)
    return scratch / shared


def link_static(name: str, objects: Sequence[str], target: Target, scratch: Path) -> Path:
    archiver = ["ar"] if has_own_tools(target) else [find_zig(), "ar", "--format=gnu"]
    run_tool([*archiver, "rcsD", f"lib{name}.a", listed(objects, scratch)], scratch)
    return scratch / f"lib{name}.a"
