"""Linux, with musl or with glibc from 2.17."""

from __future__ import annotations

from ...targets import Target
from . import c, define, posix

CONSTANTS = {"CLOCK_MONOTONIC": 1, "MADV_DONTNEED": 4, "MADV_HUGEPAGE": 14}
CONSTANTS |= {"MAP_ANONYMOUS": 0x20, "RLIMIT_AS": 9}
_MOST_CPUS = 1024

# What a C compiler adds to a shared library for glibc and Android: handlers for `fork` that end
# with `dlclose`. musl never unloads a library, and has only the plain function.
SHARED_LIBRARY_START = """
@handle = internal global ptr @handle
@finalizer = hidden global ptr @finalize, section ".fini_array"
@plain = private constant [15 x i8] c"pthread_atfork\\00"
declare extern_weak i32 @__register_atfork(ptr, ptr, ptr, ptr)
declare extern_weak ptr @dlsym(ptr, ptr)
declare void @__cxa_finalize(ptr)
define hidden i32 @pthread_atfork(ptr %before, ptr %parent, ptr %child) nounwind {
  %is_musl = icmp eq ptr @__register_atfork, null
  br i1 %is_musl, label %musl, label %other
musl:
  %function = call ptr @dlsym(ptr null, ptr @plain)
  %result = call i32 %function(ptr %before, ptr %parent, ptr %child)
  ret i32 %result
other:
  %status = call i32 @__register_atfork(ptr %before, ptr %parent, ptr %child, ptr @handle)
  ret i32 %status
}
define internal void @finalize() nounwind {
  call void @__cxa_finalize(ptr @handle)
  ret void
}
"""


def functions(target: Target) -> str:
    return c.memory(target) + all_but_memory(target)


def all_but_memory(target: Target) -> str:
    long, mask = c.long(target), f"i{_MOST_CPUS}"
    # The call fails on a machine with more CPUs than the mask has bits.
    cores = f"""%mask = alloca {mask}, align 16
  store {mask} 0, ptr %mask
  %status = call i32 @sched_getaffinity(i32 0, {long} {_MOST_CPUS // 8}, ptr %mask)
  %bits = load {mask}, ptr %mask
  %ones = call {mask} @llvm.ctpop.{mask}({mask} %bits)
  %count = trunc {mask} %ones to i64
  %is_known = icmp eq i32 %status, 0
  %word = select i1 %is_known, i64 %count, i64 {_MOST_CPUS}"""
    return f"""
{posix.functions(target, CONSTANTS["CLOCK_MONOTONIC"], "i32")}
{posix.advice("prefer_huge_pages", CONSTANTS["MADV_HUGEPAGE"], target)}
{posix.advice("release_pages", CONSTANTS["MADV_DONTNEED"], target)}
declare i32 @sched_getaffinity(i32, {long}, ptr)
{define("cores", cores, "%word")}
"""


def address_space() -> str:
    return posix.address_space(CONSTANTS["MAP_ANONYMOUS"], CONSTANTS["RLIMIT_AS"])


def hooks(constructor: str, destructor: str, target: Target) -> str:
    return f"""
@{constructor} = hidden global ptr @start, section ".init_array", align {target.pointer_bytes}
@{destructor} = hidden global ptr @stop, section ".fini_array", align {target.pointer_bytes}
{posix.start_and_stop()}
"""
