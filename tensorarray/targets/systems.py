"""The operating systems that code is made for."""

from __future__ import annotations

import string
from dataclasses import dataclass


@dataclass(frozen=True)
class System:
    name: str  # As Python names the platform, if it runs there. Converted folders store it.
    option: str  # As `system=` and `--system` spell it.
    triple: str  # LLVM's, after the architecture. It has the oldest release that the code runs on.

    @property
    def release(self) -> str:
        """That oldest release, if the triple has one."""
        return self.triple.rpartition("-")[2].lstrip(string.ascii_lowercase)


LINUX = System("linux", "linux", "unknown-linux-gnu")
WINDOWS = System("win32", "windows", "pc-windows-msvc")
MACOS = System("darwin", "macos", "apple-macos11.0")
ANDROID = System("android", "android", "unknown-linux-android24")
BARE_METAL = System("none", "none", "unknown-none-")
WEB = System("web", "none", "unknown-unknown")  # WebAssembly that imports no system's calls.

SYSTEMS = {system.name: system for system in (LINUX, WINDOWS, MACOS, ANDROID, BARE_METAL, WEB)}
SYSTEM_OPTIONS = list(dict.fromkeys(system.option for system in SYSTEMS.values()))
