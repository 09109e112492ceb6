"""The machines that code is made for: each a system, an architecture and a pointer width."""

from __future__ import annotations

import ctypes
import functools
import os
import platform
import sys
from dataclasses import dataclass

from llvmlite import binding

from .levels import ONE_LEVEL, X86_LEVELS

# Those of this process.
SYSTEM, _MACHINE = sys.platform, platform.machine().lower()
ARCHITECTURE = {"amd64": "x86_64", "arm64": "aarch64"}.get(_MACHINE, _MACHINE)
IS_X86 = ARCHITECTURE == "x86_64"


@dataclass(frozen=True)
class System:
    name: str  # As in `sys.platform`.
    triple: str  # LLVM's, after the architecture.
    linker: str  # Which of Zig's links for it.
    libraries: tuple[str, ...]  # Those that an exported library needs.


@dataclass(frozen=True)
class Target:
    """The defaults use nothing that only one architecture has."""

    name: str
    system: System
    architecture: str
    pointer_bytes: int
    vector_bytes: int
    registers: int  # For vectors.
    cpu: str = "generic"  # LLVM's name.
    needs: str = ""  # Features, by LLVM's names, beyond those of the level before it.
    has_masks: bool = False
    has_byte_pairs: bool = False  # x86's `pmaddwd` and `pmaddubsw`.
    may_have_vnni: bool = False
    first_cache: int = 2**15  # Bytes that nearly every such core has, of level 1
    second_cache: int = 2**18  # and of level 2.
    counter: str = "llvm.readsteadycounter"  # The clock of a profile.
    level_check: str = ONE_LEVEL

    @property
    def family(self) -> list[Target]:
        """Those that one library can hold with it, from the oldest CPU to the newest."""
        return [other for other in TARGETS.values() if other._abi == self._abi]

    @property
    def _abi(self) -> tuple[str, str, int]:
        return self.system.name, self.architecture, self.pointer_bytes

    @property
    def level(self) -> int:
        return 1 + self.family.index(self)

    @property
    def is_own(self) -> bool:
        """Whether its family is this process's. Linux's serve a system that has no targets."""
        is_known = any(target.system.name == SYSTEM for target in TARGETS.values())
        system = SYSTEM if is_known else LINUX.name
        return self._abi == (system, ARCHITECTURE, ctypes.sizeof(ctypes.c_void_p))

    @property
    def triple(self) -> str:
        if self.is_own:
            return binding.get_process_triple()
        return f"{self.architecture}-{self.system.triple}"


LINUX = System(
    "linux", "unknown-linux-gnu", "ld.lld", ("libc.so.6", "libm.so.6", "libpthread.so.0")
)


def _x86(name: str, vector_bytes: int, needs: str) -> Target:
    is_avx512 = vector_bytes == 64
    return Target(
        name,
        LINUX,
        "x86_64",
        pointer_bytes=8,
        vector_bytes=vector_bytes,
        registers=32 if is_avx512 else 16,
        cpu=name,
        needs=needs,
        has_masks=is_avx512,
        has_byte_pairs=True,
        may_have_vnni=is_avx512,
        counter="llvm.readcyclecounter",
        level_check=X86_LEVELS,
    )


# In each family, from the oldest CPU to the newest.
TARGETS = {
    target.name: target
    for target in (
        _x86("x86-64-v2", 16, "cx16 popcnt sahf sse4.2 ssse3"),
        _x86("x86-64-v3", 32, "avx2 bmi bmi2 f16c fma lzcnt movbe"),
        _x86("x86-64-v4", 64, "avx512f avx512bw avx512cd avx512dq avx512vl"),
        Target("aarch64", LINUX, "aarch64", pointer_bytes=8, vector_bytes=16, registers=32),
    )
}


def own_targets() -> list[str]:
    """Return the names of all those of this process's family."""
    return [name for name, target in TARGETS.items() if target.is_own]


@functools.cache
def supported_targets() -> list[Target]:
    """Return those that this CPU runs, the best first. `NUMBA_CPU_NAME` may name a lower one."""
    features, found = binding.get_host_cpu_features(), list[Target]()
    for target in (TARGETS[name] for name in own_targets()):
        if not all(features.get(name) for name in target.needs.split()):
            break
        found.insert(0, target)
        if os.environ.get("NUMBA_CPU_NAME") in (target.name, "generic"):
            break
    return found


def has_byte_dots() -> bool:
    return bool(binding.get_host_cpu_features().get("avx512vnni"))
