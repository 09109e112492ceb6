"""Makes a shared and a static library of object files, with the system's tools or with Zig's."""

from __future__ import annotations

import importlib.util
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from llvmlite import binding

from ...base.errors import ModelError
from ...deploy.machine_code import MachineCode
from ...kernels.objects import objects_in, target_machine
from ...kernels.system import SHARED_LIBRARY_START
from ...targets import SYSTEM, Target

_ZIG = [sys.executable, "-m", "ziglang"]


def uses_system_tools(target: Target) -> bool:
    """Return whether they can link for this target. Raise if nothing here can."""
    if target.system.name != SYSTEM:
        raise ModelError(f"export writes libraries for Linux, on Linux, but this is {SYSTEM}")
    if not target.is_own and "asm " in target.level_check:  # llvmlite assembles only for its host.
        raise ModelError(f"export for {target.name} needs an {target.architecture} machine")
    if target.is_own and shutil.which("cc") and shutil.which("ar"):
        return True
    if importlib.util.find_spec("ziglang") is None:
        other = ", or a C compiler as `cc` (on Debian, `apt install gcc`)" * target.is_own
        raise ModelError(f"export needs a linker. Install 'tensorarray[export]' with pip{other}.")
    return False


def _run(command: Sequence[str], folder: Path) -> None:
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
    if done.returncode:
        raise ModelError(f"linking failed: `{' '.join(command)}` says: {done.stderr.strip()}")


def write_objects(code: MachineCode, folder: Path) -> list[str]:
    members = {f"{code.target}.{k}.o": x for k, x in enumerate(objects_in(code.code))}
    for filename, member in members.items():
        (folder / filename).write_bytes(member)
    return list(members)


def link(name: str, objects: Sequence[str], target: Target, scratch: Path) -> list[Path]:
    """Return both libraries. They and the object files are in `scratch`."""
    shared, static = f"lib{name}.so", f"lib{name}.a"
    options = ["-soname", shared, "-z", "now", "-z", "noexecstack", "-s"]
    if uses_system_tools(target):
        own = [f"-Wl,{','.join(options)}", *objects, "-lm", "-pthread"]
        _run(["cc", "-shared", "-o", shared, *own], scratch)
        _run(["ar", "rcsD", static, *objects], scratch)
    else:
        # The C library may not be here, so empty ones stand for it, to be named as needed.
        linker = [*_ZIG, target.system.linker, "-shared"]
        machine, empty = target_machine(target, is_shared=True), binding.parse_assembly("")
        (scratch / "empty.o").write_bytes(machine.emit_object(empty))
        for needed in target.system.libraries:
            _run([*linker, "-soname", needed, "-o", needed, "empty.o"], scratch)
        start = binding.parse_assembly(SHARED_LIBRARY_START)
        start.triple, start.data_layout = machine.triple, str(machine.target_data)
        (scratch / "start.o").write_bytes(machine.emit_object(start))
        inputs = ["start.o", *objects, *target.system.libraries]
        _run([*linker, *options, "-o", shared, *inputs], scratch)
        _run([*_ZIG, "ar", "rcs", static, *objects], scratch)
    return [scratch / shared, scratch / static]
