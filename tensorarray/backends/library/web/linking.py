"""Links a WebAssembly module that imports nothing."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from ....base.errors import ModelError
from ....deploy.cache import cache_folder, mark_used, store
from ...native.instructions import LARGEST_OFFSET
from ..linking import find_zig, listed, zig
from .package import source_of

_STACK_BYTES = 2 * LARGEST_OFFSET  # It comes first and grows down, so no address in use is lower.
_C_OPTIONS = ["-Os", "-g0", "-mbulk-memory", "-fno-builtin"]
# Zig builds a system's libraries when a program needs them. With no system they have the common
# functions, such as `sin`, and take seconds. With WASI they have all, and take ten times as long.
_PROGRAMS = {"freestanding": "void _start(void) {}", "wasi": "int main(void) { return 0; }"}


def _built(system: str, folder: Path) -> bytes:
    folder.mkdir()
    (folder / "program.c").write_text(_PROGRAMS[system])
    zig(["cc", f"--target=wasm32-{system}", "-O2", "-s", "-o", "program.wasm", "program.c"], folder)
    archives = [path.relative_to(folder).as_posix() for path in sorted(folder.rglob("*.a"))]
    zig(["ar", "qcsL", "all.a", *archives], folder)
    return (folder / "all.a").read_bytes()


def _libraries(system: str, scratch: Path) -> bytes:
    """Return them as one archive. Its entry in the cache starts with a digest."""
    key = f"wasm32-{system} {find_zig()} {Path(find_zig()).stat().st_size}".encode()
    entry = cache_folder() / f"{hashlib.sha256(key).hexdigest()[:32]}.a"
    with suppress(OSError):
        stored = entry.read_bytes()
        if stored[:32] == hashlib.sha256(stored[32:]).digest():
            mark_used(entry)
            return stored[32:]
    archive = _built(system, scratch / system)
    store(entry, lambda path: path.write_bytes(hashlib.sha256(archive).digest() + archive))
    return archive


def link_module(
    filename: str, objects: Sequence[str], exports: Sequence[str], scratch: Path
) -> Path:
    (scratch / "runtime.c").write_text(source_of("runtime.c"))
    zig(["cc", "--target=wasm32-freestanding", *_C_OPTIONS, "-c", "runtime.c"], scratch)
    command = ["wasm-ld", "--no-entry", "--strip-all", "--compress-relocations"]
    # A call with the wrong signature is only a warning to the linker, but it traps when it is run.
    command += ["--fatal-warnings", "--stack-first", "-z", f"stack-size={_STACK_BYTES}"]
    command += [f"--export={name}" for name in (*exports, "malloc", "free")]
    command += ["-o", filename, "runtime.o", listed(objects, scratch)]
    systems = iter(_PROGRAMS)  # Most models need neither, since their functions are inlined.
    while True:
        try:
            zig(command, scratch)
            return scratch / filename
        except ModelError as error:
            if "undefined symbol" not in str(error) or not (system := next(systems, None)):
                raise
        (scratch / f"{system}.a").write_bytes(_libraries(system, scratch))
        command.append(f"{system}.a")
