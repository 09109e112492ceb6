"""What every system with a C library shares: its allocator, and the casts to and from C's types."""

from __future__ import annotations

from ...targets import Target
from . import LOCALS, define


def long(target: Target) -> str:
    """Return the type of a size_t, and but for Windows of a long."""
    return f"i{8 * target.pointer_bytes}"


def pointers(*names: str) -> str:
    """Return the IR that makes `%NAME.p` of each word `%NAME`."""
    return "".join(f"%{name}.p = inttoptr i64 %{name} to ptr\n" for name in names)


def sizes(target: Target, *names: str) -> str:
    """Return the IR that makes the size_t `%NAME.s` of each word. One too large saturates."""
    largest = 2 ** (8 * target.pointer_bytes) - 1
    return "".join(
        f"%{name}.fit = call i64 @llvm.umin.i64(i64 %{name}, i64 {largest})\n"
        f"%{name}.s = {narrow(target)} i64 %{name}.fit to {long(target)}\n"
        for name in names
    )


def narrow(target: Target) -> str:
    return "bitcast" if target.pointer_bytes == 8 else "trunc"


def widen(target: Target) -> str:
    return "bitcast" if target.pointer_bytes == 8 else "zext"


def memory(target: Target) -> str:
    size, word = long(target), "\n%word = ptrtoint ptr %block to i64"
    malloc = f"%block = call ptr @malloc({size} %count.s)"
    calloc = f"%block = call ptr @calloc({size} %count.s, {size} %itemsize.s)"
    return f"""
declare ptr @malloc({size})
declare ptr @calloc({size}, {size})
declare void @free(ptr)
{define("malloc", sizes(target, "count") + malloc + word, "%word")}
{define("calloc", sizes(target, "count", "itemsize") + calloc + word, "%word")}
{define("free", pointers("start") + "call void @free(ptr %start.p)")}
"""


def locals_by_key(key: str, get: str, put: str, delete: str) -> str:
    """Return the IR of the threads' own words, over C's functions of a key of the type `key`.

    The system defines `@new_key`, which gives a key plus 1, or 0 if none is left: the word then
    stays 0. Keys are made on first use, since a program's own constructors may run before ours.
    """
    cast = "bitcast" if key == "i64" else "trunc"
    load = f"""%place = getelementptr i64, ptr @keys, i64 %number
  %known = load atomic i64, ptr %place acquire, align 8
  %less = sub i64 %known, 1
  %key = {cast} i64 %less to {key}
  %has_key = icmp ne i64 %known, 0
  br i1 %has_key, label %found, label %missing
"""
    get_local = f"""{load}missing:
  ret i64 0
found:
  %held = call ptr @{get}({key} %key)
  %word = ptrtoint ptr %held to i64"""
    set_local = f"""br label %again
again:
  {load}missing:
  %new = call i64 @new_key()
  %is_made = icmp ne i64 %new, 0
  br i1 %is_made, label %made, label %done
made:
  %outcome = cmpxchg ptr %place, i64 0, i64 %new acq_rel acquire
  %is_first = extractvalue {{i64, i1}} %outcome, 1
  br i1 %is_first, label %again, label %late
late:
  call void @delete_key(i64 %new)
  br label %again
found:
  {pointers("value")}  call i32 @{put}({key} %key, ptr %value.p)
  br label %done
done:"""
    deletions = "".join(
        f"%k{k} = atomicrmw xchg ptr getelementptr (i64, ptr @keys, i64 {k}), i64 0 acq_rel\n"
        f"call void @delete_key(i64 %k{k})\n"
        for k in range(LOCALS)
    )
    return f"""
@keys = internal global [{LOCALS} x i64] zeroinitializer, align 8
declare ptr @{get}({key})
declare i32 @{put}({key}, ptr)
declare i32 @{delete}({key})
{define("get_local", get_local, "%word")}
{define("set_local", set_local)}
define internal void @delete_key(i64 %known) nounwind {{
  %has_key = icmp ne i64 %known, 0
  br i1 %has_key, label %found, label %done
found:
  %less = sub i64 %known, 1
  %key = {cast} i64 %less to {key}
  call i32 @{delete}({key} %key)
  br label %done
done:
  ret void
}}
define internal void @delete_keys() nounwind {{
{deletions}ret void
}}
"""


def thread_entry(result: str, nothing: str) -> str:
    """Return the IR of `@run_task`, with which a thread starts."""
    return f"""
define internal {result} @run_task(ptr %task) nounwind {{
  %word = load i64, ptr %task
  %function = inttoptr i64 %word to ptr
  %second = getelementptr i64, ptr %task, i64 1
  %argument = load i64, ptr %second
  call i64 %function(i64 %argument)
  ret {result} {nothing}
}}
"""
