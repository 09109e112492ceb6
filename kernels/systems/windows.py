"""64-bit Windows: kernel32.dll, and the C runtime's allocator."""

from __future__ import annotations

from ...targets import Target
from . import c, define

CONSTANTS = {
    "MEM_COMMIT": 0x1000,
    "MEM_RESERVE": 0x2000,
    "MEM_RELEASE": 0x8000,
    "MEM_RESET": 0x80000,
    "PAGE_READWRITE": 4,
    "INFINITE": 0xFFFFFFFF,
    "TLS_OUT_OF_INDEXES": 0xFFFFFFFF,
    "GET_MODULE_HANDLE_EX_FLAG_PIN": 1,
    "GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS": 4,
}


def _on_pointer(name: str, function: str, parameter: str) -> str:
    call = f"{c.pointers(parameter)}call void @{function}(ptr %{parameter}.p)"
    return f"declare void @{function}(ptr)\n{define(name, call)}"


def functions(target: Target) -> str:
    forever = CONSTANTS["INFINITE"]
    reset = f"i32 {CONSTANTS['MEM_RESET']}, i32 {CONSTANTS['PAGE_READWRITE']}"
    release = f"{c.pointers('start')}call ptr @VirtualAlloc(ptr %start.p, i64 %count, {reset})"
    # Whole seconds are scaled apart from the rest, since the product of all would overflow.
    nanoseconds = """%place = alloca i64
  call i32 @QueryPerformanceFrequency(ptr %place)
  %rate = load i64, ptr %place
  call i32 @QueryPerformanceCounter(ptr %place)
  %ticks = load i64, ptr %place
  %seconds = udiv i64 %ticks, %rate
  %left = urem i64 %ticks, %rate
  %whole = mul i64 %seconds, 1000000000
  %scaled = mul i64 %left, 1000000000
  %rest = udiv i64 %scaled, %rate
  %word = add i64 %whole, %rest"""
    # The mask is 0 for a process whose threads span several groups of 64 CPUs.
    cores = """%own = alloca i64
  %all = alloca i64
  store i64 0, ptr %own
  %self = call ptr @GetCurrentProcess()
  call i32 @GetProcessAffinityMask(ptr %self, ptr %own, ptr %all)
  %bits = load i64, ptr %own
  %count = call i64 @llvm.ctpop.i64(i64 %bits)
  %is_known = icmp ne i64 %bits, 0
  %word = select i1 %is_known, i64 %count, i64 64"""
    # A DLL is unloaded under a lock that a thread needs in order to end, so its workers cannot be
    # joined then. Instead, a DLL that has started a thread stays loaded until the process ends.
    pin = sum(CONSTANTS[f"GET_MODULE_HANDLE_EX_FLAG_{flag}"] for flag in ("PIN", "FROM_ADDRESS"))
    start_thread = f"""%module = alloca ptr
  {c.pointers("handle", "task")}
  call i32 @GetModuleHandleExW(i32 {pin}, ptr @run_task, ptr %module)
  %thread = call ptr @CreateThread(ptr null, i64 0, ptr @run_task, ptr %task.p, i32 0, ptr null)
  store ptr %thread, ptr %handle.p
  %is_started = icmp ne ptr %thread, null
  %word = zext i1 %is_started to i64"""
    join_thread = f"""{c.pointers("handle")}
  call i32 @WaitForSingleObject(ptr %handle.p, i32 {forever})
  call i32 @CloseHandle(ptr %handle.p)"""
    init_condition = f"""{c.pointers("condition", "mutex")}
  call void @InitializeSRWLock(ptr %mutex.p)
  call void @InitializeConditionVariable(ptr %condition.p)"""
    wait = f"""{c.pointers("condition", "mutex")}
  call i32 @SleepConditionVariableSRW(ptr %condition.p, ptr %mutex.p, i32 {forever}, i32 0)"""
    return f"""
{c.memory(target)}
{define("prefer_huge_pages")}
declare ptr @VirtualAlloc(ptr, i64, i32, i32)
{define("release_pages", release)}
declare i32 @QueryPerformanceFrequency(ptr)
declare i32 @QueryPerformanceCounter(ptr)
{define("nanoseconds", nanoseconds, "%word")}
declare i32 @GetCurrentProcessId()
{define("process_id", "%id = call i32 @GetCurrentProcessId() %word = zext i32 %id to i64", "%word")}
declare ptr @GetCurrentProcess()
declare i32 @GetProcessAffinityMask(ptr, ptr, ptr)
{define("cores", cores, "%word")}
declare i32 @SwitchToThread()
{define("yield_core", "call i32 @SwitchToThread()")}
{c.thread_entry("i32", "0")}
declare i32 @GetModuleHandleExW(i32, ptr, ptr)
declare ptr @CreateThread(ptr, i64, ptr, ptr, i32, ptr)
{define("start_thread", start_thread, "%word")}
declare i32 @WaitForSingleObject(ptr, i32)
declare i32 @CloseHandle(ptr)
{define("join_thread", join_thread)}
declare void @InitializeSRWLock(ptr)
declare void @InitializeConditionVariable(ptr)
{define("init_condition", init_condition)}
{_on_pointer("lock", "AcquireSRWLockExclusive", "mutex")}
{_on_pointer("unlock", "ReleaseSRWLockExclusive", "mutex")}
declare i32 @SleepConditionVariableSRW(ptr, ptr, i32, i32)
{define("wait", wait)}
{_on_pointer("wake_all", "WakeAllConditionVariable", "condition")}
{c.locals_by_key("i32", "TlsGetValue", "TlsSetValue", "TlsFree")}
declare i32 @TlsAlloc()
define internal i64 @new_key() nounwind {{
  %key = call i32 @TlsAlloc()
  %known = sub i32 %key, {CONSTANTS["TLS_OUT_OF_INDEXES"]} ; The key plus 1, or 0.
  %word = zext i32 %known to i64
  ret i64 %word
}}
"""


def address_space() -> str:
    def allocate(start: str, kind: str) -> str:
        options = f"i32 {CONSTANTS[kind]}, i32 {CONSTANTS['PAGE_READWRITE']}"
        return f"%block = call ptr @VirtualAlloc(ptr {start}, i64 %count, {options})\n"

    reserve = allocate("null", "MEM_RESERVE") + "%word = ptrtoint ptr %block to i64"
    commit = f"""{c.pointers("start")}{allocate("%start.p", "MEM_COMMIT")}
  %is_done = icmp ne ptr %block, null
  %word = zext i1 %is_done to i64"""
    free = f"call i32 @VirtualFree(ptr %start.p, i64 0, i32 {CONSTANTS['MEM_RELEASE']})"
    return f"""
declare i32 @VirtualFree(ptr, i64, i32)
{define("reserve_pages", reserve, "%word")}
{define("commit_pages", commit, "%word")}
{define("free_pages", c.pointers("start") + free)}
"""


def hooks(constructor: str, destructor: str, target: Target) -> str:
    """A C runtime calls what is in this section, and a DLL's `atexit` handlers as it is unloaded.

    There is no `fork`, and no worker to stop: see `start_thread`.
    """
    return f"""
@{constructor} = hidden constant ptr @start, section ".CRT$XCU", align 8
@{destructor} = hidden constant ptr @delete_keys, align 8
declare i32 @atexit(ptr)
define internal void @start() nounwind {{
  call void @on_load()
  call i32 @atexit(ptr @delete_keys)
  ret void
}}
"""
