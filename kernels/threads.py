"""A small pool of native threads.

Numba's own pools abort under concurrent callers or after `fork`. Here the caller always works too
and takes whatever no worker has started, so a busy, sleeping or missing pool only costs speed.
"""

from __future__ import annotations

import ctypes
import os
from typing import Any

from ..targets import IS_X86
from .binding import Kernel
from .native import (
    Pointer,
    Words,
    address,
    call_address,
    compare_and_swap,
    fetch_add,
    inline,
    inlined,
    instruction,
    load_acquire,
    primitive,
    store_release,
    symbol,
)
from .system import (
    THREAD_LIMIT,
    core_count,
    cores,
    get_local,
    init_condition,
    join_thread,
    lock,
    memset,
    nanoseconds,
    on_fork,
    set_local,
    start_thread,
    unlock,
    wait,
    wake_all,
    yield_core,
)
from .systems import LOCK_WORDS

MAX_THREADS = 8  # Memory is saturated well before this.
_SPINS = 8192  # About 0.2 ms of waiting for the next job, before a worker sleeps.
# A wait of over _STALL nanoseconds means that a worker lost its core. The caller then works alone
# for _REST times as long, so that stalls cost it 5% at most, but for no longer than _LONGEST_REST.
_STALL, _REST, _LONGEST_REST = 500_000, 20, 200_000_000
_YIELD_SPINS = 512  # About 12 µs between offers of the core, each of which is a system call.


class Pool(Pointer):
    """Words that different threads write lie on different cache lines."""

    unclaimed: Words = inline(1)  # The parts from the low half's number up to the high half's.
    task: int
    job: int
    parts: int
    helpers: int  # How many workers may take part.
    padding: Words = inline(11)
    finished: Words = inline(16)  # Parts that workers have done.
    busy: Words = inline(1)
    sleepers: Words = inline(1)
    limit: int
    threads: int  # 0 until the first job.
    started: Words = inline(1)
    resting: int  # The time until which no job is shared.
    stopping: Words = inline(1)
    work: Words = inline(2)  # The function that a worker runs, and its argument.
    workers: Words = inline(MAX_THREADS)
    mutex: Words = inline(LOCK_WORDS)
    wakeup: Words = inline(LOCK_WORDS)


_POOL_BYTES = 8 * Pool.words
_memory = (ctypes.c_int64 * (Pool.words + 16))()
_start = -ctypes.addressof(_memory) % 128 // 8
_pool = symbol("pool", ctypes.addressof(_memory) + 8 * _start)


def most_threads() -> int:
    """Numba's own setting bounds the pool too."""
    asked = os.environ.get("NUMBA_NUM_THREADS", "")
    return max(min(int(asked) if asked.strip().isdigit() else core_count(), MAX_THREADS), 1)


def _reset() -> None:
    ctypes.memset(_memory, 0, ctypes.sizeof(_memory))
    _memory[_start + Pool.offsets["limit"]] = most_threads()


_reset()
on_fork(after_in_child=_reset)


@primitive("None")
def pause(builder: Any) -> None:
    if IS_X86:
        instruction(builder, "llvm.x86.sse2.pause")


@inlined
def _claim(pool: Pool, worker: int) -> int:
    """The caller, -1, takes low parts and workers high ones, so that each keeps its cache warm."""
    from_top = worker >= 0
    while True:
        state = load_acquire(pool.unclaimed)
        low, high = state & 0xFFFFFFFF, state >> 32
        if low >= high or worker >= pool.helpers:
            return -1
        if compare_and_swap(pool.unclaimed, state, state - (1 << 32) if from_top else state + 1):
            return high - 1 if from_top else low


