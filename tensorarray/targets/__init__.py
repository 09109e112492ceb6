"""The machines that code is made for: each a system, an architecture and a pointer width."""

from __future__ import annotations

import ctypes
import functools
import os
import platform
import sys
from dataclasses import dataclass, replace

from llvmlite import binding

from .levels import ONE_LEVEL, X86_LEVELS
from .systems import ANDROID, BARE_METAL, LINUX, MACOS, SYSTEMS, WEB, WINDOWS, System

# Those of this process.
SYSTEM, _MACHINE = sys.platform, platform.machine().lower()
ARCHITECTURE = {"amd64": "x86_64", "arm64": "aarch64"}.get(_MACHINE, _MACHINE)
IS_X86 = ARCHITECTURE == "x86_64"
OWN_SYSTEM = SYSTEMS.get(SYSTEM, LINUX)  # Linux's targets serve a system that has none.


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
    features: str = ""  # What the code uses beyond `cpu`, as LLVM takes it: "+neon".
    float_abi: str = ""  # What ends the triple on 32-bit ARM.
    systems: tuple[System, ...] = ()  # All that it runs on, if `system` is not the only one.
    needs: str = ""  # Features, by LLVM's names, beyond those of the level before it.
    has_masks: bool = False
    has_byte_pairs: bool = False  # x86's `pmaddwd` and `pmaddubsw`.
    may_have_vnni: bool = False
    has_threads: bool = True  # And signals. Without them, no work is shared and none is polled.
    # An engine compiles the code again, for a 64-bit CPU. V8 does all the loads of a loop's body
    # ahead of its arithmetic, so each of them takes a register.
    is_virtual: bool = False
    extends_float16: bool = False  # To float32, a vector at a time.
    first_cache: int = 2**15  # Bytes that nearly every such core has, of level 1
    second_cache: int = 2**18  # and of level 2.
    counter: str = "llvm.readsteadycounter"  # The clock of a profile.
    level_check: str = ONE_LEVEL

    def on(self, system: System) -> Target:
        """Return the same CPU under another of its systems."""
        return self if system == self.system else replace(self, system=system)

    @property
    def family(self) -> list[Target]:
        """Those that one library can hold with it, from the oldest CPU to the newest."""
        same = (other for other in TARGETS.values() if other.architecture == self.architecture)
        return [other.on(self.system) for other in same]

    @property
    def level(self) -> int:
        return 1 + [other.name for other in self.family].index(self.name)

    @property
    def is_own(self) -> bool:
        """Whether its family is this process's."""
        own = OWN_SYSTEM, ARCHITECTURE, ctypes.sizeof(ctypes.c_void_p)
        return (self.system, self.architecture, self.pointer_bytes) == own

    @property
    def triple(self) -> str:
        if self.is_own and SYSTEM not in SYSTEMS:
            return binding.get_process_triple()
        return f"{self.architecture}-{self.system.triple}{self.float_abi}"


def _own_or_first(*systems: System) -> System:
    return OWN_SYSTEM if OWN_SYSTEM in systems else systems[0]


_X86_SYSTEMS, _AARCH64_SYSTEMS = (LINUX, WINDOWS, MACOS), (LINUX, MACOS, ANDROID)


def _x86(name: str, vector_bytes: int, needs: str) -> Target:
    is_avx512 = vector_bytes == 64
    return Target(
        name,
        _own_or_first(*_X86_SYSTEMS),
        "x86_64",
        pointer_bytes=8,
        vector_bytes=vector_bytes,
        registers=32 if is_avx512 else 16,
        cpu=name,
        systems=_X86_SYSTEMS,
        needs=needs,
        has_masks=is_avx512,
        has_byte_pairs=True,
        may_have_vnni=is_avx512,
        extends_float16=vector_bytes > 16,
        counter="llvm.readcyclecounter",
        level_check=X86_LEVELS,
    )


# In each family, from the oldest CPU to the newest. Each has this machine's system if it can.
TARGETS = {
    target.name: target
    for target in (
        _x86("x86-64-v2", 16, "cx16 popcnt sahf sse4.2 ssse3"),
        _x86("x86-64-v3", 32, "avx2 bmi bmi2 f16c fma lzcnt movbe"),
        _x86("x86-64-v4", 64, "avx512f avx512bw avx512cd avx512dq avx512vl"),
        Target(
            "aarch64",
            _own_or_first(*_AARCH64_SYSTEMS),
            "aarch64",
            pointer_bytes=8,
            vector_bytes=16,
            registers=32,
            systems=_AARCH64_SYSTEMS,
            extends_float16=True,
        ),
        Target(
            "armv7",
            LINUX,
            "armv7",
            pointer_bytes=4,
            vector_bytes=16,
            registers=16,
            features="+neon",
            float_abi="eabihf",
        ),
        Target(
            "cortex-m4",
            BARE_METAL,
            "thumbv7em",
            pointer_bytes=4,
            vector_bytes=8,  # It has no vectors, so these are pairs of its 32 registers.
            registers=16,
            cpu="cortex-m4",
            features="+reserve-r9",
            float_abi="eabihf",
            has_threads=False,
        ),
        Target(
            "wasm32",
            WEB,
            "wasm32",
            pointer_bytes=4,
            vector_bytes=16,
            registers=15,  # V8 keeps one of x86's.
            features="+simd128",
            has_threads=False,
            is_virtual=True,
        ),
    )
}


def target_named(name: str, system: str) -> Target:
    """Return the target of stored machine code, which gives the `name` of its system."""
    return TARGETS[name].on(SYSTEMS.get(system, LINUX))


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
