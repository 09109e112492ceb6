"""What every system's linking uses: small object files, and Zig's tools."""

from __future__ import annotations

import importlib.util
import os
import subprocess
from collections.abc import Sequence
from pathlib import Path

from ...base.errors import ModelError
from ...deploy.machine_code import MachineCode
from ...kernels.objects import compile_text, objects_in
from ...targets import OWN_SYSTEM, Target
from ...targets.systems import WINDOWS


def compiled(text: str, target: Target) -> bytes:
    return compile_text(text, target, is_shared=True)


def write_objects(code: MachineCode, folder: Path) -> list[str]:
    members = {f"{code.target}.{k}.o": x for k, x in enumerate(objects_in(code.code))}
    for filename, member in members.items():
        (folder / filename).write_bytes(member)
    return list(members)


def listed(files: Sequence[str], folder: Path) -> str:
    """Return one argument that stands for these, since Windows limits the length of a command."""
    (folder / "inputs.txt").write_text("\n".join(files) + "\n", newline="\n")
    return "@inputs.txt"


def find_zig(alternative: str = "") -> str:
    """Return the program in the package ziglang, or raise an error that says how to get it."""
    spec = importlib.util.find_spec("ziglang")
    if spec is None or spec.origin is None:
        raise ModelError(f"export needs a linker. Run `pip install ziglang`{alternative}.")
    return str(Path(spec.origin).with_name("zig.exe" if OWN_SYSTEM == WINDOWS else "zig"))


def run_tool(command: Sequence[str], folder: Path) -> None:
    caches = dict.fromkeys(("ZIG_GLOBAL_CACHE_DIR", "ZIG_LOCAL_CACHE_DIR"), str(folder.resolve()))
    done = subprocess.run(
        command, cwd=folder, env=os.environ | caches, capture_output=True, errors="replace"
    )
    if done.returncode:
        raise ModelError(f"linking failed: `{' '.join(command)}` says: {done.stderr.strip()}")


def zig(arguments: Sequence[str], folder: Path) -> None:
    """Run one of Zig's tools, such as `ld.lld`, `lld-link`, `wasm-ld` or `ar`, in a folder."""
    run_tool([find_zig(), *arguments], folder)