@Kernel
def _work(pool: Pool) -> int:
    idle, number = 0, fetch_add(pool.started, 1)
    while not load_acquire(pool.stopping):
        part = _claim(pool, number)
        if part >= 0:
            call_address(pool.task, pool.job, part, pool.parts)
            fetch_add(pool.finished, 1)
            idle = 0
        elif idle < _SPINS:
            idle += 1
            pause()
            if idle % _YIELD_SPINS == 0:
                yield_core()  # Another library's threads may want this core.
        else:
            lock(pool.mutex)
            fetch_add(pool.sleepers, 1)
            state = load_acquire(pool.unclaimed)
            has_no_work = state & 0xFFFFFFFF >= state >> 32 or number >= pool.helpers
            if has_no_work and not load_acquire(pool.stopping):
                wait(pool.wakeup, pool.mutex)
            fetch_add(pool.sleepers, -1)
            unlock(pool.mutex)
            idle = 0
    return 0


_work_address = _work.address


@Kernel
def _start_workers(pool: Pool) -> None:
    threads = 1
    pool.work[0], pool.work[1] = _work_address(), address(pool)
    for _ in range(min(cores(), pool.limit) - 1):
        if threads == 1:
            init_condition(pool.wakeup, pool.mutex)
        if start_thread(pool.workers + threads, pool.work):
            threads += 1
    pool.threads = threads


@inlined
def allow_workers() -> None:
    """In an exported library the pool starts with a limit of one thread."""
    pool = Pool(_pool())
    if pool.limit == 1 and compare_and_swap(pool.busy, 0, 1):
        pool.limit, pool.threads = MAX_THREADS, 0
        store_release(pool.busy, 0)


@inlined
def stop_workers() -> None:
    """End the workers before their code is unloaded. A job in progress means an `exit`."""
    pool = Pool(_pool())
    if compare_and_swap(pool.busy, 0, 1) and pool.threads > 1:
        lock(pool.mutex)
        store_release(pool.stopping, 1)
        wake_all(pool.wakeup)
        unlock(pool.mutex)
        for number in range(1, pool.threads):
            join_thread(pool.workers[number])


@inlined
def forget_workers() -> None:
    """A forked child has no workers, and the mutex may be held."""
    pool = Pool(_pool())
    limit = pool.limit
    memset(pool, 0, _POOL_BYTES)
    pool.limit, pool.threads = limit, 1 if limit == 1 else 0


@Kernel
def limit_threads(count: int) -> int:
    """Bound the threads of the jobs that this thread starts. Return the last bound, 0 for none."""
    previous = get_local(THREAD_LIMIT)
    set_local(THREAD_LIMIT, count)
    return previous


@inlined
def run_parts(task: int, job: Any, parts: int) -> None:
    share_parts(task, job, parts, (get_local(THREAD_LIMIT) or MAX_THREADS) if parts > 1 else 1)


@Kernel
def share_parts(task: int, job: int, parts: int, threads: int) -> None:
    """Run `task(job, part, parts)` for every part, on up to this many threads that are free.

    A task must not call a kernel: to compile one, a worker would need the lock its caller holds.
    """
    pool = Pool(_pool())
    start = nanoseconds() if min(parts, threads) > 1 and pool.threads != 1 else 0
    if start <= pool.resting or not compare_and_swap(pool.busy, 0, 1):
        for part in range(parts):
            call_address(task, job, part, parts)
        return
    if pool.threads == 0:
        _start_workers(pool)
    pool.task, pool.job, pool.parts, pool.helpers = task, job, parts, threads - 1
    expected = pool.finished[0] + parts
    fetch_add(pool.unclaimed, (parts << 32) + 1 - pool.unclaimed[0])
    if load_acquire(pool.sleepers):
        lock(pool.mutex)
        wake_all(pool.wakeup)
        unlock(pool.mutex)
    part = 0
    while part >= 0:
        call_address(task, job, part, parts)
        expected -= 1
        part = _claim(pool, -1)
    spins = waiting = 0
    while load_acquire(pool.finished) != expected:
        spins += 1
        pause()
        if spins % (2 * _YIELD_SPINS) == 0:
            waiting = waiting or nanoseconds()
            yield_core()
    now = nanoseconds() if waiting else 0
    if now - waiting > max(_STALL, 2 * (waiting - start)):
        pool.resting = now + min(_REST * (now - waiting), _LONGEST_REST)
    store_release(pool.busy, 0)
