"""The functions that Linux, Android and macOS share."""

from __future__ import annotations

from ...targets import Target
from . import c, define


def advice(name: str, number: int, target: Target) -> str:
    call = f"call i32 @madvise(ptr %start.p, {c.long(target)} %count.s, i32 {number})"
    return define(name, c.pointers("start") + c.sizes(target, "count") + call)


def _on_pointers(name: str, function: str, *parameters: str) -> str:
    given = ", ".join(f"ptr %{parameter}.p" for parameter in parameters)
    declaration = f"declare i32 @{function}({', '.join(['ptr'] * len(parameters))})\n"
    return declaration + define(name, f"{c.pointers(*parameters)}call i32 @{function}({given})")


def functions(target: Target, clock: int, key: str) -> str:
    """Return all but those for memory and cores. `key` is the type of a pthread_key_t."""
    long, widen = c.long(target), c.widen(target)
    # On 32-bit systems this symbol keeps its 32-bit seconds, which are plenty since the last boot.
    nanoseconds = f"""%time = alloca [2 x {long}]
  call i32 @clock_gettime(i32 {clock}, ptr %time)
  %second = getelementptr {long}, ptr %time, i32 1
  %whole = load {long}, ptr %time
  %part = load {long}, ptr %second
  %seconds = {widen} {long} %whole to i64
  %rest = {widen} {long} %part to i64
  %scaled = mul i64 %seconds, 1000000000
  %word = add i64 %scaled, %rest"""
    start_thread = f"""%thread = alloca ptr
  {c.pointers("handle", "task")}
  %status = call i32 @pthread_create(ptr %thread, ptr null, ptr @run_task, ptr %task.p)
  %made = load ptr, ptr %thread
  %bits = ptrtoint ptr %made to i64
  store i64 %bits, ptr %handle.p
  %is_started = icmp eq i32 %status, 0
  %word = zext i1 %is_started to i64"""
    init_condition = f"""{c.pointers("condition", "mutex")}
  call i32 @pthread_mutex_init(ptr %mutex.p, ptr null)
  call i32 @pthread_cond_init(ptr %condition.p, ptr null)"""
    return f"""
declare i32 @madvise(ptr, {long}, i32)
declare i32 @clock_gettime(i32, ptr)
{define("nanoseconds", nanoseconds, "%word")}
declare i32 @getpid()
{define("process_id", "%id = call i32 @getpid() %word = zext i32 %id to i64", "%word")}
declare i32 @sched_yield()
{define("yield_core", "call i32 @sched_yield()")}
{c.thread_entry("ptr", "null")}
declare i32 @pthread_create(ptr, ptr, ptr, ptr)
{define("start_thread", start_thread, "%word")}
declare i32 @pthread_join(ptr, ptr)
{define("join_thread", c.pointers("handle") + "call i32 @pthread_join(ptr %handle.p, ptr null)")}
declare i32 @pthread_mutex_init(ptr, ptr)
declare i32 @pthread_cond_init(ptr, ptr)
{define("init_condition", init_condition)}
{_on_pointers("lock", "pthread_mutex_lock", "mutex")}
{_on_pointers("unlock", "pthread_mutex_unlock", "mutex")}
{_on_pointers("wait", "pthread_cond_wait", "condition", "mutex")}
{_on_pointers("wake_all", "pthread_cond_broadcast", "condition")}
{c.locals_by_key(key, "pthread_getspecific", "pthread_setspecific", "pthread_key_delete")}
declare i32 @pthread_key_create(ptr, ptr)
define internal i64 @new_key() nounwind {{
  %place = alloca {key}
  %status = call i32 @pthread_key_create(ptr %place, ptr null)
  %key = load {key}, ptr %place
  %wide = {"bitcast" if key == "i64" else "zext"} {key} %key to i64
  %known = add i64 %wide, 1
  %is_made = icmp eq i32 %status, 0
  %word = select i1 %is_made, i64 %known, i64 0
  ret i64 %word
}}
"""


def address_space(anonymous: int, limit: int) -> str:
    """The arguments are the system's MAP_ANONYMOUS and RLIMIT_AS."""
    private, read_and_write = 2, 3
    # Under `ulimit -v`, a long range would take what the rest of the program needs.
    reserve = f"""%limits = alloca [2 x i64]
  store i64 0, ptr %limits
  call i32 @getrlimit(i32 {limit}, ptr %limits)
  %most = load i64, ptr %limits
  %share = lshr i64 %most, 6
  %is_scarce = icmp ugt i64 %count, %share
  br i1 %is_scarce, label %none, label %some
none:
  ret i64 0
some:
  %block = call ptr @mmap(ptr null, i64 %count, i32 0, i32 {private | anonymous}, i32 -1, i64 0)
  %start = ptrtoint ptr %block to i64
  %word = call i64 @llvm.smax.i64(i64 %start, i64 0)"""
    commit = f"""{c.pointers("start")}
  %status = call i32 @mprotect(ptr %start.p, i64 %count, i32 {read_and_write})
  %is_done = icmp eq i32 %status, 0
  %word = zext i1 %is_done to i64"""
    return f"""
declare i32 @getrlimit(i32, ptr)
declare ptr @mmap(ptr, i64, i32, i32, i32, i64)
declare i32 @mprotect(ptr, i64, i32)
declare i32 @munmap(ptr, i64)
{define("reserve_pages", reserve, "%word")}
{define("commit_pages", commit, "%word")}
{define("free_pages", c.pointers("start") + "call i32 @munmap(ptr %start.p, i64 %count)")}
"""


def start_and_stop(at_start: str = "") -> str:
    """Return the IR of `@start` and `@stop`, for the system to call on loading and unloading."""
    return f"""
declare i32 @pthread_atfork(ptr, ptr, ptr)
define internal void @start() nounwind {{
  call void @on_load()
  call i32 @pthread_atfork(ptr null, ptr null, ptr @on_fork)
  {at_start}
  ret void
}}
define internal void @stop() nounwind {{
  call void @on_unload()
  call void @delete_keys()
  ret void
}}
"""
