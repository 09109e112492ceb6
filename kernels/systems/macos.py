"""macOS from 10.12, the first with `clock_gettime`."""

from __future__ import annotations

from ...targets import Target
from . import c, define, posix

# CLOCK_MONOTONIC counts whole microseconds there, and the raw clock nanoseconds.
CONSTANTS = {"CLOCK_MONOTONIC_RAW": 4, "MADV_FREE": 5, "_SC_NPROCESSORS_ONLN": 58}
CONSTANTS |= {"MAP_ANONYMOUS": 0x1000, "RLIMIT_AS": 5}


def functions(target: Target) -> str:
    cores = f"""%count = call i64 @sysconf(i32 {CONSTANTS["_SC_NPROCESSORS_ONLN"]})
  %word = call i64 @llvm.smax.i64(i64 %count, i64 1)"""
    return f"""
{c.memory(target)}
{posix.functions(target, CONSTANTS["CLOCK_MONOTONIC_RAW"], "i64")}
{define("prefer_huge_pages")}
{posix.advice("release_pages", CONSTANTS["MADV_FREE"], target)}
declare i64 @sysconf(i32)
{define("cores", cores, "%word")}
"""


def address_space() -> str:
    return posix.address_space(CONSTANTS["MAP_ANONYMOUS"], CONSTANTS["RLIMIT_AS"])


def hooks(constructor: str, destructor: str, target: Target) -> str:
    """Apple has deprecated the section of destructors, so the constructor registers ours."""
    register = "call i32 @__cxa_atexit(ptr @stop_with, ptr null, ptr @__dso_handle)"
    return f"""
@{constructor} = hidden global ptr @start, section "__DATA,__mod_init_func,mod_init_funcs", align 8
@{destructor} = hidden global ptr @stop, align 8
@__dso_handle = external hidden global i8
declare i32 @__cxa_atexit(ptr, ptr, ptr)
{posix.start_and_stop(register)}
define internal void @stop_with(ptr %nothing) nounwind {{
  call void @stop()
  ret void
}}
"""
