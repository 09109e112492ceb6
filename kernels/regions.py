"""Runs a stretch of a model on several threads at once, each with a frame of its own, a lane.

A lane is laid out as its parent is. It starts with the parent's variables, and reaches the buffers
that were made ahead of the stretch through `parent`.
"""

from __future__ import annotations

from .binding import Kernel
from .faults import NO_MEMORY, fault
from .frames import Frame, lane_at
from .native import (
    Pointer,
    Words,
    address,
    call_address,
    calloc,
    compare_and_swap,
    inline,
    load_acquire,
    local,
    memcpy,
)
from .threads import MAX_THREADS, share_parts

_STOPPED = -(2**62)  # The status of a lane that another's failure ended.
_SHARED_BYTES = 8 * Frame.offsets["held"]
_NUMBERS_BYTES = 8 * (Frame.words - Frame.offsets["numbers"])


class Region(Pointer):
    body: int  # body(frame, first, stop)
    frame: Frame
    tasks: int
    poll: int  # The host's.
    status: Words = inline(1)  # The first failure,
    failed: Frame  # and its lane.


@Kernel
def _poll_lane(lane: Frame) -> int:
    region = Region(lane.region)
    return _STOPPED if load_acquire(region.status) else call_address(region.poll, lane)


@Kernel
def _run_lane(region: Region, part: int, parts: int) -> None:
    lane, tasks = lane_at(region.frame, part), region.tasks
    status = call_address(region.body, lane, tasks * part // parts, tasks * (part + 1) // parts)
    if status and compare_and_swap(region.status, 0, status):
        region.failed = lane


_lane_poll, _lane_task = _poll_lane.address, _run_lane.address


@Kernel
def run_region(frame: Frame, body: int, tasks: int, most: int) -> int:
    """Run `body` for the tasks, in up to `most` lanes."""
    count, threads = min(tasks, most, frame.threads, MAX_THREADS), frame.threads
    if count < 2:
        return call_address(body, frame, 0, tasks)
    size = frame.code.frame_bytes
    for number in range(1, count):
        frame.lanes[number] = frame.lanes[number] or calloc(size + 64, 1)
        if not frame.lanes[number]:
            return fault(NO_MEMORY, size, 1, 0, 0, 0)
    region = local(Region)
    region.body, region.frame, region.tasks, region.poll = body, frame, tasks, frame.poll
    region.status[0] = 0
    frame.threads, frame.poll, frame.region = 1, _lane_poll(), address(region)
    for number in range(1, count):
        lane, start = lane_at(frame, number), frame.code.variables
        memcpy(lane, frame, _SHARED_BYTES)
        memcpy(address(lane) + start, address(frame) + start, size - start)
        lane.slots = Words(address(lane) + address(frame.slots) - address(frame))
    share_parts(_lane_task(), region, count, count)
    frame.threads, frame.poll = threads, region.poll
    if region.status[0] and address(region.failed) != address(frame):
        memcpy(frame.numbers, region.failed.numbers, _NUMBERS_BYTES)
    return region.status[0]
