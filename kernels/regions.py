"""Runs a stretch of a model on several threads at once, each with a frame of its own.

A worker's frame is laid out as its parent is. It starts with the parent's variables, and reaches
the buffers that were made ahead of the stretch through `parent`.
"""

from __future__ import annotations

from .binding import Kernel
from .faults import NO_MEMORY, fault
from .frames import MESSAGE_NUMBERS, Frame, thread_frame
from .native import (
    Pointer,
    Words,
    address,
    call_address,
    compare_and_swap,
    inline,
    load_acquire,
    local,
)
from .system import calloc, memcpy
from .threads import MAX_THREADS, share_parts

_STOPPED = -(2**62)  # The status of a thread that another's failure ended.
_SHARED_BYTES = 8 * Frame.offsets["held"]
_NUMBERS_BYTES = 8 * MESSAGE_NUMBERS


class Region(Pointer):
    body: int  # body(frame, first, stop)
    frame: Frame
    tasks: int
    poll: int  # The host's.
    status: Words = inline(1)  # The first failure,
    failed: Frame  # and its frame.


@Kernel
def _poll_part(frame: Frame) -> int:
    region = Region(frame.region)
    return _STOPPED if load_acquire(region.status) else call_address(region.poll, frame)


@Kernel
def _run_part(region: Region, part: int, parts: int) -> None:
    own, tasks = thread_frame(region.frame, part), region.tasks
    status = call_address(region.body, own, tasks * part // parts, tasks * (part + 1) // parts)
    if status and compare_and_swap(region.status, 0, status):
        region.failed = own


_part_poll, _part_task = _poll_part.address, _run_part.address


@Kernel
def run_region(frame: Frame, body: int, tasks: int, most: int) -> int:
    """Run `body` for the tasks, on up to `most` threads."""
    count, threads = min(tasks, most, frame.threads, MAX_THREADS), frame.threads
    if count < 2:
        return call_address(body, frame, 0, tasks)
    size = frame.code.frame_bytes
    for number in range(1, count):
        frame.worker_frames[number] = frame.worker_frames[number] or calloc(size + 64, 1)
        if not frame.worker_frames[number]:
            return fault(NO_MEMORY, size, 1, 0, 0, 0)
    region = local(Region)
    region.body, region.frame, region.tasks, region.poll = body, frame, tasks, frame.poll
    region.status[0] = 0
    frame.threads, frame.poll, frame.region = 1, _part_poll(), address(region)
    for number in range(1, count):
        own, start = thread_frame(frame, number), frame.code.variables
        memcpy(own, frame, _SHARED_BYTES)
        memcpy(address(own) + start, address(frame) + start, size - start)
        own.slots = Words(address(own) + address(frame.slots) - address(frame))
    share_parts(_part_task(), region, count, count)
    frame.threads, frame.poll = threads, region.poll
    if region.status[0] and address(region.failed) != address(frame):
        memcpy(frame.numbers, region.failed.numbers, _NUMBERS_BYTES)
    return region.status[0]
