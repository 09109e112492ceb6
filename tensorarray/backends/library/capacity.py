"""The room in an exported instance's buffers: matched so that no run allocates, or released."""

from __future__ import annotations

from ...kernels.binding import Kernel
from ...kernels.faults import NO_MEMORY, fault
from ...kernels.frames import EXACTLY, Frame, Slot, grow, release_slots, slot_at
from ...kernels.kept import Kept, keep_copy, release_room, with_capacity
from ...kernels.machine import is_bare
from ...kernels.native import Words, address, inlined
from .entering import enter, report
from .heap import release_heap
from .records import MISUSED, Model, shared_by


@Kernel
def _match_tables(present: Words, other: Words, count: int) -> None:
    """Give the blocks of two tables equal room. If that fails, a run that needs it asks again."""
    for number in range(count):
        kept = Kept(present[number])
        room = Kept(other[number]).capacity if other[number] else 0
        if room != kept.capacity:
            place = other + number if room < kept.capacity else present + number
            keep_copy(place, kept, max(room, kept.capacity))


@Kernel
def _match_slots(frame: Frame, slot: Slot, other: Slot) -> None:
    if slot.capacity < other.capacity or (other.data and not slot.data):
        grow(frame, slot, other.capacity, EXACTLY)


@inlined
def match_capacities(model: Model) -> None:
    """Give buffers that swap the largest one's capacity, so that no later run allocates."""
    frame, partners = model.frame, shared_by(model).variant.partners
    _match_tables(model.outputs, model.next_outputs, frame.code.outputs)
    _match_tables(model.instance.state, frame.spare, frame.code.states)
    for turn in range(2 * frame.code.slot_count if frame.held != frame.last_matched else 0):
        number = turn % frame.code.slot_count
        own, first = slot_at(frame, number), slot_at(frame, partners[number])
        _match_slots(frame, first, own)
        _match_slots(frame, own, first)
    frame.last_matched = frame.held


@Kernel
def _reserve_table(table: Words, count: int, rooms: Words) -> int:
    for number in range(count):
        table[number] = address(with_capacity(Kept(0), rooms[number]))
        if not table[number]:
            return fault(NO_MEMORY, rooms[number], 1, 0, 0, 0)
    return 0


@inlined
def reserve_all(model: Model) -> int:
    """With no system, give each buffer the most room that it can need. That memory is zeros."""
    frame, rooms, status = model.frame, shared_by(model).variant.rooms, 0
    code = frame.code
    for number in range(code.slot_count):
        status = status or grow(frame, slot_at(frame, number), rooms[number], EXACTLY)
    states, outputs = rooms + code.slot_count, rooms + (code.slot_count + code.states)
    return (
        status
        or _reserve_table(model.instance.state, code.states, states)
        or _reserve_table(frame.spare, code.states, states)
        or _reserve_table(model.outputs, code.outputs, outputs)
        or _reserve_table(model.next_outputs, code.outputs, outputs)
    )


@Kernel
def release_table(table: Words, count: int, keeps_data: int) -> None:
    for number in range(count if table else 0):
        if table[number]:
            release_room(Kept(table[number]), Kept(table[number]).size if keeps_data else 0)


@Kernel
def release_memory(model: Model, keeps_outputs: int) -> None:
    """Nothing is freed, so a run that needed no allocation still needs none."""
    if is_bare():
        return
    code = model.instance.engine.code
    release_table(model.instance.state, code.states, 1)
    release_table(model.outputs, code.outputs, keeps_outputs)
    release_table(model.next_outputs, code.outputs, 0)
    if model.frame:
        release_table(model.frame.spare, code.states, 0)
        release_slots(model.frame)
    if model.library.heap:
        release_heap(model.heap)
    model.is_trim_due = keeps_outputs


@Kernel
def trim(model: Model) -> int:
    if not enter(model):
        return MISUSED
    release_memory(model, 0)
    return report(model, 0)
